"""The list of versions and releases, and what differs between two of them."""

from collections.abc import Iterator

from ptoas_check.catalogue.conversions import conversion_changes
from ptoas_check.catalogue.document import Block, Heading, Paragraph, Table, quoted
from ptoas_check.catalogue.ops import every_op
from ptoas_check.catalogue.source import RulesSource
from ptoas_check.rules.table import OpRule, Rules, short_name

_MOST_OPS_NAMED = 3
_EVIDENCE = {"run": "measured by running it", "read": "read from its source, and not run"}


def version_list(rules: Rules) -> Table:
    rows = [
        (f"`{name}`", version["summary"], version["commit"], _EVIDENCE[version["evidence"]])
        for name, version in rules.versions.items()
    ]
    return Table(("PTOAS", "What it is", "Commit", "Its rules were"), rows)


def versions_page(rules: Rules) -> Iterator[Block]:
    yield version_list(rules)
    timeline = rules.timeline
    rows = [
        (f"`{name}`", " to ".join(timeline.enclosing_versions(name)), release["evidence"])
        for name, release in rules.releases.items()
        if name not in rules.versions
    ]
    yield Table(("Release", "Checked as", "Evidence"), rows)
    yield Paragraph(
        "A release between two versions gets an error where both refuse a program, and a warning "
        "where they differ, unless the evidence dates the change. A later release is checked as "
        f"`{timeline.points[-1]}`. `installed` is the release in this Python environment."
    )


def changes(source: RulesSource, old: str, new: str) -> Iterator[Block]:
    """For a release between two versions, all that may differ is listed."""
    ops, timeline = every_op(source.rules), source.rules.timeline
    if old == new:
        return
    first, last = timeline.select(old)[0], timeline.select(new)[-1]
    is_exact = len(timeline.select(old)) == len(timeline.select(new)) == 1
    if not is_exact:
        yield Paragraph(
            "Most changes are undated, so any of those below may lie between "
            f"PTOAS {old} and {new}, or outside them."
        )
    shared = [op for op in ops if first in op.versions and last in op.versions]
    for name, version, other in ((old, first, last), (new, last, first)):
        names = [short_name(op.name) for op in ops if version in op.versions and op not in shared]
        users: dict[tuple[str, ...], list[str]] = {}
        for op in shared:
            in_other = _conditions(op, source, other)
            for condition, holds in _conditions(op, source, version).items():
                if holds and not in_other.get(condition):
                    elsewhere = "not known" if condition in in_other else ""
                    users.setdefault((*condition, elsewhere), []).append(short_name(op.name))
        if not names and not users:
            continue
        yield Heading(f"{'Only' if is_exact else 'Perhaps only'} in PTOAS {name}")
        if names:
            yield Paragraph(f"Ops: {quoted(names)}.")
        rows = [(_abridged(names), *condition) for condition, names in users.items()]
        yield Table(("Ops", "Rule", "Stage", "Requires", "In the other"), rows)
    yield from conversion_changes(source.rules, {old: first, new: last})


def _conditions(op: OpRule, source: RulesSource, version: str) -> dict[tuple[str, ...], bool]:
    """The table rows of an op in one rule set, each with whether it surely holds."""
    found: dict[tuple[str, ...], bool] = {}
    for case, definition in zip(op.cases, source.definitions(op)[1:], strict=True):
        if version in case.versions:
            found["", "", f"a case for `{definition.when}`"] = True
    for signature in (each for each in op.signatures if version in (each.versions or op.versions)):
        for check in signature.checks:
            if version in (*check.versions, *check.unknown_in):
                limits = ", ".join(
                    [*(check.targets or ()), *(check.surfaces or ()), *(check.compilers or ())]
                )
                text = f"`{check.text}`" + (f" ({limits})" if limits else "")
                found[f"`{check.code}`", check.stage, text] = version in check.versions
    return found


def _abridged(names: list[str]) -> str:
    rest = len(names) - _MOST_OPS_NAMED
    return quoted(names[:_MOST_OPS_NAMED]) + (f" and {rest} more" if rest > 0 else "")
