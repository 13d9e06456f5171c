"""Evaluates compiled expressions in three-valued logic: `None` is unknown."""

import operator
import re
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any, Protocol

#: A node's name, then its parts.
Tree = tuple[Any, ...]
Bindings = Mapping[str, Any]
_Evaluator = Callable[[Bindings], Any]


class _Absent:
    """An optional operand or attribute that was not given. It is known, so it can be compared."""

    def __repr__(self) -> str:
        return "absent"


ABSENT = _Absent()

#: The functions that the environment has as methods, which take the rule set first.
_BY_VERSION = ("conversion", "physical_conversion", "exists")
_NO_ANSWER = (ArithmeticError, AttributeError, TypeError, ValueError)
_SIGNS = {"s": "signed", "u": "unsigned", "": "signless"}


class Environment(Protocol):
    """The tables that give the names in expressions their properties."""

    elements: Mapping[str, Any]
    granularities: Mapping[str, Any]


class Expression(str):
    """The text of an expression. Once it is compiled, calling it gives its value."""

    tree: Tree
    environment: Environment

    def __call__(self, bindings: Bindings) -> Any:
        return self._evaluator(bindings)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_evaluator"}

    @cached_property
    def _evaluator(self) -> _Evaluator:
        """Built on the first call, since most checks belong to cases that a file never meets."""
        return _build(self.tree, self.environment)


#: A message in pieces: text, `("placeholder", name)` or `("value", expression)`.
Template = tuple[str | tuple[str, Any], ...]


@lru_cache(maxsize=256)
def unlisted_element(name: str) -> SimpleNamespace:
    """The properties of a type that `elements` lacks. MLIR's own, such as `si64`, have theirs."""
    if integer := re.fullmatch(r"([su]?)i([1-9][0-9]{0,3})", name):
        return SimpleNamespace(bits=int(integer[2]), kind="int", sign=_SIGNS[integer[1]], packs=1)
    bits, kind = (64, "float") if name == "f64" else (0, "other")
    return SimpleNamespace(bits=bits, kind=kind, sign="none", packs=1)


def _integer(sign: str, bits: int) -> str | None:
    return next((f"{prefix}i{bits}" for prefix in _SIGNS if _SIGNS[prefix] == sign), None)


def _number_after(text: str, prefix: str) -> int:
    digits = text[len(prefix) :]
    plain = text.startswith(prefix) and digits.isascii() and digits.isdigit() and len(digits) < 19
    return int(digits) if plain else 0


def _times(left: int, right: int) -> int | None:
    # Python would also repeat a text or a list.
    return left * right if isinstance(left, int) and isinstance(right, int) else None


#: The operators, under their names in `ast`.
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": _times,
    "FloorDiv": operator.floordiv,
    "Mod": lambda left, right: divmod(left, right)[1],
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "In": lambda item, items: item in items,
    "NotIn": lambda item, items: item not in items,
    "Not": operator.not_,
}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **OPERATORS,
    "list": lambda *items: items,
    "ceil_div": lambda left, right: -(-left // right),
    "integer": _integer,
    "len": len,
    "max": max,
    "min": min,
    "number_after": _number_after,
    "remove_prefix": str.removeprefix,
}


def _build(tree: Tree, environment: Environment) -> _Evaluator:
    node, *parts = tree
    match node:
        case "constant":
            return lambda _: parts[0]
        case "name":
            return operator.methodcaller("get", parts[0])
        case "has":
            return lambda bindings: bindings.get(parts[0]) is not ABSENT
        case "property":
            return _property(parts[0], _build(parts[1], environment), environment)
    operands = [_build(part, environment) for part in parts]
    if node in ("And", "Or"):
        return _connective(operands, decides=node == "Or")
    if node in _BY_VERSION:
        version = operator.methodcaller("get", "version")
        return _strict(getattr(environment, node), version, *operands)
    return _choice(*operands) if node == "if" else _strict(_OPERATIONS[node], *operands)


def _property(name: str, owner: _Evaluator, environment: Environment) -> _Evaluator:
    elements, granularities = environment.elements, environment.granularities

    def evaluate(bindings: Bindings) -> Any:
        value = owner(bindings)
        if isinstance(value, str):
            value = elements.get(value) or granularities.get(value) or unlisted_element(value)
        return getattr(value, name, None)

    return evaluate


def _strict(function: Callable[..., Any], *operands: _Evaluator) -> _Evaluator:
    """Unknown if an operand is, or if the operation has no answer, as for `1 // 0`."""

    def evaluate(bindings: Bindings) -> Any:
        values = [operand(bindings) for operand in operands]
        if None in values:
            return None
        try:
            return function(*values)
        except _NO_ANSWER:
            return None

    return evaluate


def _connective(operands: list[_Evaluator], decides: bool) -> _Evaluator:
    def evaluate(bindings: Bindings) -> bool | None:
        outcome: bool | None = not decides
        for operand in operands:
            value = operand(bindings)
            if value is None:
                outcome = None
            elif bool(value) is decides:
                return decides
        return outcome

    return evaluate


def _choice(test: _Evaluator, then: _Evaluator, otherwise: _Evaluator) -> _Evaluator:
    def evaluate(bindings: Bindings) -> Any:
        chosen = test(bindings)
        if chosen is None:
            value = then(bindings)
            return value if value == otherwise(bindings) else None
        return then(bindings) if chosen else otherwise(bindings)

    return evaluate
