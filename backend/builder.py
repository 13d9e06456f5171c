"""Builds new statements among those of an existing program.

A pure statement is made once, in the outermost block where its operands exist. So constants and
masks are shared and leave loops, and callers can ask for them wherever they need them.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from ptoas_check.backend.integers import signed
from ptoas_check.backend.target.encodings import element_named
from ptoas_check.validator.ir.parser.syntax import ParsedOperation
from ptoas_check.validator.ir.types import Type, scalar

#: A read stays where it is, but like a pure statement it is dropped if nothing uses it.
Effect = Literal["pure", "read", "write"]

INDEX = scalar("index")
I1, I16, I32, I64 = (scalar(f"i{bits}") for bits in (1, 16, 32, 64))


@dataclass(eq=False)
class Ssa:
    """A value of the output. A new one gets its name when it is printed, starting from `stem`."""

    type: Type
    #: How many blocks enclose the block that defines it.
    depth: int
    name: str | None = None
    stem: str = "v"
    constant: int | None = None
    #: A power of two that divides it; for a pointer, its address in bytes.
    multiple: int = 1
    definition: Statement | None = None


@dataclass(eq=False)
class Statement:
    #: With `%` in place of each operand.
    text: str
    operands: Sequence[Ssa]
    effect: Effect
    #: The op of the input that it was made for.
    origin: ParsedOperation | None
    results: list[Ssa] = field(default_factory=list)
    body: list[Statement] | None = None


@dataclass
class Scope:
    """A block that is being built."""

    #: Whether scalars, and whether registers, can be defined outside and used inside.
    admits_scalars: bool
    admits_registers: bool
    #: The statements that go before the one of this block that is being rewritten.
    pending: list[Statement] = field(default_factory=list)
    scalars: dict[Hashable, list[Ssa]] = field(default_factory=dict)
    registers: dict[Hashable, list[Ssa]] = field(default_factory=dict)


def is_register(type: Type) -> bool:
    return type.kind in ("physical_vreg", "physical_mask")


def listed(types: Sequence[Type]) -> str:
    return ", ".join(map(str, types))


class Builder:
    def __init__(self) -> None:
        self.scopes = [Scope(False, False)]
        self.origin: ParsedOperation | None = None

    @property
    def depth(self) -> int:
        return len(self.scopes) - 1

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        self.scopes.append(scope)
        yield
        self.scopes.pop()

    def emit(
        self, text: str, operands: Sequence[Ssa], types: Sequence[Type], effect: Effect = "pure"
    ) -> list[Ssa]:
        statement = Statement(text, operands, effect, self.origin)
        depth = self.depth
        if effect == "pure":
            key, registers = (text, *operands), any(map(is_register, types))
            innermost = max((operand.depth for operand in operands), default=0)
            while True:
                scope = self.scopes[depth]
                known = scope.registers if registers else scope.scalars
                if key in known:
                    return known[key]
                admits = scope.admits_registers if registers else scope.admits_scalars
                if depth <= innermost or not admits:
                    break
                depth -= 1
            known[key] = statement.results
        stems = (result.name or "" for result in (self.origin.results if self.origin else ()))
        stem = next(stems, "")
        statement.results += [Ssa(type, depth, stem=stem, definition=statement) for type in types]
        self.scopes[depth].pending.append(statement)
        return statement.results

    def op(
        self,
        name: str,
        operands: Sequence[Ssa],
        types: Sequence[Type] = (),
        suffix: str = "",
        effect: Effect = "pure",
    ) -> list[Ssa]:
        """An op in the usual syntax: `name %a, %b suffix : A, B -> R`."""
        text = f"{name} {', '.join('%' * len(operands))}{suffix}".rstrip()
        if operands:
            text += f" : {listed([operand.type for operand in operands])}"
        if types:
            text += f" {'->' if operands else ':'} {listed(types)}"
        return self.emit(text, operands, types, effect)

    @contextmanager
    def loop(self, count: Ssa) -> Iterator[Ssa]:
        """`scf.for` from 0 up to `count`."""
        counter = Ssa(INDEX, self.depth + 1, stem="i")
        operands = [counter, self.constant(0), count, self.constant(1)]
        loop = Statement("scf.for % = % to % step %", operands, "write", self.origin)
        with self.inside(Scope(True, False)):
            loop.body = self.scopes[-1].pending
            yield counter
        self.scopes[-1].pending.append(loop)

    def constant(self, value: int, type: Type = INDEX) -> Ssa:
        value = signed(value, element_named(type.element).bits)
        (result,) = self.emit(_constant_text(value, type), (), [type])
        result.stem = f"c{value}" if type == INDEX else f"c{value}_{type}"
        result.constant, result.multiple = value, math.gcd(value, 1 << 8)
        return result

    def adopt(self, constant: Ssa) -> None:
        """Lets `constant` find one that the input defines."""
        assert constant.constant is not None
        key = (_constant_text(constant.constant, constant.type),)
        self.scopes[-1].scalars.setdefault(key, [constant])

    def arith(self, name: str, lhs: Ssa, rhs: Ssa | int) -> Ssa:
        operands = [lhs, self.constant(rhs, lhs.type) if isinstance(rhs, int) else rhs]
        return self.emit(f"arith.{name} %, % : {lhs.type}", operands, [lhs.type])[0]

    def add(self, lhs: Ssa, rhs: Ssa | int) -> Ssa:
        rhs = self.constant(rhs, lhs.type) if isinstance(rhs, int) else rhs
        if lhs.constant is not None and rhs.constant is not None:
            return self.constant(lhs.constant + rhs.constant, lhs.type)
        if 0 in (lhs.constant, rhs.constant):
            return lhs if rhs.constant == 0 else rhs
        total = self.arith("addi", lhs, rhs)
        total.multiple = math.gcd(lhs.multiple, rhs.multiple)
        return total

    def multiply(self, lhs: Ssa, rhs: Ssa | int) -> Ssa:
        rhs = self.constant(rhs, lhs.type) if isinstance(rhs, int) else rhs
        if 0 in (lhs.constant, rhs.constant) or None not in (lhs.constant, rhs.constant):
            return self.constant((lhs.constant or 0) * (rhs.constant or 0), lhs.type)
        if 1 in (lhs.constant, rhs.constant):
            return lhs if rhs.constant == 1 else rhs
        product = self.arith("muli", lhs, rhs)
        product.multiple = lhs.multiple * rhs.multiple
        return product

    def clamp(self, value: Ssa, greatest: int) -> Ssa:
        """`value`, brought into the range from 0 to `greatest`."""
        if value.constant is not None:
            return self.constant(max(0, min(value.constant, greatest)), value.type)
        return self.arith("minsi", self.arith("maxsi", value, 0), greatest)

    def index_cast(self, value: Ssa, type: Type) -> Ssa:
        """To or from `index`, extending with zeros."""
        if value.constant is not None:
            return self.constant(
                value.constant % (1 << element_named(value.type.element).bits), type
            )
        (cast,) = self.emit(f"arith.index_castui % : {value.type} to {type}", [value], [type])
        cast.multiple = value.multiple
        return cast

    def cast_pointer(self, value: Ssa, type: Type) -> Ssa:
        if value.type == type:
            return value
        (cast,) = self.op("pto.castptr", [value], [type])
        cast.stem, cast.multiple = value.name or value.stem, value.multiple
        return cast

    def add_to_pointer(self, pointer: Ssa, offset: Ssa | int) -> Ssa:
        offset = self.constant(offset) if isinstance(offset, int) else offset
        if offset.constant == 0:
            return pointer
        text = f"pto.addptr %, % : {pointer.type} -> {pointer.type}"
        (moved,) = self.emit(text, [pointer, offset], [pointer.type])
        moved.stem = pointer.name or pointer.stem
        return moved


def _constant_text(value: int, type: Type) -> str:
    if type == I1:
        return f"arith.constant {'true' if value else 'false'}"
    return f"arith.constant {value} : {type}"
