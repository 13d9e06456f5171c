"""Path conditions: why code may not run, and which values that can depend on.

An op that is illegal under an unknown condition is still an error, unless the condition may have
tested the value at fault. So the evaluator records what each variable was computed from.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property

from ptoas_check.frontends.common.calls import Unknown
from ptoas_check.validator.diagnostics.model import Label

#: A path's assumptions about unknown values. Two facts conflict if their values differ.
Facts = Mapping[Hashable, object]
_MOST_FACTS = 16


class Symbol(Unknown):
    """An unknown value with an identity, so that two tests of it agree."""

    __slots__ = ("_facts",)

    def __init__(self, if_false: Facts | None = None, if_true: Facts | None = None) -> None:
        self._facts = if_false, if_true

    def facts(self, holds: bool) -> Facts:
        """Returns the facts that follow if the symbol is true, or false."""
        facts = self._facts[holds] or {}
        return {self: holds, **(facts if len(facts) <= _MOST_FACTS else {})}

    def truth(self, conditions: Sequence["PathCondition"]) -> bool | None:
        """Returns the symbol's truth, if the conditions decide it."""
        for holds in (True, False):
            if contradicts(conditions, self.facts(holds)):
                return not holds
        return None


class Dependency:
    """A variable, as a node in the graph of what was computed from what."""

    __slots__ = ("changed_at", "conditions", "inputs", "is_known", "label")

    def __init__(self, is_known: bool = False, label: Label | None = None) -> None:
        self.inputs: set[Dependency] = set()
        #: The source of a value that no call passes, such as a test's parameter list.
        self.label = label
        #: Whether the variable has held a known value, which could be at fault.
        self.is_known = is_known
        #: The path conditions of the variable's last assignment.
        self.conditions: Sequence[PathCondition] = ()
        #: The time when the variable last lost an earlier value.
        self.changed_at = 0


def ancestors(roots: Iterable[Dependency]) -> set[Dependency]:
    """Returns the roots, and every variable that they were computed from."""
    reached = set(roots)
    pending = list(reached)
    while pending:
        more = pending.pop().inputs - reached
        reached |= more
        pending += more
    return reached


class Kind(Enum):
    #: The condition is an expression that tests its inputs and nothing else.
    TEST = auto()
    #: The condition is not understood, and may rule out any value.
    OPAQUE = auto()
    #: The code is meant to fail, as under `pytest.raises`.
    REFUSAL = auto()


class PathCondition:
    """A reason why the code at hand may never run with these values."""

    def __init__(
        self, label: Label, inputs: Iterable[Dependency] = (), kind: Kind = Kind.TEST
    ) -> None:
        self.label, self.inputs, self.kind = label, tuple(inputs), kind
        self.facts: Facts = {}

    @cached_property
    def tested(self) -> set[Dependency]:
        return ancestors(self.inputs)

    @property
    def tests_known_values(self) -> bool:
        return self.kind is not Kind.TEST or any(tested.is_known for tested in self.tested)

    def may_test(self, dependencies: Iterable[Dependency]) -> bool:
        """Whether the condition may rule out the value of one of these variables.

        It may also contradict the condition under which that value was chosen.
        """
        return self.kind is not Kind.TEST or any(
            dependency in self.tested
            or (
                self not in dependency.conditions
                and any(not self.tested.isdisjoint(other.tested) for other in dependency.conditions)
            )
            for dependency in dependencies
            if dependency.is_known
        )


def contradicts(conditions: Iterable[PathCondition], facts: Facts) -> bool:
    assumed = (fact for condition in conditions for fact in condition.facts.items())
    return any(facts.get(key, value) != value for key, value in assumed)
