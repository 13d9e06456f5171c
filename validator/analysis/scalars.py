"""The one analysis of integers and addresses. It works on demand, so also while IR is built.

A value is an affine sum of symbols: loop counters, arguments, and results that it cannot see
through. A pointer counts as its address in bytes. `in_iteration` and `in_call` give the same
analysis with some symbols fixed, under which `min`, `//` and comparisons fold as well.
"""

from __future__ import annotations

import math
from bisect import bisect_right, insort
from collections.abc import Container, Mapping, Sequence

from ptoas_check.rules.table import SCALAR_PIPE, Rules
from ptoas_check.validator.analysis import intervals
from ptoas_check.validator.analysis.affine import Address, Affine
from ptoas_check.validator.analysis.calls import is_private, passed_values
from ptoas_check.validator.analysis.effects import effects_of, is_allocation
from ptoas_check.validator.analysis.intervals import UNBOUNDED, Interval
from ptoas_check.validator.analysis.traversal import inputs_first
from ptoas_check.validator.analysis.users import yielded
from ptoas_check.validator.ir import Block, Operation, Type, Value, arith

#: Only powers of two survive wrapping, and no alignment is coarser than this one.
_COARSEST = 1 << 8
#: A longer sum becomes a symbol, and a deeper symbol is unknown, which keeps the analysis linear.
_MOST_TERMS = _MOST_DEPTH = 8
#: Sums of narrower integers may well wrap around.
_SAFE_BITS = 32
_ARITHMETIC = frozenset((*arith.OPS, "arith.select"))
_EXTREMES = ("arith.minsi", "arith.maxsi", "arith.minui", "arith.maxui")
_KEEPING_FACTORS = ("arith.muli", "arith.andi", "arith.select", *_EXTREMES, *arith.CASTS)
_CHOICES = ("arith.select", "scf.if")
_DIVISIONS = [name for name in arith.BINARY if "div" in name or "rem" in name]


