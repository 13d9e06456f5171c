"""The step budget, and the tests of values that are charged to it by their size."""

from ptoas_check.frontends.common.calls import Unknown
from ptoas_check.frontends.static.kernel import KernelValue, pointer_in
from ptoas_check.frontends.static.objects import Model, Mutable
from ptoas_check.frontends.static.values import MAX_ITEMS, LazyValue, SetValue, contents
from ptoas_check.validator.ir import Operation
from ptoas_check.validator.ir.builder import Builder

#: Building, verifying and analysing one op takes about as long as this many steps.
STEPS_FOR_AN_OP = 4
#: How many items of a container Python's own code handles in the time of one step.
ITEMS_IN_A_STEP = 8


class OutOfStepsError(Exception):
    """The budget is spent."""


class Budget:
    steps_left = 0

    def spend(self, steps: int) -> None:
        """Charges work in advance. Raises `OutOfStepsError` if the budget cannot pay."""
        self.steps_left -= steps
        if self.steps_left < 0:
            raise OutOfStepsError

    def spend_on(self, items: int) -> None:
        self.spend(items // ITEMS_IN_A_STEP)

    def is_plain(self, value: object) -> bool:
        """Whether a value is small and fully known, so that Python's operators can work on it."""
        pending, size = [value], 1
        while pending:
            item = pending.pop()
            if isinstance(item, SetValue) or (isinstance(item, Mutable) and item.has_escaped):
                return False
            if isinstance(item, tuple | list | dict):
                if (size := size + len(item)) > MAX_ITEMS:
                    return False
                self.spend(len(item) // 2)
                pending += item.values() if isinstance(item, dict) else item
            elif isinstance(item, Model) and not isinstance(item, str):
                if not item.is_plain:
                    return False
            elif not (item is None or isinstance(item, int | float | str | range | slice)):
                return False
        return True

    def is_key(self, value: object) -> bool:
        if isinstance(value, int | str) or pointer_in(value):
            return True
        unhashable = (isinstance(part, list | dict | slice) for part in contents(value))
        return self.is_plain(value) and not any(unhashable)

    def equal(self, left: object, right: object) -> bool | None:
        if isinstance(left, Unknown | LazyValue) or isinstance(right, Unknown | LazyValue):
            return None
        if left is None or right is None:
            return left is right
        if not (self.is_plain(left) and self.is_plain(right)):
            return True if left is right and not isinstance(left, KernelValue) else None
        is_mixed = any(isinstance(side, Model) and side.is_foreign for side in (left, right))
        return None if is_mixed and type(left) is not type(right) else left == right


class ChargingBuilder(Builder):
    """Charges each op to a budget. It never raises, so no op is left half built."""

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self._budget = budget

    def insert(self, op: Operation) -> Operation:
        self._budget.steps_left -= STEPS_FOR_AN_OP
        return super().insert(op)
