"""What differs between two versions of PTOAS."""

from __future__ import annotations

from collections.abc import Iterator

from ptoas_check.catalogue.conversions import conversion_changes
from ptoas_check.catalogue.document import Block, Heading, Paragraph, Table, quoted
from ptoas_check.catalogue.ops import every_op
from ptoas_check.catalogue.written import Written
from ptoas_check.rules.table import OpRule, short_name

_MOST_OPS_NAMED = 3


def changes(written: Written, old: str, new: str) -> Iterator[Block]:
    ops = every_op(written.rules)
    shared = [op for op in ops if old in op.versions and new in op.versions]
    for version, other in ((old, new), (new, old)):
        names = [short_name(op.name) for op in ops if version in op.versions and op not in shared]
        users: dict[tuple[str, ...], list[str]] = {}
        for op in shared:
            in_other = _conditions(op, written, other)
            for condition in _conditions(op, written, version):
                if condition not in in_other:
                    users.setdefault(condition, []).append(short_name(op.name))
        if not names and not users:
            continue
        yield Heading(f"Only in PTOAS {version}")
        if names:
            yield Paragraph(f"Ops: {quoted(names)}.")
        rows = [(_abridged(names), *condition) for condition, names in users.items()]
        yield Table(("Ops", "Rule", "Stage", "Requires"), rows)
    yield from conversion_changes(written.rules, old, new)


def _conditions(op: OpRule, written: Written, version: str) -> dict[tuple[str, ...], None]:
    found: dict[tuple[str, ...], None] = {}
    for case, definition in zip(op.cases, written.definitions(op)[1:], strict=True):
        if version in case.versions:
            found["", "", f"a case for `{definition.when}`"] = None
    for signature in op.signatures:
        for check in signature.checks:
            if version in check.versions and version in (signature.versions or op.versions):
                limits = ", ".join([*(check.targets or ()), *(check.surfaces or ())])
                text = f"`{check.text}`" + (f" ({limits})" if limits else "")
                found[f"`{check.code}`", check.stage, text] = None
    return found


def _abridged(names: list[str]) -> str:
    rest = len(names) - _MOST_OPS_NAMED
    return quoted(names[:_MOST_OPS_NAMED]) + (f" and {rest} more" if rest > 0 else "")
