"""How the values of a kernel split when rows take different paths, and merge when they join."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rows import as_number
from ptoas_check.backend.interpreter.undefined import (
    Undefined,
    bits_of,
    gravest,
    partly_undefined,
    shadow_of,
)

#: Takes the values of an op's operands. Gives its one result, or else a list of them.
#: An op that runs a region or a function always gives a list.
Execute = Callable[..., Any]
#: Some rows, by their positions, and the value that they have.
Part = tuple[Array, Any]


class Mixed(NamedTuple):
    """A value that differs by row and fits in no array, such as pointers into several buffers."""

    choices: tuple[Any, ...]
    #: For each row, the index of its choice.
    which: Array
    #: For each row whose choice is a pointer, its address.
    addresses: Array


def taken(value: Any, picks: Array) -> Any:
    """A value as the rows at the positions `picks` see it."""
    match value:
        case np.ndarray(ndim=1):
            return as_number(value[picks])
        case np.ndarray() if len(value) > 1:
            return value[picks]
        case Pointer(address=np.ndarray()):
            return value._replace(address=taken(value.address, picks))
        case Undefined(bits, shadow, cause):
            return partly_undefined(taken(bits, picks), taken(shadow, picks), cause)
        case Mixed(choices, which, addresses):
            if not isinstance(chosen := as_number(which[picks]), int):
                return Mixed(choices, chosen, addresses[picks])
            if isinstance(choice := choices[chosen], Pointer):
                return choice._replace(address=taken(addresses, picks))
            return choice
    return value


def merged(parts: Sequence[Part], count: int) -> Any:
    """One value for `count` rows, each of which is in one of the parts."""
    values = [value for _, value in parts]
    first = values[0]
    if len(parts) == 1:
        return first
    if causes := [value.cause for value in values if type(value) is Undefined]:
        bits, shadow = (
            merged([(at, of(x)) for at, x in parts], count) for of in (bits_of, shadow_of)
        )
        return Undefined(bits, shadow, gravest(causes))
    if not isinstance(first, int | np.ndarray):
        return _merged_objects(parts, count)
    is_vector = np.ndim(first) == 2
    whole = np.empty((count, *np.shape(first)[1:]), values[0].dtype if is_vector else np.uint64)
    for picks, value in parts:
        whole[picks] = value
    return whole if is_vector else as_number(whole)


def merged_lists(parts: Sequence[Part], count: int) -> list[Any]:
    """Merges parts that each have a list of values, position by position."""
    positions = [picks for picks, _ in parts]
    columns = zip(*(values for _, values in parts), strict=True)
    return [merged(list(zip(positions, values, strict=True)), count) for values in columns]


def _merged_objects(parts: Sequence[Part], count: int) -> Any:
    choices: list[Any] = []
    which, addresses = np.empty(count, np.int64), np.zeros(count, np.int64)

    def number(choice: Any) -> int:
        if choice not in choices:
            choices.append(choice)
        return choices.index(choice)

    for picks, value in parts:
        if isinstance(value, Mixed):
            which[picks] = np.array([*map(number, value.choices)])[value.which]
            addresses[picks] = value.addresses
        elif isinstance(value, Pointer):
            which[picks], addresses[picks] = number(value._replace(address=0)), value.address
        else:
            which[picks] = number(value)
    return taken(Mixed(tuple(choices), which, addresses), np.arange(count))


def diverting(kind: type, execute: Execute, special: Execute, arity: int) -> Execute:
    """Calls `special` in place of `execute` whenever an operand is of the type `kind`."""
    # This wraps nearly every op, so the common arities are spelt out.
    if arity == 1:
        return lambda a: special(a) if type(a) is kind else execute(a)
    if arity == 2:
        return lambda a, b: special(a, b) if type(a) is kind or type(b) is kind else execute(a, b)
    return lambda *operands: (special if kind in map(type, operands) else execute)(*operands)
