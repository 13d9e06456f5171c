"""Tracks which bits of memory and of values are defined, in the manner of MemorySanitizer.

Nothing is reported until undefined bits reach a buffer of the caller's, a branch or an address.

No op needs rules of its own for this. An op on values is run again with other bits in place of the
undefined ones, and the bits of its results that change are undefined. A load or a store is run
again on the shadows, so that it moves them as it has moved the data.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import permutations
from operator import or_, xor
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.arithmetic import as_vector
from ptoas_check.backend.interpreter.bus import Bus, Combine
from ptoas_check.backend.interpreter.codecs import Array, any_of
from ptoas_check.backend.interpreter.memory import Touch
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.observers.shadows import shadow_for
from ptoas_check.backend.interpreter.rows import as_scalar
from ptoas_check.backend.interpreter.steps import Execute, Step
from ptoas_check.backend.interpreter.undefined import (
    REGISTER,
    Cause,
    Influence,
    Undefined,
    bits_of,
    gravest,
    partly_undefined,
    shadow_of,
)
from ptoas_check.backend.interpreter.values import diverting
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir import Value

#: What undefined bytes are tried as. In every type these give zero, a number of great magnitude
#: with either sign and, where there is one, NaN.
_TRIALS = (0x00, 0xFF, 0x7B, 0x84, 0xFB)
#: These cancel under exclusive or, and so do the results of an op that treats each bit alone.
_CANCELLING = _TRIALS[:4]
_SCALAR_LANE = np.dtype(np.uint64)
#: The roles of the operands that a memory op moves. Its other operands say where, and which lanes.
_STORED = ("value", "odd", "low", "high")
_MOVED = (*_STORED, "passthru")


class Definedness(Observer):
    def __init__(self) -> None:
        #: The bytes that the running op has read last, if some of them are undefined.
        self._loaded: Undefined | None = None
        #: The bytes of the coming read that another pipe may still be writing.
        self._racing: Undefined | None = None
        #: The special registers as the running op found them, since a store may change them.
        self._registers: dict[str, Array | int] = {}

    def suspect(self, is_racing: Array, race: Fault) -> None:
        """Makes bytes of the coming read undefined. `race` is raised if they reach a result."""
        self._racing = Undefined(None, is_racing * np.uint8(0xFF), Cause(race, Influence.DECISIVE))

    def read(self, touch: Touch) -> None:
        shadow = shadow_for(touch.memory)
        self._loaded = shadow.read(touch) if shadow else None
        if racing := self._racing:
            self._loaded = partly_undefined(self._loaded, racing.shadow, racing.cause)
            self._racing = None

    def write(self, touch: Touch, data: object) -> None:
        """An op that writes as many bytes as it has read is a copy, and copies their shadow too."""
        shadow, loaded = shadow_for(touch.memory), self._loaded
        if shadow and touch.kind == "filler":
            shadow.spoil(touch)
        elif loaded and loaded.shadow.shape[1] == touch.bytes_per_row:
            self._store(loaded.cause, touch, loaded.shadow)
        elif shadow:
            shadow.define(touch)

    def around(self, step: Step, execute: Execute) -> Execute:
        if step.passes_values_on or not step.operands:
            return execute
        if not step.touches_memory:
            special = partial(_compute, step, execute)
            return diverting(Undefined, execute, special, len(step.operands))

        def accessing(*operands: Any) -> Any:
            if Undefined in map(type, operands):
                return self._access(step, execute, operands)
            outcome = execute(*operands)
            return self._move(step, operands, outcome) if self._loaded else outcome

        return accessing

    def _access(self, step: Step, execute: Execute, operands: Sequence[Any]) -> Any:
        """Runs a load or a store that has undefined operands."""
        pairs = list(zip(step.roles, operands, strict=True))
        steering = {role: x for role, x in pairs if type(x) is Undefined and role not in _MOVED}
        self._registers = self.machine.registers.copy()
        if not steering:
            return self._move(step, operands, execute(*map(bits_of, operands)))
        cause = gravest(value.cause for value in steering.values())
        # The lanes that a gather loads by undefined indices may still be dropped.
        mask = dict(pairs).get("mask", False)
        doubtful = shadow_of(mask)
        for index in (value for role, value in steering.items() if role != "mask"):
            lanes = _under_mask(index.shadow, bits_of(mask))
            if lanes is None or (any_of(lanes) and not step.op.results):
                step.blame(cause, "an address")
                return self._move(step, operands, execute(*map(bits_of, operands)))
            doubtful = doubtful | lanes
        outcome = self._move(step, operands, _blaming(step, cause, execute, operands))
        # Whatever the doubtful lanes load or store is undefined as a whole.
        use = step.use("a choice" if "mask" in steering else "an address")
        cause = cause.used(Influence.DECISIVE, use)
        replaced = {"mask": doubtful}
        for role, value in pairs:
            if role in _MOVED:
                byte = 0xFF if role in _STORED else 0
                replaced[role] = shadow_of(bits_of(value)) | _filled(byte, value)
        shadows = [replaced.get(role, bits_of(value)) for role, value in pairs]
        return self._replay(step, shadows, np.full((1, 1), 0xFF, np.uint8), outcome, cause)

    def _move(self, step: Step, operands: Sequence[Any], outcome: Any) -> Any:
        """Moves the shadows of the data that a load or a store has just moved."""
        pairs = list(zip(step.roles, operands, strict=True))
        data = [x for role, x in pairs if role in _MOVED and type(x) is Undefined]
        read, self._loaded = self._loaded, None
        data += [read] if read and step.op.results else []
        if not data:
            return outcome
        shadows = [shadow_of(x) if role in _MOVED else bits_of(x) for role, x in pairs]
        loaded = read.shadow if read else np.zeros((1, 1), np.uint8)
        return self._replay(step, shadows, loaded, outcome, gravest(x.cause for x in data))

    def _replay(
        self, step: Step, shadows: Sequence[Any], loaded: Array, outcome: Any, cause: Cause
    ) -> Any:
        """Runs a memory op on shadows, and marks the results that it gave on the data."""
        machine = self.machine
        real = machine.bus, machine.registers
        machine.bus = _ShadowBus(loaded, partial(self._store, cause))
        machine.registers = self._registers.copy()
        replayed = step.listed(step.execute(*shadows))
        machine.bus, machine.registers = real
        pairs = zip(step.listed(outcome), replayed, strict=True)
        return step.unlisted([partly_undefined(*pair, cause) for pair in pairs])

    def _store(self, cause: Cause, touch: Touch, bits: Array) -> None:
        """Undefined bits that reach a buffer of the caller's are a result."""
        if shadow := shadow_for(touch.memory):
            shadow.store(touch, bits, cause)
        elif touch.of_active_runs(bits).any():
            arrival = Label(touch.op.span, f"the result reaches {touch.memory.name} here")
            if bits.all(axis=1).any():  # with no data beside them, the bytes are no padding
                cause = cause.used(Influence.COMPUTED, arrival)
            self.machine.blame(cause, arrival)


