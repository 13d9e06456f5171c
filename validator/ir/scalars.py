"""The one analysis of integers and addresses. It works on demand, so also while IR is built.

A value is an affine sum of symbols: loop counters, arguments, and results that it cannot see
through. A pointer counts as its address in bytes.
"""

from __future__ import annotations

import math
from bisect import bisect_right, insort
from collections.abc import Sequence
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir import arith
from ptoas_check.validator.ir.core import Block, Operation, Value
from ptoas_check.validator.ir.types import Type

#: Only powers of two survive wrapping, and no alignment is coarser than this one.
_COARSEST = 1 << 8
#: A longer sum becomes a symbol, which keeps the analysis linear.
_MOST_TERMS = 8
#: Sums of narrower integers may well wrap round.
_SAFE_BITS = 32
_POINTER_OPS = ("pto.castptr", "pto.addptr", "pto.tile_buf_addr", "pto.alloc_tile")
_FOLLOWED = frozenset((*arith.OPS, *_POINTER_OPS))
_RUN_TIME_SOURCES = ("pto.get_block_idx", "pto.get_subblock_idx", "pto.load", "pto.load_scalar")


class Affine(NamedTuple):
    """`offset`, plus each symbol times its coefficient."""

    offset: int = 0
    terms: tuple[tuple[Value, int], ...] = ()

    def plus(self, other: Affine, times: int = 1) -> Affine:
        terms = dict(self.terms)
        for symbol, coefficient in other.terms:
            terms[symbol] = terms.get(symbol, 0) + coefficient * times
        kept = tuple(term for term in terms.items() if term[1])
        return Affine(self.offset + other.offset * times, kept)


class Address(NamedTuple):
    #: The buffer or the pointer that it is measured from; `None` is the start of its memory.
    base: Value | None
    bytes: Affine


