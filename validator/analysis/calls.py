"""Which functions the compiler keeps."""

from collections.abc import Sequence

from ptoas_check.validator.ir.core import Operation, walk


def is_private(function: Operation) -> bool:
    return function.attributes.get("sym_visibility") == "private"


def unreachable_ops(roots: Sequence[Operation]) -> set[Operation]:
    """The ops of the private functions that no kept function calls. The compiler drops them."""
    unreached = {root for root in roots if root.name == "func.func" and is_private(root)}
    pending = [root for root in roots if root not in unreached] if unreached else []
    while pending:
        called = unreached.intersection(op.callee for op in pending.pop().walk())
        unreached -= called
        pending += called
    return set(walk(unreached))