class _ShadowBus(Bus):
    """Takes the place of the bus while an op is replayed on shadows."""

    def __init__(self, loaded: Array, store: Callable[[Touch, Array], None]) -> None:
        super().__init__()
        self._loaded, self._store = loaded, store

    def read(self, touch: Touch) -> Array:
        return touch.of_active_runs(self._loaded | np.zeros(touch.bytes_per_row, np.uint8))

    def write(self, touch: Touch, data: Any) -> None:
        self._store(touch, data)

    def update(self, touch: Touch, data: Array, combine: Combine) -> Array:
        self._store(touch, data)
        return np.zeros_like(data)


def _compute(step: Step, execute: Execute, *operands: Any) -> Any:
    """Runs an op on values, of which some are undefined."""
    cause = gravest(value.cause for value in operands if type(value) is Undefined)
    if not step.gives_bits:
        step.blame(cause, "an address")
        return execute(*map(bits_of, operands))
    results = step.listed(_blaming(step, cause, execute, operands))
    tried = []
    for byte, trial in _trials(step, operands) if results else ():
        with suppress(Fault):
            tried.append((byte, step.listed(step.execute(*trial))))
    for at, result in enumerate(results):
        variants = [(byte, bits_of(outcome[at])) for byte, outcome in tried]
        actual = bits_of(result)
        shadow = reduce(or_, (bits ^ actual for _, bits in variants), shadow_of(actual))
        # An op that only moves bits leaves each trial's byte in all the bits that it changes.
        is_move = all(
            byte is None or not np.count_nonzero((bits ^ _filled(byte, bits)) & shadow)
            for byte, bits in variants
        )
        if not is_move:
            # Where the op mixes bits, it may also change some that no trial has.
            outcomes = dict(variants)
            is_mixed = reduce(xor, (outcomes.get(byte, shadow) for byte in _CANCELLING)) != 0
            shadow = shadow | _spread(step, step.op.results[at], shadow, operands) * is_mixed
        results[at] = partly_undefined(result, shadow, _after(step, operands, cause, is_move))
    return step.unlisted(results)


