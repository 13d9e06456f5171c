"""Tracks which bits of memory and of values are defined, in the manner of MemorySanitizer.

Each private memory has a shadow, in which a set bit marks an undefined one. Nothing is reported
until undefined bits reach a buffer of the caller's, a branch or an address.

No op needs rules of its own for this. An op on values is run again with other bits in place of the
undefined ones, and the bits of its results that change are undefined. A load or a store is run
again on the shadows, so that it moves them as it has moved the data.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.bus import Bus, Combine
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Touch
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.observers.shadows import Shadows, Stain
from ptoas_check.backend.interpreter.rows import Rows, as_scalar, column
from ptoas_check.backend.interpreter.steps import Execute, Step
from ptoas_check.backend.interpreter.undefined import (
    REGISTER,
    Cause,
    Undefined,
    Use,
    bits_of,
    gravest,
    partly_undefined,
)
from ptoas_check.backend.interpreter.values import diverting
from ptoas_check.validator.diagnostics.model import Label

#: What undefined bytes are tried as. In every type these give zero, a number of great magnitude
#: with either sign and, where there is one, NaN.
_TRIALS = (0x00, 0xFF, 0x7B, 0xFB)
#: The roles of the operands that a memory op moves. Its other operands say where, and which lanes.
_DATA_ROLES = ("value", "odd", "low", "high", "passthru")


class Definedness(Observer):
    def __init__(self) -> None:
        self._shadows = Shadows()
        #: The undefined bytes that the running op has read last.
        self._stain: Stain | None = None

    def begin(self, rows: Rows) -> None:
        self._shadows.reset()

    def read(self, touch: Touch) -> None:
        self._stain = self._shadows.read(touch, self.machine.bus.suspects)

    def write(self, touch: Touch) -> None:
        """An op that writes as many bytes as it has read is a copy, and copies their shadow too."""
        stain, self._stain = self._stain, None
        if touch.kind == "filler":
            self._shadows.spoil(touch)
        elif stain and stain.shadow.shape[1] == touch.bytes_per_row:
            self._store(touch, stain.shadow, stain.cause)
        else:
            self._shadows.define(touch)

    def around(self, step: Step, execute: Execute) -> Execute:
        if step.passes_values_on or not step.operands:
            return execute
        if not step.touches_memory:
            return diverting(
                Undefined, execute, partial(self._compute, step, execute), len(step.operands)
            )

        def accessing(*operands: Any) -> Any:
            self._stain = None
            if Undefined in map(type, operands):
                return self._access(step, execute, operands)
            outcome = execute(*operands)
            return self._loaded(step, operands, outcome) if self._stain else outcome

        return accessing

    def _compute(self, step: Step, execute: Execute, *operands: Any) -> Any:
        """Runs an op on values, of which some are undefined."""
        cause = gravest(value for value in operands if type(value) is Undefined)
        if any(result.type and result.type.kind == "ptr" for result in step.op.results):
            self._stop(step, cause, "an address")
        outcome = self._blaming(step, cause, "this op", partial(execute, *map(bits_of, operands)))
        results = _listed(step, outcome)
        shadows = [
            np.zeros_like(_lanes(bits_of(result))) if _is_bits(bits_of(result)) else None
            for result in results
        ]
        is_move = True
        for byte, trial in _trials(step, operands) if results else ():
            with suppress(Fault):
                for at, tried in enumerate(_listed(step, step.execute(*trial))):
                    if (shadow := shadows[at]) is not None:
                        lanes = _lanes(bits_of(tried))
                        changed = lanes ^ _lanes(bits_of(results[at]))
                        shadows[at] = shadow | changed
                        is_move = is_move and (
                            byte is None or not ((lanes ^ _filled(byte, lanes)) & changed).any()
                        )
        cause = _after(step, operands, cause, is_move)
        return _unlisted(
            step, [_with_shadow(*pair, cause) for pair in zip(results, shadows, strict=True)]
        )

    def _access(self, step: Step, execute: Execute, operands: Sequence[Any]) -> Any:
        """Runs a load or a store, of which some operands are undefined."""
        steering = [
            value
            for value, role in zip(operands, step.instruction.roles, strict=True)
            if type(value) is Undefined and role not in _DATA_ROLES
        ]
        run = partial(execute, *map(bits_of, operands))
        if not steering:
            outcome = run()
        else:
            # A gather may still drop the lanes of undefined indices, and a masked op their bytes.
            cause, mask = gravest(steering), _mask(step, operands)
            for value in steering:
                is_lost = not step.op.results and value.shadow.dtype != bool
                if np.ndim(value.bits) < 2 or (is_lost and _active(value.shadow, mask).any()):
                    self._stop(step, cause, "an address")
            outcome = self._blaming(step, cause, "an address", run)
        outcome = self._loaded(step, operands, outcome)
        for value in steering:
            outcome = self._steered(step, operands, outcome, value)
        return outcome

    def _loaded(self, step: Step, operands: Sequence[Any], outcome: Any) -> Any:
        """Replays a memory op on the shadows of its data, and gives its results their shadows."""
        roles = step.instruction.roles
        data = [value for value, role in zip(operands, roles, strict=True) if role in _DATA_ROLES]
        sources = [value for value in (*data, self._stain) if isinstance(value, Undefined | Stain)]
        if not sources or not (data or step.op.results):
            return outcome
        cause = max((source.cause for source in sources), key=lambda cause: cause.use)
        shadows = [
            _shadow_of(value) if role in _DATA_ROLES else bits_of(value)
            for value, role in zip(operands, roles, strict=True)
        ]
        replayed = self._replay(step, shadows, partial(self._store, cause=cause))
        pairs = zip(_listed(step, outcome), _listed(step, replayed), strict=True)
        return _unlisted(
            step,
            [
                _with_shadow(result, _lanes(shadow) if _is_bits(shadow) else None, cause)
                for result, shadow in pairs
            ],
        )

    def _steered(
        self, step: Step, operands: Sequence[Any], outcome: Any, steering: Undefined
    ) -> Any:
        """What undefined lanes of a mask or of indices load or store is undefined as a whole."""
        is_mask = steering.shadow.dtype == bool
        cause = steering.cause.used(
            Use.DECISIVE, _label(step, "a choice" if is_mask else "an address")
        )
        lanes = steering.shadow if is_mask else _active(steering.shadow, _mask(step, operands))
        results = _listed(step, outcome)
        if results and np.ndim(bits := bits_of(results[0])) == 2:
            spread = _resized(lanes, bits.shape[1]) * _filled(0xFF, bits)
            return _unlisted(step, [_with_shadow(results[0], spread, cause), *results[1:]])
        if is_mask:
            ones = [
                _filled(0xFF, bits_of(value)) | bits_of(value)
                if role in _DATA_ROLES
                else bits_of(value)
                for value, role in zip(operands, step.instruction.roles, strict=True)
            ]
            ones[step.instruction.roles.index("mask")] = lanes
            self._replay(step, ones, partial(self._store, cause=cause))
        return outcome

    def _replay(
        self, step: Step, operands: Sequence[Any], store: Callable[[Touch, Array], None]
    ) -> Any:
        bus, self.machine.bus = self.machine.bus, _ShadowBus(self._stain, store)
        try:
            return step.execute(*operands)
        finally:
            self.machine.bus = bus

    def _store(self, touch: Touch, shadow: Array, cause: Cause) -> None:
        if self._shadows.keeps(touch.memory):
            self._shadows.write(touch, shadow, cause)
        elif cause.use > Use.MOVED and touch.of_active_runs(shadow).any():
            fault = cause.reported(
                Label(touch.op.span, f"the result reaches {touch.memory.name} here")
            )
            if cause.use == Use.DECISIVE:
                self.machine.stop(fault)
            elif self.machine.options.checks:
                self.machine.warn(fault)

    def _stop(self, step: Step, cause: Cause, use: str) -> None:
        self.machine.stop(cause.reported(_label(step, use)))

    def _blaming(self, step: Step, cause: Cause, use: str, run: Callable[[], Any]) -> Any:
        """A fault of an op whose operands are undefined is reported as what has caused it."""
        try:
            return run()
        except Fault:
            self._stop(step, cause, use)
            raise


class _ShadowBus(Bus):
    """Takes the place of the bus while an op is replayed on shadows."""

    def __init__(self, stain: Stain | None, store: Callable[[Touch, Array], None]) -> None:
        super().__init__([])
        self._stain, self._store = stain, store

    def read(self, touch: Touch) -> Array:
        return self._stain.shadow if self._stain else np.zeros((1, touch.bytes_per_row), np.uint8)

    def write(self, touch: Touch, data: Array | int) -> None:
        if not isinstance(data, int):
            self._store(touch, data)

    def update(self, touch: Touch, data: Array, combine: Combine) -> Array:
        self._store(touch, data)
        return np.zeros_like(data)


def _trials(step: Step, operands: Sequence[Any]) -> Iterator[tuple[int | None, list[Any]]]:
    """Other values that the operands might have, with the byte if all undefined bytes are one."""
    undefined = {id(value): value for value in operands if type(value) is Undefined}.values()

    def trial(bits_for: Callable[[Undefined], Any]) -> list[Any]:
        return [
            _replaced(value, bits_for(value)) if type(value) is Undefined else value
            for value in operands
        ]

    for byte in _TRIALS:
        yield byte, trial(lambda value, byte=byte: _filled(byte, value.shadow))  # type: ignore[misc]
    for chosen in undefined if len(undefined) > 1 else ():  # so that `x - y` is not always zero
        yield (
            None,
            trial(lambda value, chosen=chosen: _filled(0x7B * (value is chosen), value.shadow)),
        )  # type: ignore[misc]
    if len(operands) > 1 and "cmp" in step.mnemonic:  # so that `x == y` can hold
        lhs, rhs = (_lanes(bits_of(value)) for value in operands[:2])
        yield (
            None,
            trial(
                lambda value: (
                    (rhs if value is operands[0] else lhs).astype(value.shadow.dtype)
                    if value.shadow.dtype != bool
                    else False
                )
            ),
        )


def _after(step: Step, operands: Sequence[Any], cause: Cause, is_move: bool) -> Cause:
    """The cause of an op's undefined results, with the use that the op makes of them."""
    if step.effects and step.effects.lanes == "reduction":
        return cause.used(Use.DECISIVE, _label(step, "a reduction"))
    pairs = zip(operands, step.instruction.roles, strict=True)
    if any(type(value) is Undefined and role in ("mask", "condition") for value, role in pairs):
        return cause.used(Use.DECISIVE, _label(step, "a choice"))
    if is_move:
        return cause
    if cause.home == REGISTER:
        return cause.used(Use.DECISIVE, _label(step, "an accumulator"))
    return cause.used(Use.COMPUTED, _label(step, "a computation"))


