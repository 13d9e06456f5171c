"""The faults that lie between ops: of layouts, of masks and of vector scopes."""

from collections.abc import Iterable, Iterator

from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Unchecked
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.layout.outlines import Outlines, is_register, outlines_for
from ptoas_check.validator.settings import ASCEND


def analyse(context: Context) -> Iterable[Diagnostic]:
    versions = _asked(context) or _stand_in(context)
    if not versions or context.settings.compiler == ASCEND:
        return ()
    if context.settings.stage == "lowering":
        context.unchecked.extend(_fragments(context))
    from ptoas_check.validator.layout import driver

    return driver.diagnostics(context, versions)


def live_ops(context: Context) -> set[Operation]:
    """The ops that the compiler does not drop as unused."""
    from ptoas_check.validator.layout import driver

    asked = _asked(context)
    for outlines in asked or _stand_in(context):
        return driver.live_ops(context, outlines, drops_masks=bool(asked))
    return {*context.ops} - context.unreachable


def _fragments(context: Context) -> Iterator[Unchecked]:
    """Functions that return a register. They lower only once they are private and inlined."""
    for root in context.roots:
        if root.name == "func.func" and not root.callers:
            for end in filter(None, (block.terminator for block in root.blocks)):
                if any(value.producer and is_register(value) for value in end.operands):
                    reason = "it returns a register, which lowers only where it is inlined"
                    yield Unchecked(end.span, reason)


def _asked(context: Context) -> list[Outlines]:
    known = context.rules.layout["versions"]
    versions = [each for each in context.verifier.versions if each in known]
    return [outlines_for(context.rules, each, context.verifier.surface) for each in versions]


def _stand_in(context: Context) -> list[Outlines]:
    """Where no version that is asked about is modelled, the latest that is finds the risks."""
    rules, verifier = context.rules, context.verifier
    if not any(each in rules.layout["unknown_in"] for each in verifier.versions):
        return []
    latest = [each for each in rules.versions if each in rules.layout["versions"]][-1:]
    return [outlines_for(rules, each, verifier.surface) for each in latest]
