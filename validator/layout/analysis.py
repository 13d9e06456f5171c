"""The faults that lie between ops: of layouts, of masks and of vector scopes."""

from collections.abc import Iterable, Iterator

from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Unchecked
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.layout.needs import needs_of
from ptoas_check.validator.layout.shapes import Shapes, is_register, shapes_for


def analyse(context: Context) -> Iterable[Diagnostic]:
    versions = _asked(context) or _stand_in(context)
    if versions and context.settings.stage == "lowering":
        context.unchecked.extend(_fragments(context))
    needed = {each: needs for each in versions if any(needs := needs_of(context, each))}
    if not needed:
        return ()
    from ptoas_check.validator.layout import driver  # a plain kernel need not load the passes

    return driver.diagnostics(context, needed)


def live_ops(context: Context) -> set[Operation]:
    """The ops that the compiler does not drop as unused."""
    from ptoas_check.validator.layout import driver

    asked = _asked(context)
    for shapes in asked or _stand_in(context):
        return driver.live_ops(context, shapes, drops_masks=bool(asked))
    return {*context.ops}


def _fragments(context: Context) -> Iterator[Unchecked]:
    """The compiler refuses these as they stand, but they are fine once private and inlined."""
    for root in context.roots:
        if root.name == "func.func" and not root.callers:
            for end in filter(None, (block.terminator for block in root.blocks)):
                if any(value.producer and is_register(value) for value in end.operands):
                    reason = "it returns a register, which lowers only where it is inlined"
                    yield Unchecked(end.span, reason)


def _asked(context: Context) -> list[Shapes]:
    known = context.rules.flow["versions"]
    versions = [each for each in context.verifier.versions if each in known]
    return [shapes_for(context.rules, each, context.verifier.surface) for each in versions]


def _stand_in(context: Context) -> list[Shapes]:
    """Where no version that is asked about is modelled, the latest that is finds the risks."""
    rules, verifier = context.rules, context.verifier
    if not any(each in rules.flow["unknown_in"] for each in verifier.versions):
        return []
    latest = [each for each in rules.versions if each in rules.flow["versions"]][-1:]
    return [shapes_for(rules, each, verifier.surface) for each in latest]
