"""Evaluates compiled expressions in three-valued logic: `None` is unknown."""

from __future__ import annotations

import marshal
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

#: A node's name, then its parts.
Tree = tuple[Any, ...]
Bindings = Mapping[str, Any]
Evaluator = Callable[[Bindings], Any]


class _Absent:
    """An optional operand or attribute that was not given. It is known, so it can be compared."""

    def __repr__(self) -> str:
        return "absent"


ABSENT = _Absent()

_NO_ANSWER = (ArithmeticError, AttributeError, TypeError, ValueError)
_INTEGER = re.compile(r"([su]?)i([1-9][0-9]{0,3})")
_SIGNS = {"s": "signed", "u": "unsigned", "": "signless"}


@lru_cache(maxsize=256)
def unlisted_element(name: str) -> Mapping[str, Any]:
    """The properties of a type that `elements` lacks. MLIR's own, such as `si64`, have theirs."""
    if integer := _INTEGER.fullmatch(name):
        return {"bits": int(integer[2]), "kind": "int", "sign": _SIGNS[integer[1]], "packs": 1}
    bits, kind = (64, "float") if name == "f64" else (0, "other")
    return {"bits": bits, "kind": kind, "sign": "none", "packs": 1}


def _integer(sign: str, bits: int) -> str | None:
    return next((f"{prefix}i{bits}" for prefix in _SIGNS if _SIGNS[prefix] == sign), None)


def _number_after(text: str, prefix: str) -> int:
    digits = text[len(prefix) :]
    plain = text.startswith(prefix) and digits.isascii() and digits.isdigit() and len(digits) < 19
    return int(digits) if plain else 0


def _times(left: int, right: int) -> int | None:
    # Python would also repeat a text or a list.
    return left * right if isinstance(left, int) and isinstance(right, int) else None


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": _times,
    "//": operator.floordiv,
    "%": lambda left, right: divmod(left, right)[1],
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, items: item in items,
    "not in": lambda item, items: item not in items,
    "list": lambda *items: items,
    "ceil_div": lambda left, right: -(-left // right),
    "integer": _integer,
    "len": len,
    "max": max,
    "min": min,
    "number_after": _number_after,
    "remove_prefix": str.removeprefix,
}


class Evaluators:
    """Turns trees into functions of the bindings."""

    def __init__(
        self,
        named: Mapping[str, Mapping[str, Any]],
        **by_version: Callable[..., object],
    ) -> None:
        """The functions in `by_version` take the rule set before their own arguments."""
        self._named, self._by_version = named, by_version
        self._built: dict[bytes, Evaluator] = {}

    def build(self, tree: Tree) -> Evaluator:
        key = marshal.dumps(tree, 2)  # as tuples, 1 and True would be one key
        if key not in self._built:
            self._built[key] = self._build(tree)
        return self._built[key]

    def deferred(self, tree: Tree) -> Evaluator:
        """As `build`, on the first call. Most checks belong to cases that a file never meets."""
        built: list[Evaluator] = []

        def evaluate(bindings: Bindings) -> Any:
            if not built:
                built.append(self._build(tree))
            return built[0](bindings)

        return evaluate

    def _build(self, tree: Tree) -> Evaluator:
        node, *parts = tree
        match node:
            case "constant":
                return lambda _: parts[0]
            case "name":
                return operator.methodcaller("get", parts[0])
            case "has":
                return lambda bindings: bindings.get(parts[0]) is not ABSENT
            case "property":
                return self._property(parts[0], self._build(parts[1]))
            case "and" | "or":
                return _connective([self._build(part) for part in parts], decides=node == "or")
            case "if":
                return _choice(*map(self._build, parts))
            case "call" if parts[0] in self._by_version:
                arguments = map(self._build, (("name", "version"), *parts[1:]))
                return _strict(self._by_version[parts[0]], *arguments)
            case "call":
                return _strict(_OPERATIONS[parts[0]], *map(self._build, parts[1:]))
            case "not":
                return _negation(self._build(parts[0]))
        return _strict(_OPERATIONS[node], *map(self._build, parts))

    def _property(self, name: str, owner: Evaluator) -> Evaluator:
        named = self._named

        def evaluate(bindings: Bindings) -> Any:
            value = owner(bindings)
            if isinstance(value, str):
                return (named.get(value) or unlisted_element(value)).get(name)
            return getattr(value, name, None)

        return evaluate


def _strict(function: Callable[..., Any], *operands: Evaluator) -> Evaluator:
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


def _negation(operand: Evaluator) -> Evaluator:
    return lambda bindings: None if (value := operand(bindings)) is None else not value


def _connective(operands: list[Evaluator], decides: bool) -> Evaluator:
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


def _choice(test: Evaluator, then: Evaluator, otherwise: Evaluator) -> Evaluator:
    def evaluate(bindings: Bindings) -> Any:
        chosen = test(bindings)
        if chosen is None:
            value = then(bindings)
            return value if value == otherwise(bindings) else None
        return then(bindings) if chosen else otherwise(bindings)

    return evaluate