def _label(step: Step, use: str) -> Label:
    return Label(step.op.span, f"the undefined bits go into {use} here")


def _listed(step: Step, outcome: Any) -> list[Any]:
    return [outcome] if len(step.op.results) == 1 else list(outcome) if step.op.results else []


def _unlisted(step: Step, results: list[Any]) -> Any:
    return results[0] if len(step.op.results) == 1 else results


def _is_bits(value: Any) -> bool:
    return isinstance(value, int | np.ndarray)


def _lanes(bits: Any) -> Array:
    """A vector or a mask as it is, and a scalar as one lane."""
    lanes: Array = bits if np.ndim(bits) == 2 else column(bits)
    return lanes


def _filled(byte: int, like: Array) -> Any:
    """A lane of the type of `like` in which every byte is `byte`."""
    if like.dtype == bool:
        return np.bool_(byte & 1)
    return like.dtype.type(int.from_bytes(bytes([byte]) * like.itemsize, "little"))


def _replaced(value: Undefined, bits: Any) -> Any:
    """The value with `bits` in place of its undefined bits."""
    lanes = _lanes(value.bits) & ~value.shadow | bits & value.shadow
    return lanes if np.ndim(value.bits) == 2 else as_scalar(lanes)


def _shadow_of(value: Any) -> Any:
    """The shadow in the form of the value itself, so that a handler can move it."""
    bits = bits_of(value)
    shadow = value.shadow if type(value) is Undefined else np.zeros_like(_lanes(bits))
    return shadow if np.ndim(bits) == 2 else as_scalar(shadow)


def _with_shadow(result: Any, shadow: Array | None, cause: Cause) -> Any:
    if shadow is None:
        return result
    if type(result) is Undefined:
        return Undefined(
            result.bits, result.shadow | shadow, gravest([result, result._replace(cause=cause)])
        )
    return partly_undefined(result, shadow, cause)


def _mask(step: Step, operands: Sequence[Any]) -> Array | None:
    roles = step.instruction.roles
    mask: Array | None = bits_of(operands[roles.index("mask")]) if "mask" in roles else None
    return mask


def _resized(flags: Array, lanes: int) -> Array:
    """Flags for each lane, from those of wider or narrower lanes over the same bytes."""
    count = flags.shape[1]
    return flags[:, :: count // lanes] if count >= lanes else flags.repeat(lanes // count, axis=1)


def _active(shadow: Array, mask: Array | None) -> Array:
    """The lanes that are undefined and not masked off."""
    lanes: Array = shadow != 0
    return lanes if mask is None else lanes & _resized(mask, lanes.shape[1])