class Scalars:
    def __init__(self, rules: Rules) -> None:
        self._elements = rules.elements
        self._sums: dict[Value, Affine] = {}
        self._tiles: dict[Block, tuple[int, dict[str | None, list[int]]]] = {}

    def constant(self, value: Value) -> int | float | None:
        """An integer is signed unless its type is unsigned or `i1`."""
        op = value.producer
        if op and op.name == "arith.constant":
            if isinstance(number := op.attributes.get("value"), float):
                return number
        elif value.constant is not None:
            return value.constant
        sum = self.affine(value)
        return None if sum.terms else sum.offset

    def is_runtime(self, value: Value) -> bool:
        """True only when it is certain that the compiler cannot fold it to a constant."""
        terms = self.affine(value).terms
        return bool(terms) and all(self._varies(symbol) for symbol, _ in terms)

    def multiple(self, value: Value) -> int:
        """A power of two that divides it."""
        sum = self.affine(value)
        steps = (times * self._symbol_multiple(symbol) for symbol, times in sum.terms)
        return math.gcd(_COARSEST, sum.offset, *steps)

    def address(self, pointer: Value) -> Address:
        sum = self.affine(pointer)
        for symbol, times in sum.terms:
            if times == 1 and not (symbol.type and symbol.type.kind == "scalar"):
                return Address(symbol, sum.plus(Affine(0, ((symbol, 1),)), -1))
        return Address(None, sum)

    def loop_of(self, symbol: Value) -> Operation | None:
        """The `scf.for` whose counter it is."""
        op = symbol.block.parent if symbol.block else None
        is_loop = op and op.name == "scf.for" and len(op.operands) >= 3
        return op if op and is_loop and symbol is op.body.arguments[0] else None

    def tile_capacity(self, tile: Value) -> int | None:
        """The bytes from the start of a tile to the start of the next one."""
        op = tile.producer
        if not (op and tile.type) or (start := self._tile_address(op)) is None:
            return tile.room
        later = []
        for each in (op, *op.ancestors()):
            starts = self._tiles_in(each.block).get(tile.type.space, []) if each.block else []
            later += starts[(at := bisect_right(starts, start)) : at + 1]
        return min(later) - start if later else None

    def element_bytes(self, type: Type | None) -> int | None:
        """The size of what a pointer points to."""
        if type is None or type.element is None:
            return None
        element = self._elements.get(type.element)
        bits = element["bits"] if element else arith.integer_bits(type._replace(kind="scalar"))
        return -(-bits // 8) if bits else None

    def affine(self, value: Value) -> Affine:
        sums, pending = self._sums, [value]
        if value in sums:
            return sums[value]
        expanded: set[Value] = set()
        while pending:  # not by recursion, as chains of scalars can be long
            top = pending[-1]
            op = top.producer
            inputs = op.operands if op and op.name in _FOLLOWED else ()
            if top not in expanded and top not in sums:
                expanded.add(top)
                pending += [each for each in inputs if each not in sums and each not in expanded]
                continue
            pending.pop()
            if top not in sums:
                sum = self._sum(top, [sums.get(each) or _symbol(each) for each in inputs])
                sums[top] = sum if sum and len(sum.terms) <= _MOST_TERMS else _symbol(top)
        return sums[value]

    def _sum(self, value: Value, inputs: Sequence[Affine]) -> Affine | None:
        op, bits = value.producer, arith.integer_bits(value.type)
        if op is None:
            return Affine(value.constant) if isinstance(value.constant, int) else None
        if op.name == "arith.constant":
            number = op.attributes.get("value")
            is_integer = isinstance(number, int) and (
                bits or not (value.type and value.type.element)
            )
            return _number(number, value) if is_integer and isinstance(number, int) else None
        if op.is_opaque or not inputs or len(op.results) != 1:
            return None
        if op.name in _POINTER_OPS:
            return self._pointer(op, inputs)
        operand_bits = arith.integer_bits(op.operands[0].type)
        if len(inputs) != (1 if op.name in arith.CASTS else 2):
            return None
        if not any(each.terms for each in inputs):
            operand_bits = operand_bits or arith.INDEX_BITS
            compute = arith.evaluator(op, operand_bits, bits or arith.INDEX_BITS)
            try:
                raw = compute(*(arith.wrapped(each.offset, operand_bits) for each in inputs))
            except ZeroDivisionError:
                return None
            return _number(raw, value) if bits or not (value.type and value.type.element) else None
        if (bits or _SAFE_BITS) < _SAFE_BITS:
            return None
        return _linear(op.name, inputs)

    def _pointer(self, op: Operation, inputs: Sequence[Affine]) -> Affine | None:
        if op.name == "pto.alloc_tile":
            return inputs[0] if op.roles[0] == "addr" else None
        if op.name != "pto.addptr":
            return inputs[0]
        size = self.element_bytes(op.operands[0].type)
        return inputs[0].plus(inputs[1], size) if size else None

    def _varies(self, symbol: Value, depth: int = 0) -> bool:
        if depth > _MOST_TERMS:
            return False
        if loop := self.loop_of(symbol):
            # A loop that runs once is unrolled, and its counter becomes a constant.
            start, stop, step = (self.affine(bound) for bound in loop.operands[:3])
            if not (start.terms or stop.terms or step.terms):
                return stop.offset - start.offset > step.offset > 0
            varying = [self._varies(each, depth + 1) for each, _ in stop.terms]
            return not start.terms and bool(varying) and all(varying)
        if symbol.block and (owner := symbol.block.parent):
            # A function that is called gets inlined, and then its arguments may be constants.
            return owner.name == "func.func" and symbol.block is owner.body and not owner.callers
        if (op := symbol.producer) is None:
            return symbol.runtime
        if op.name in ("arith.minsi", "arith.maxsi", *arith.CASTS):
            symbols = [each for value in op.operands for each, _ in self.affine(value).terms]
            return len(symbols) == 1 and self._varies(symbols[0], depth + 1)
        return op.name in _RUN_TIME_SOURCES

    def _symbol_multiple(self, symbol: Value) -> int:
        if loop := self.loop_of(symbol):
            return math.gcd(self.multiple(loop.operands[0]), self.multiple(loop.operands[2]))
        return 1

    def _tile_address(self, op: Operation) -> int | None:
        address = op.operand("addr") if op.name == "pto.alloc_tile" else None
        start = self.constant(address) if address else None
        return start if isinstance(start, int) else None

    def _tiles_in(self, block: Block) -> dict[str | None, list[int]]:
        """The sorted addresses in each space. A block that is being built may have grown."""
        seen, starts = self._tiles.get(block) or (0, {})
        for op in block.operations[seen:]:
            if (start := self._tile_address(op)) is not None and op.results and op.results[0].type:
                insort(starts.setdefault(op.results[0].type.space, []), start)
        self._tiles[block] = len(block.operations), starts
        return starts


def _symbol(value: Value) -> Affine:
    return Affine(0, ((value, 1),))


def _number(raw: int, value: Value) -> Affine:
    bits = arith.integer_bits(value.type) or arith.INDEX_BITS
    is_unsigned = bits == 1 or (value.type and str(value.type.element).startswith("u"))
    return Affine(arith.wrapped(raw, bits) if is_unsigned else arith.signed(raw, bits))


def _linear(name: str, inputs: Sequence[Affine]) -> Affine | None:
    if name in arith.CASTS:
        return inputs[0]
    lhs, rhs = inputs
    if name in ("arith.addi", "arith.subi"):
        return lhs.plus(rhs, 1 if name == "arith.addi" else -1)
    if name == "arith.muli" and not (lhs.terms and rhs.terms):
        return Affine().plus(lhs, rhs.offset) if lhs.terms else Affine().plus(rhs, lhs.offset)
    if name == "arith.shli" and not rhs.terms and 0 <= rhs.offset < _SAFE_BITS:
        return Affine().plus(lhs, 1 << rhs.offset)
    return None
