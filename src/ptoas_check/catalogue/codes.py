"""The list of rule codes, and the page of one rule."""

from collections.abc import Iterator, Sequence

from ptoas_check.catalogue.document import Block, Heading, Listing, Paragraph, Table, quoted
from ptoas_check.catalogue.ops import every_op
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.frontends.static.check import check_python
from ptoas_check.rules.table import Rule, Rules, short_name
from ptoas_check.validator.diagnostics.render.text import footnotes
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Source
from ptoas_check.validator.text import check_source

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
    rows = [(f"`{rule.code}`", rule.stage, rule.summary) for rule in map(rules.rule, rules.codes)]
    return Table(("Rule", "Stage", "Fault"), rows)


def example_settings(rule: Rule, rules_path: str | None = None) -> Settings:
    """The settings that the rule's examples need, whatever the user's own are."""
    return Settings(rules=rules_path)._replace(**rule.settings)


def code_page(rule: Rule, rules: Rules, rules_path: str | None) -> Iterator[Block]:
    yield Heading(f"`{rule.code}`")
    yield Paragraph(f"{rule.summary} {STAGES[rule.stage]}")
    flags = " ".join(f"--{name} {value}" for name, value in rule.settings.items())
    yield Paragraph(f"With `{flags}`, this fails:" if flags else "This fails:")
    language = "python" if rule.stage == "trace" or _is_python(rule.fails) else "mlir"
    settings = example_settings(rule, rules_path)
    message = () if rule.stage == "trace" else _message(rule, rules, settings)
    mark = "#" if language == "python" else "//"
    yield Listing([*rule.fails, *(f"{mark} {line}" for line in message)], language)
    yield Paragraph("This passes:")
    yield Listing(rule.passes, language)
    if rule.way_through:
        yield Paragraph(f"Unless a version that refuses it is pinned, {rule.way_through}.")
    if rule.waived_at:
        ops = quoted(list(map(short_name, rule.waived_at)))
        yield Paragraph(f"`ptoas-check lower` lacks this limit at some or all uses of {ops}.")
    users = [
        short_name(op.name)
        for op in every_op(rules)
        if any(check.code == rule.code for each in op.signatures for check in each.checks)
    ]
    if 0 < len(users) <= _MOST_OPS_NAMED:
        yield Paragraph(f"It is a condition of {quoted(users)}.")


def example_source(lines: Sequence[str], rules: Rules, settings: Settings) -> Source:
    """An example is Python if it starts with an import, and otherwise IR in shorthand."""
    if _is_python(lines):
        return Source("kernel.py", "\n".join(lines))
    return Source("kernel.pto", whole_program(lines, rules, settings.target))


def _is_python(lines: Sequence[str]) -> bool:
    return lines[0].startswith(("import ", "from "))


def _message(rule: Rule, rules: Rules, settings: Settings) -> Iterator[str]:
    """What a check says of the failing example."""
    source = example_source(rule.fails, rules, settings)
    is_python = _is_python(rule.fails)
    report = check_python(source, settings) if is_python else check_source(source, settings)[1]
    if found := next((each for each in report.diagnostics if each.code == rule.code), None):
        yield f"{found.severity}: {': '.join(filter(None, (found.message, found.detail)))}"
        yield from (f"{heading}: {text}" for heading, text in footnotes(found))
    elif "{" not in rule.help:
        yield f"help: {rule.help}"