class Scalars:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._sums: dict[Value, Affine] = {}
        self._multiples: dict[Value, int] = {}
        self._intervals: dict[Value, Interval] = {}
        #: The sums that some symbols are fixed to, and the iterations that loops are narrowed to.
        self._fixed: Mapping[Value, Affine] = {}
        self._ranges: Mapping[Operation, Interval] = {}
        self._inner: dict[tuple[Operation, int], Scalars] = {}
        self._tiles: dict[Block, tuple[int, dict[str | None, list[int]]]] = {}

    def constant(self, value: Value) -> int | float | None:
        """An integer is signed unless its type is unsigned or `i1`."""
        op = value.producer
        number = op.attributes.get("value") if op and op.name == "arith.constant" else None
        if isinstance(number, float):
            return number
        sum = self.affine(value)
        return None if sum.terms else sum.offset

    def affine(self, value: Value) -> Affine:
        if value not in self._sums:
            inputs = self._inputs(value)
            if unsettled := [operand for operand in inputs if operand not in self._sums]:
                for needed in inputs_first(unsettled, self._unsettled_inputs):
                    self._settle(needed, self._inputs(needed))
            self._settle(value, inputs)
        return self._sums[value]

    def _unsettled_inputs(self, value: Value) -> list[Value]:
        return [operand for operand in self._inputs(value) if operand not in self._sums]

    def _settle(self, value: Value, inputs: Sequence[Value]) -> None:
        sums = self._sums
        sum = self._sum(value, [sums.get(operand) or Affine.of(operand) for operand in inputs])
        sums[value] = sum if sum and len(sum.terms) <= _MOST_TERMS else Affine.of(value)

    def substituted(self, sum: Affine) -> Affine:
        """Puts the values that this analysis has fixed into a sum from an outer analysis."""
        result = Affine(sum.offset)
        for symbol, times in sum.terms:
            result = result.plus(self.affine(symbol), times)
        return result

    def address(self, pointer: Value) -> Address:
        return Address.of(self.affine(pointer))

    def is_runtime(self, value: Value, inputs: Container[Value] = ()) -> bool:
        """True only when it is certain that the compiler cannot fold `value` to a constant.

        `inputs` are further values that are known not to be constants.
        """
        return self._varies(self.affine(value), inputs, 0)

    def is_input(self, symbol: Value) -> bool:
        """Whether a symbol comes into the kernel from outside, and so may be any number."""
        if symbol.block and (owner := symbol.block.parent):
            # A function that is called gets inlined, and then its arguments may be constants.
            return owner.name == "func.func" and symbol.block is owner.body and not owner.callers
        # An input may also be loaded from memory, or be asked of the core, by the scalar unit.
        effects = effects_of(symbol.producer, self.rules) if symbol.producer else None
        return effects is not None and effects.pipe == SCALAR_PIPE and not effects.state

    def multiple(self, value: Value | Affine, depth: int = 0) -> int:
        """A power of two that divides `value`. Buffers and a kernel's pointers start on a block."""
        sum = value if isinstance(value, Affine) else self.affine(value)
        multiple = math.gcd(_COARSEST, sum.offset)
        for symbol, times in sum.terms:
            if symbol not in self._multiples:
                self._multiples[symbol] = 1
                if depth < _MOST_DEPTH:
                    self._multiples[symbol] = self._symbol_multiple(symbol, depth + 1)
            multiple = math.gcd(multiple, times * self._multiples[symbol])
        return multiple

    def bounds(self, sum: Affine) -> tuple[int, int] | None:
        """The least and the greatest value that a sum can have, if both are finite."""
        least, most = self.interval(sum)
        return (int(least), int(most)) if -math.inf < least <= most < math.inf else None

    def interval(self, sum: Affine, depth: int = 0) -> Interval:
        least: float = sum.offset
        most: float = sum.offset
        for symbol, times in sum.terms:
            if symbol not in self._intervals:
                self._intervals[symbol] = UNBOUNDED
                if depth < _MOST_DEPTH:
                    self._intervals[symbol] = self._symbol_interval(symbol, depth + 1)
            low, high = self._intervals[symbol] if times > 0 else self._intervals[symbol][::-1]
            least, most = least + low * times, most + high * times
        return Interval(least, most)

    def extreme(self, symbol: Value) -> tuple[str, list[Affine]] | None:
        """The op and the operands of a signed minimum or maximum, also one spelt as a select."""
        op = symbol.producer
        if op and op.name in ("arith.minsi", "arith.maxsi") and len(op.operands) == 2:
            return op.name, [*map(self.affine, op.operands)]
        test = op.operands[0].producer if op and op.name == "arith.select" and op.operands else None
        predicate = test.attributes.get("predicate") if test and test.name == "arith.cmpi" else None
        if not (op and test) or predicate not in ("slt", "sle", "sgt", "sge"):
            return None
        compared, chosen = [*map(self.affine, test.operands)], [*map(self.affine, op.operands[1:])]
        if chosen not in (compared, compared[::-1]):
            return None
        is_minimum = (predicate in ("slt", "sle")) == (chosen == compared)
        return "arith.minsi" if is_minimum else "arith.maxsi", chosen

    @staticmethod
    def is_loop(op: Operation) -> bool:
        """Whether `op` is an `scf.for` with its bounds and its counter."""
        is_for = op.name == "scf.for" and len(op.operands) >= 3
        return is_for and bool(op.blocks and op.body.arguments)

    @classmethod
    def loop_of(cls, symbol: Value) -> Operation | None:
        """The `scf.for` whose counter is `symbol`."""
        op = symbol.owner
        return op if op and cls.is_loop(op) and symbol is op.body.arguments[0] else None

    def trip_count(self, loop: Operation) -> int | None:
        start, stop, step = map(self.affine, loop.operands[:3])
        length = stop.plus(start, -1)
        if length.terms or step.terms or step.offset <= 0:
            return None
        return max(0, -(-length.offset // step.offset))

    def in_iteration(self, loop: Operation, number: int) -> Scalars:
        """The values in one iteration of a loop, counting from 0."""
        if (loop, number) not in self._inner:
            fixed = {}
            for argument in loop.body.arguments:
                first, step = self.recurrence(argument)
                if first and (step or not number):
                    fixed[argument] = first.plus(step or Affine(), number)
            self._inner[loop, number] = self.fixing(fixed)
        return self._inner[loop, number]

    def in_call(self, call: Operation) -> Scalars:
        """The values in the function that `call` calls."""
        if (call, 0) not in self._inner:
            arguments = call.callee.body.arguments if call.callee and call.callee.blocks else []
            fixed = dict(zip(arguments, map(self.affine, call.operands), strict=False))
            self._inner[call, 0] = self.fixing(fixed)
        return self._inner[call, 0]

    def in_iterations(self, loop: Operation, numbers: Interval) -> Scalars:
        """An analysis whose intervals hold in a range of a loop's iterations."""
        narrowed = self.fixing({})
        narrowed._sums, narrowed._ranges = self._sums, {**self._ranges, loop: numbers}
        return narrowed

    def tile_capacity(self, tile: Value) -> int | None:
        """The bytes from the start of a tile to the start of the next one."""
        op = tile.producer
        if not (op and tile.type) or (start := self.tile_address(op)) is None:
            return None
        later = []
        for holder in op.lineage():
            starts = self._tiles_in(holder.block).get(tile.type.space, []) if holder.block else []
            later += starts[(at := bisect_right(starts, start)) : at + 1]
        return min(later) - start if later else None

    def tile_address(self, op: Operation) -> int | None:
        address = op.operand("addr")
        start = self.constant(address) if address and is_allocation(op, self.rules) else None
        return start if isinstance(start, int) else None

    def element_bytes(self, type: Type | None) -> int | None:
        """The size of what a pointer points to."""
        if type is None or type.element is None:
            return None
        element = self.rules.elements.get(type.element)
        bits = element.bits if element else arith.integer_bits(type._replace(kind="scalar"))
        return -(-bits // 8) if bits else None

    def fixing(self, fixed: Mapping[Value, Affine]) -> Scalars:
        """An analysis with these sums in place of some symbols. Later fixings win."""
        return _Specialised(self, fixed)

    def _inputs(self, value: Value) -> Sequence[Value]:
        op = value.producer
        if op and op.name == "scf.if" and op.operands and len(op.blocks) == 2:
            at = op.results.index(value)
            choices = [choice for block in op.blocks for choice in yielded(block)[at : at + 1]]
            return [op.operands[0], *choices]
        if not (op and op.operands):
            return ()
        if op.name in _ARITHMETIC:
            return op.operands
        effects = effects_of(op, self.rules)
        return op.operands if effects and effects.pointer else ()

    def _sum(self, value: Value, inputs: Sequence[Affine]) -> Affine | None:
        if (op := value.producer) is None:
            return None
        bits = arith.integer_bits(value.type)
        may_be_integer = bits or not (value.type and value.type.element)
        if op.name == "arith.constant":
            number = op.attributes.get("value")
            return _number(number, value) if may_be_integer and isinstance(number, int) else None
        if op.name in _CHOICES:
            is_decided = len(inputs) == 3 and not inputs[0].terms
            return inputs[1 if inputs[0].offset else 2] if is_decided else None
        if op.is_opaque or not inputs or len(op.results) != 1:
            return None
        if op.name not in _ARITHMETIC:
            return self._pointer(op, inputs)
        if len(inputs) != (1 if op.name in arith.CASTS else 2):
            return None
        if not any(operand.terms for operand in inputs):
            operand_bits = arith.integer_bits(op.operands[0].type) or arith.INDEX_BITS
            compute = arith.evaluator(op, operand_bits, bits or arith.INDEX_BITS)
            try:
                raw = compute(*(arith.wrapped(operand.offset, operand_bits) for operand in inputs))
            except ZeroDivisionError:
                return None
            return _number(raw, value) if may_be_integer else None
        return _linear(op, inputs) if (bits or _SAFE_BITS) >= _SAFE_BITS else None

    def _pointer(self, op: Operation, inputs: Sequence[Affine]) -> Affine | None:
        if is_allocation(op, self.rules):
            return inputs[0] if op.roles[:1] == ("addr",) else None
        if len(inputs) == 1:
            return None if inputs[0].terms and "pto.alignment" in op.attributes else inputs[0]
        size = self.element_bytes(op.operands[0].type)
        return inputs[0].plus(inputs[1], size) if size else None

    def recurrence(self, symbol: Value) -> tuple[Affine | None, Affine | None]:
        """For an argument of a loop's body: its first value, and what each iteration adds to it."""
        loop = symbol.block.parent if symbol.block else None
        if not (loop and self.is_loop(loop)):
            return None, None
        at, following = loop.body.arguments.index(symbol), yielded(loop.body)
        if at == 0:
            return self.affine(loop.operands[0]), self.affine(loop.operands[2])
        if at > len(following) or at + 2 >= len(loop.operands):
            return None, None
        step = self.affine(following[at - 1]).plus(Affine.of(symbol), -1)
        return self.affine(loop.operands[at + 2]), None if step.terms else step

    def _varies(self, sum: Affine, inputs: Container[Value], depth: int) -> bool:
        symbols = dict(sum.terms) if depth <= _MOST_DEPTH else ()
        return any(self._symbol_varies(symbol, inputs, depth + 1) for symbol in symbols)

    def _symbol_varies(self, symbol: Value, inputs: Container[Value], depth: int) -> bool:
        if symbol in inputs or self.is_input(symbol):
            return True
        if symbol.block and (loop := symbol.block.parent) and self.is_loop(loop):
            first, step = self.recurrence(symbol)
            if first and self._varies(first, inputs, depth):
                return True
            if not (first and step) or step == Affine():
                return False
            # A loop that runs once is unrolled, and its arguments become their first values.
            if (trips := self.trip_count(loop)) is not None:
                return trips > 1
            start, stop = map(self.affine, loop.operands[:2])
            return self._varies(stop.plus(start, -1), inputs, depth)
        if (op := symbol.producer) is None:
            return False
        sums = [self.affine(operand) for operand in Scalars._inputs(self, symbol)]
        if op.name in (*_EXTREMES, *arith.CASTS):
            return any(self._varies(sum, inputs, depth) for sum in sums)
        if op.name == "arith.cmpi" and len(sums) == 2:
            return self._varies(sums[0].plus(sums[1], -1), inputs, depth)
        if op.name in _CHOICES and len(sums) == 3:
            return sums[1] != sums[2] and self._varies(sums[0], inputs, depth)
        # A division folds only if its divisor is one.
        is_division = op.name in _DIVISIONS and not sums[-1].terms and sums[-1].offset > 1
        return is_division and self._varies(sums[0], inputs, depth)

    def _symbol_multiple(self, symbol: Value, depth: int) -> int:
        op, block_bytes = symbol.producer, self.rules.constants["BLOCK_BYTES"]
        stated = (op or symbol).attributes.get("pto.alignment")
        if isinstance(stated, int) and stated > 0:
            return math.gcd(_COARSEST, stated)
        if is_allocation(op, self.rules):
            return block_bytes
        if (passed := passed_values(symbol)) is not None:
            multiples = [self.multiple(argument, depth) for argument in passed]
            if not (passed and symbol.owner and is_private(symbol.owner)):
                multiples.append(block_bytes if symbol.kind in ("ptr", "tile") else 1)
            return math.gcd(*multiples)
        first, step = self.recurrence(symbol)
        if first and step:
            return math.gcd(self.multiple(first, depth), self.multiple(step, depth))
        if op is None or op.name not in _KEEPING_FACTORS:
            return 1
        factors = [self.multiple(operand, depth) for operand in op.operands[-2:]] or [1]
        if op.name == "arith.muli":
            return math.prod(factors)
        return max(factors) if op.name == "arith.andi" else min(factors)

    def _symbol_interval(self, symbol: Value, depth: int) -> Interval:
        if symbol.block and (loop := symbol.block.parent):
            return self._carried_interval(symbol, loop, depth)
        op = symbol.producer
        if op is None or op.name not in _ARITHMETIC:
            return UNBOUNDED
        name, sums = self.extreme(symbol) or (op.name, [*map(self.affine, op.operands)])
        operands = [self.interval(sum, depth) for sum in sums]
        if op.name == "arith.cmpi" and len(sums) == 2:
            predicate = str(op.attributes.get("predicate"))
            is_exact = not predicate.startswith("u") or min(operands).least >= 0
            difference = self.interval(sums[0].plus(sums[1], -1), depth)
            return intervals.comparison(predicate, difference if is_exact else UNBOUNDED)
        if op.name in ("arith.extui", "arith.index_castui") and operands and operands[0].least >= 0:
            return operands[0]
        return intervals.result_interval(name, operands)

    def _carried_interval(self, symbol: Value, loop: Operation, depth: int) -> Interval:
        """The interval of a loop's counter, or of a carried value with a constant step."""
        first, step = self.recurrence(symbol)
        if not (first and step) or step.terms:
            return UNBOUNDED
        trips = self.trip_count(loop)
        numbers = self._ranges.get(loop) or (0, math.inf if trips is None else max(trips - 1, 0))
        changes = [step.offset and step.offset * number for number in numbers]
        least, most = self.interval(first, depth)
        least, most = least + min(changes), most + max(changes)
        if self.loop_of(symbol) and step.offset > 0:
            stop = self.interval(self.affine(loop.operands[1]), depth).most
            most = max(least, min(most, stop - 1))
        return Interval(least, most)

    def _tiles_in(self, block: Block) -> dict[str | None, list[int]]:
        """The sorted addresses in each space. A block that is being built may have grown."""
        seen, starts = self._tiles.get(block) or (0, {})
        for op in block.operations[seen:]:
            if (start := self.tile_address(op)) is not None and op.results and op.results[0].type:
                insort(starts.setdefault(op.results[0].type.space, []), start)
        self._tiles[block] = len(block.operations), starts
        return starts


class _Specialised(Scalars):
    """An analysis with some symbols fixed. It starts from the sums that the outer one has found."""

    def __init__(self, parent: Scalars, fixed: Mapping[Value, Affine]) -> None:
        super().__init__(parent.rules)
        self._outer: Scalars = parent._outer if isinstance(parent, _Specialised) else parent
        self._fixed, self._ranges = {**parent._fixed, **fixed}, parent._ranges
        self._sums.update(self._fixed)

    def _inputs(self, value: Value) -> Sequence[Value]:
        symbols = [symbol for symbol, _ in self._outer.affine(value).terms]
        return super()._inputs(value) if symbols == [value] else symbols

    def _sum(self, value: Value, inputs: Sequence[Affine]) -> Affine | None:
        outer = self._outer.affine(value)
        if outer.terms == ((value, 1),):
            return super()._sum(value, inputs)
        if not outer.terms:
            return outer
        sum = self.substituted(outer)
        is_number = not sum.terms and arith.integer_bits(value.type)
        return _number(sum.offset, value) if is_number else sum


def _number(raw: int, value: Value) -> Affine:
    bits = arith.integer_bits(value.type) or arith.INDEX_BITS
    return Affine(arith.wrapped(raw, bits) if _is_unsigned(value) else arith.signed(raw, bits))


def _is_unsigned(value: Value) -> bool:
    element = value.type.element if value.type else None
    return element == "i1" or str(element).startswith("u")


def _keeps_number(cast: Operation) -> bool:
    """A narrow integer changes if a cast extends it with another sign than it is read with here."""
    source = cast.operands[0]
    is_wide = (arith.integer_bits(source.type) or _SAFE_BITS) >= _SAFE_BITS
    return is_wide or _is_unsigned(source) != (cast.name in arith.SIGN_EXTENDING_CASTS)


def _linear(op: Operation, inputs: Sequence[Affine]) -> Affine | None:
    if (name := op.name) in arith.CASTS:
        return inputs[0] if _keeps_number(op) else None
    lhs, rhs = inputs
    if name in ("arith.addi", "arith.subi"):
        return lhs.plus(rhs, 1 if name == "arith.addi" else -1)
    if name == "arith.muli" and not (lhs.terms and rhs.terms):
        return Affine().plus(lhs, rhs.offset) if lhs.terms else Affine().plus(rhs, lhs.offset)
    if name == "arith.shli" and not rhs.terms and 0 <= rhs.offset < _SAFE_BITS:
        return Affine().plus(lhs, 1 << rhs.offset)
    return None
