"""The list of versions and releases, and what differs between two of them."""

from collections.abc import Iterator

from ptoas_check.catalogue.conversions import conversion_changes
from ptoas_check.catalogue.document import Block, Heading, Table, quoted
from ptoas_check.catalogue.ops import scopes_of
from ptoas_check.rules.table import OpRule, Rules, short_name

_MOST_OPS_NAMED = 3
_EVIDENCE = {"run": "measured by running it", "read": "read from its source, and not run"}


def version_list(rules: Rules) -> Table:
    rows = [
        (f"`{name}`", version.summary, version.commit, _EVIDENCE[version.evidence])
        for name, version in rules.versions.items()
    ]
    return Table(("PTOAS", "What it is", "Commit", "Its rules were"), rows)


def versions_page(rules: Rules) -> Iterator[Block]:
    yield version_list(rules)
    rows = [
        (f"`{name}`", " to ".join(rules.timeline.enclosing_versions(name)), release.evidence)
        for name, release in rules.releases.items()
        if name not in rules.versions
    ]
    yield Table(("Release", "Checked as", "Evidence"), rows)
    yield (
        "A release between two versions gets an error where both refuse a program, and a warning "
        "where they differ, unless the evidence dates the change. A later release is checked as "
        f"`{rules.timeline.points[-1]}`. `installed` is the release in this Python environment."
    )


def changes(rules: Rules, old: str, new: str) -> Iterator[Block]:
    """Lists what differs between two releases, or may differ where a change is not dated."""
    (first, *later), (*earlier, last) = rules.timeline.select(old), rules.timeline.select(new)
    if later or earlier:
        yield (
            "Not every change is dated, so any of those below may lie between "
            f"PTOAS {old} and {new}, or outside them."
        )
    for name, version, other in ((old, first, last), (new, last, first)):
        if blocks := list(_only_in(rules, version, other)):
            yield Heading(f"{'Perhaps only' if later or earlier else 'Only'} in PTOAS {name}")
            yield from blocks
    yield from conversion_changes(rules, {old: first, new: last})


def _only_in(rules: Rules, version: str, other: str) -> Iterator[Block]:
    """The ops and conditions that one rule set has and another may lack."""
    ops = [op for op in rules.ops.values() if version in op.versions]
    if names := [short_name(op.name) for op in ops if other not in op.versions]:
        yield f"Ops: {quoted(names)}."
    users: dict[tuple[str, ...], list[str]] = {}
    for op in (op for op in ops if other in op.versions):
        in_other = _conditions(op, other)
        for row, holds in _conditions(op, version).items():
            if holds and not in_other.get(row):
                elsewhere = "not known" if row in in_other else ""
                users.setdefault((*row, elsewhere), []).append(short_name(op.name))
    if rows := [(_abridged(names), *row) for row, names in users.items()]:
        yield Table(("Ops", "Rule", "Stage", "Requires", "In the other"), rows)


def _conditions(op: OpRule, version: str) -> dict[tuple[str, str, str], bool]:
    """The table rows of an op in one rule set, each with whether it surely holds."""
    cases = [case for case in op.cases if version in case.versions]
    rows = {("", "", f"a case for `{case.when}`"): True for case in cases}
    for check in (check for case in (cases if op.cases else [op.common]) for check in case.checks):
        if version in (*check.versions, *check.unknown_in):
            scopes = "; ".join(scopes_of(check))
            text = f"`{check.text}` ({scopes})" if scopes else f"`{check.text}`"
            rows[f"`{check.code}`", check.stage, text] = version in check.versions
    return rows


def _abridged(names: list[str]) -> str:
    rest = len(names) - _MOST_OPS_NAMED
    return quoted(names[:_MOST_OPS_NAMED]) + (f" and {rest} more" if rest > 0 else "")
