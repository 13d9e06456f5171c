"""The list of rule codes, and the page of one rule."""

from collections.abc import Iterator, Sequence

from ptoas_check.api import check_text
from ptoas_check.catalogue.document import Block, Heading, Listing, Table, quoted
from ptoas_check.catalogue.ops import checks_of
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.rules.schema.file import RuleModel
from ptoas_check.rules.table import Rules, short_name
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.diagnostics.render.text import footnotes
from ptoas_check.validator.settings import Settings

STAGES = {
    "verifier": "An error that the verifier of PTOAS reports too.",
    "spec": "An error against the public specification, which PTOAS may let through.",
    "lowering": "An error that PTOAS finds only while lowering; `--stage verifier` leaves it out.",
    "hazard": "A warning: the program compiles, but is known to misbehave.",
    "trace": "An error that only `check --trace` and the run-time guards report.",
    "merge": "An error that only `ptoas-check merge` reports.",
    "backend": "`ptoas-check run` or `lower` reports it, and `check` too where it can prove it.",
}
_MOST_OPS_NAMED = 30


def code_list(rules: Rules) -> Table:
    rows = [(f"`{code}`", rule.stage, rule.summary) for code, rule in rules.by_code.items()]
    return Table(("Rule", "Stage", "Fault"), rows)


def code_page(rule: RuleModel, rules: Rules, rules_path: str | None) -> Iterator[Block]:
    yield Heading(f"`{rule.code}`")
    yield f"{rule.summary} {STAGES[rule.stage]}"
    flags = " ".join(f"--{name} {value}" for name, value in rule.settings.items())
    yield f"With `{flags}`, this fails:" if flags else "This fails:"
    is_python = rule.stage == "trace" or _is_python(rule.fails)
    language, mark = ("python", "#") if is_python else ("mlir", "//")
    message = () if rule.stage == "trace" else _message(rule, rules_path)
    yield Listing([*rule.fails, *(f"{mark} {line}" for line in message)], language)
    yield "This passes:"
    yield Listing(rule.passes, language)
    if rule.way_through:
        yield f"Unless a version that refuses it is pinned, {rule.way_through}."
    if ops := quoted(map(short_name, rule.waived_at)):
        yield f"`ptoas-check lower` lacks this limit at some or all uses of {ops}."
    users = [op for op in rules.ops.values() if any(c.code == rule.code for c in checks_of(op))]
    if 0 < len(users) <= _MOST_OPS_NAMED:
        yield f"It is a condition of {quoted(short_name(op.name) for op in users)}."


def check_example(rule: RuleModel, lines: Sequence[str], rules_path: str | None = None) -> Report:
    """Checks an example under the settings that its rule needs, whatever the user's own are."""
    settings = Settings(rules=rules_path)._replace(**rule.settings)  # type: ignore[arg-type]
    if _is_python(lines):
        return check_text("\n".join(lines), path="kernel.py", settings=settings)
    text = whole_program(lines, settings.load_rules(), settings.target)
    return check_text(text, path="kernel.pto", settings=settings)


def _is_python(lines: Sequence[str]) -> bool:
    """An example is Python if it starts with an import, and otherwise IR in shorthand."""
    return lines[0].startswith(("import ", "from "))


def _message(rule: RuleModel, rules_path: str | None) -> Iterator[str]:
    """What a check says of the failing example."""
    faults = check_example(rule, rule.fails, rules_path).diagnostics
    if fault := next((fault for fault in faults if fault.code == rule.code), None):
        yield ": ".join(filter(None, (fault.severity, fault.message, fault.detail)))
        yield from (f"{heading}: {text}" for heading, text in footnotes(fault))
    elif "{" not in rule.help:
        yield f"help: {rule.help}"
