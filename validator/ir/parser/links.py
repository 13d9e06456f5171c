"""Links the names of IR text to what they stand for: values, blocks and functions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ptoas_check.rules.table import Rules
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Span
from ptoas_check.validator.ir.core import Block, Operation, Region, Successor, Value, link_call
from ptoas_check.validator.ir.parser.syntax import ParsedOperation

#: The ops whose regions see no value from outside.
ISOLATED = ("builtin.module", "func.func")


class Linker:
    """Resolves the names of one section, and adds to `faults` those that it cannot."""

    def __init__(self, rules: Rules, faults: list[Diagnostic]) -> None:
        self._rules, self._faults = rules, faults
        self._visible: dict[str, Value] = {}
        #: The uses that a later block may yet define: name, op, position, and the enclosing block.
        self._early: list[tuple[str, Operation, int, Block | None]] = []

    def lookup(self, name: str) -> Value | None:
        return self._visible.get(name.removesuffix("#0"))  # `%r` and `%r#0` are one value

    def define(self, values: Sequence[Value], at: Span | Operation) -> None:
        for value in values:
            name = (value.name or "").removesuffix("#0")
            if name and self._visible.setdefault(name, value) is not value:
                self._fault("value-redefined", at, name.partition("#")[0])

    def link_operands(self, op: Operation, names: Sequence[str]) -> None:
        operands = []
        for position, name in enumerate(names):
            if (value := self.lookup(name)) is None:
                self._early.append((name, op, position, op.block))
            operands.append(value or Value(name=name))
        op.operands = operands

    @contextmanager
    def inside(self, region: Region, holder: str, outer: Block | None) -> Iterator[None]:
        """The scope of a region that an op named `holder` has in the block `outer`."""
        visible, early, count = self._visible, self._early, len(self._visible)
        self._visible, self._early = {} if holder in ISOLATED else visible, []
        yield
        undefined: dict[str, Operation] = {}
        for name, op, position, block in self._early:
            value = self.lookup(name)
            if value is None and holder not in ISOLATED:
                early.append((name, op, position, outer))
            # Only in a module may a use come before the definition in its own block.
            elif value and (value.home is not block or holder == "builtin.module"):
                op.operands = [*op.operands[:position], value, *op.operands[position + 1 :]]
            else:
                undefined.setdefault(name, op)
        for name, op in undefined.items():
            self._fault("undefined-value", op, name)
        self._link_branches(region)
        self._visible, self._early = visible, early
        while len(visible) > count:  # the region's own names were added last
            visible.popitem()

    def _link_branches(self, region: Region) -> None:
        blocks = {block.label: block for block in region}
        for op in (block.terminator for block in region):
            if isinstance(op, ParsedOperation) and (targets := op.syntax.successors):
                missing = [label for label, _ in targets if label not in blocks]
                for label in missing:
                    self._fault("undefined-value", op, f"^{label}")
                if not missing:
                    op.successors = [Successor(blocks[label], passed) for label, passed in targets]

    def link_calls(self, ops: Sequence[Operation], is_dump: bool) -> None:
        """Links the calls among all ops of a section. A dump may leave out top-level functions."""
        functions: dict[tuple[Operation | None, str], Operation] = {}
        for op in ops:
            name = op.symbol if op.name == "func.func" else None
            if name and functions.setdefault((op.parent, name), op) is not op:
                self._fault("value-redefined", op, f"@{name}")
        for call in ops:
            if call.name == "func.call" and call.symbol:
                module = next((op for op in call.ancestors() if op.name == "builtin.module"), None)
                if function := functions.get((module, call.symbol)):
                    link_call(call, function)
                elif module or not is_dump:
                    self._fault("undefined-value", call, f"@{call.symbol}")

    def _fault(self, code: str, at: Span | Operation, name: str) -> None:
        fault = diagnostic(self._rules, code, at, value=f"`{name}`")
        self._faults.append(fault._replace(value=name))
