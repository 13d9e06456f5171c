"""Links each use of an SSA value to its definition."""

from typing import NamedTuple

from ptoas_check.validator.ir.core import Block, Operation, Value


class EarlyUse(NamedTuple):
    """A use of a name that is not defined yet. Another block may still define it."""

    name: str
    user: Operation
    position: int


class Scopes:
    """The names visible in one function, or at the top of a module."""

    def __init__(self) -> None:
        self.visible: dict[str, Value] = {}
        self._defined: list[list[str]] = [[]]
        self._early: list[list[tuple[EarlyUse, Block | None]]] = [[]]
        self._block_of: dict[str, Block] = {}

    def enter_region(self) -> None:
        self._defined.append([])
        self._early.append([])

    def define(self, name: str, value: Value, block: Block) -> bool:
        """False if the name is taken."""
        if name in self.visible:
            return False
        self.visible[name] = value
        self._defined[-1].append(name)
        if self._early[-1]:
            self._block_of[name] = block
        return True

    def use_early(self, use: EarlyUse, block: Block) -> None:
        self._early[-1].append((use, block))

    def leave_region(self, outer: Block | None, ordered: bool) -> list[EarlyUse]:
        """Ends a region of `outer`. Returns the uses that no definition can serve any more.

        In an `ordered` region, a definition must come before the uses in its own block.
        """
        unserved = []
        for use, block in self._early.pop():
            value = self.visible.get(use.name) or self.visible.get(use.name.removesuffix("#0"))
            if value and not (ordered and self._block_of.get(use.name) is block):
                operands = list(use.user.operands)
                operands[use.position] = value
                use.user.operands = operands
            elif value or not self._early:
                unserved.append(use)
            else:
                self._early[-1].append((use, outer))
        for name in self._defined.pop():
            del self.visible[name]
        return unserved