def _spread(step: Step, result: Value, shadow: Any, operands: Sequence[Any]) -> Any:
    """The bits that arithmetic may change: a whole float, or an integer from some bit upwards."""
    if "mask" in str(result.kind) or (element := step.element_of(result)).is_packed:
        return shadow
    whole = (1 << element.bits) - 1
    if element.is_float:
        return shadow | whole
    for value, operand in zip(step.operands, operands, strict=True):
        if value.type == result.type:
            shadow = shadow | shadow_of(operand)
    return (shadow | -shadow) & whole


def _blaming(step: Step, cause: Cause, execute: Execute, operands: Sequence[Any]) -> Any:
    """Runs an op, and reports its undefined operands as the cause of any fault."""
    try:
        return execute(*map(bits_of, operands))
    except Fault:
        step.blame(cause, "an address" if step.touches_memory else "this op")
        raise


def _trials(step: Step, operands: Sequence[Any]) -> Iterator[tuple[int | None, list[Any]]]:
    """Other values that the operands might have, with the byte if all undefined bytes are one."""
    undefined = {id(value): value for value in operands if type(value) is Undefined}
    zeroed = {key: value.bits ^ (value.bits & value.shadow) for key, value in undefined.items()}

    def trial(fills: dict[int, Any]) -> list[Any]:
        """Undefined bits without a fill are zero."""
        filled = {key: zeroed[key] | (undefined[key].shadow & fill) for key, fill in fills.items()}
        tried = zeroed | filled
        return [tried.get(id(value), value) for value in operands]

    for byte in _TRIALS:
        yield byte, trial({key: _filled(byte, value) for key, value in undefined.items()})
    for key, value in undefined.items() if len(undefined) > 1 else ():
        yield None, trial({key: _filled(0x7B, value)})  # so that `x - y` is not always zero
    if "cmp" in step.mnemonic:
        yield from ((None, near) for near in _near_other_side(step, operands))


def _near_other_side(step: Step, operands: Sequence[Any]) -> Iterator[list[Any]]:
    """Operands of a comparison in which an undefined side equals the other, or just passes it."""
    element, is_scalar = step.input_element(), step.type.kind == "scalar"
    for value, other in permutations(operands[:2]):
        if type(value) is Undefined:
            sides = value.bits, value.shadow, bits_of(other)
            bits, shadow, limit = (as_vector(side, element) for side in sides)
            for near in (limit - 1, limit, limit + 1):
                lanes = bits & ~shadow | near & shadow
                tried = as_scalar(lanes) if is_scalar else lanes
                yield [tried if operand is value else bits_of(operand) for operand in operands]


def _after(step: Step, operands: Sequence[Any], cause: Cause, is_move: bool) -> Cause:
    """The cause of an op's undefined results, with the use that the op makes of them."""
    if step.effects and step.effects.lanes == "reduction":
        return cause.used(Influence.DECISIVE, step.use("a reduction"))
    pairs = zip(step.roles, operands, strict=True)
    if any(role in ("mask", "condition") and type(value) is Undefined for role, value in pairs):
        return cause.used(Influence.DECISIVE, step.use("a choice"))
    if is_move:
        return cause
    if cause.home == REGISTER:
        return cause.used(Influence.DECISIVE, step.use("an accumulator"))
    return cause.used(Influence.COMPUTED, step.use("a computation"))


def _filled(byte: int, like: Any) -> Any:
    """A lane of a vector or a mask, or a scalar, in which every byte is `byte`."""
    lane = getattr(bits_of(like), "dtype", _SCALAR_LANE)
    return bool(byte) if lane.kind == "b" else int.from_bytes([byte] * lane.itemsize, "little")


def _under_mask(shadow: Any, mask: Any) -> Array | None:
    """A mask like `mask`, of its active lanes that are undefined. `None` for a scalar."""
    if np.ndim(shadow) < 2 or np.ndim(mask) < 2:
        return None
    lanes: Array = (shadow != 0).repeat(mask.shape[1] // shadow.shape[1], axis=1) & mask
    return lanes
