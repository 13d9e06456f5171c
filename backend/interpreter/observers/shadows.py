"""The shadows of UB and of other private memory: which bits are undefined, and why."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Memory, Scratch, Touch
from ptoas_check.backend.interpreter.observer import Suspect
from ptoas_check.backend.interpreter.rows import first_true
from ptoas_check.backend.interpreter.undefined import UNWRITTEN, Cause, Influence, Undefined
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir.core import Operation

#: Each undefined byte has the number of its origin, where 0 means that nothing has written it.
_MOST_ORIGINS = 255


class _Shadow(NamedTuple):
    bits: Scratch
    origins: Scratch
    #: 1 at each address that is known to be defined in all copies, which spares a look at `bits`.
    settled: bytearray

    def is_settled(self, touch: Touch) -> bool:
        return self.settled.find(0, *touch.hull) < 0

    def mark(self, touch: Touch, is_settled: bool) -> None:
        start, end = touch.hull
        self.settled[start:end] = bytes([is_settled]) * (end - start)


def _shadow(memory: Memory) -> _Shadow | None:
    if not isinstance(memory, Scratch):
        return None
    if memory.shadow is None:
        settled = bytearray(memory.data.shape[1])
        memory.shadow = _Shadow(memory.alike(0xFF), memory.alike(0), settled)
    shadow: _Shadow = memory.shadow
    return shadow


class Shadows:
    def __init__(self) -> None:
        #: For each origin from 1, the cause of the value that was stored or the copy that overran.
        self._origins: list[Cause | Operation] = []
        self._numbers: dict[object, int] = {}

    def read(self, touch: Touch, suspects: Sequence[Suspect]) -> Undefined | None:
        """The shadow and the cause of the bytes that are read, if any are undefined."""
        stain, shadow = None, _shadow(touch.memory)
        if shadow and not shadow.is_settled(touch) and (bits := touch.take(shadow.bits)).any():
            stain = Undefined(None, bits, self._cause(touch, bits, shadow))
        for suspect in suspects:
            bits = suspect.bytes * np.uint8(0xFF)
            stain = Undefined(
                None,
                bits | stain.shadow if stain else bits,
                Cause(suspect.fault, Influence.DECISIVE),
            )
        return stain

    def define(self, touch: Touch) -> None:
        if not (shadow := _shadow(touch.memory)) or shadow.is_settled(touch):
            return
        if touch.kind != "atomic":
            touch.put(shadow.bits, 0)
            if touch.rows.is_batch and isinstance(touch.starts, int):
                shadow.mark(touch, is_settled=True)
        elif stain := self.read(touch, ()):
            self.write(touch, stain.shadow, _as_accumulator(stain.cause, touch))

    def spoil(self, touch: Touch) -> None:
        self._stain(touch, 0xFF, self._number(touch.op, touch.op))

    def write(self, touch: Touch, bits: Array, cause: Cause) -> None:
        if cause.use == Influence.COMPUTED and cause.home == (touch.memory, touch.hull[0]):
            cause = _as_accumulator(cause, touch)
        key = cause.fault.op, cause.fault.code, cause.use, cause.label
        self._stain(touch, bits, self._number(key, cause._replace(home=None)))

    def _stain(self, touch: Touch, bits: Array | int, origin: int) -> None:
        if shadow := _shadow(touch.memory):
            touch.put(shadow.bits, bits)
            touch.put(shadow.origins, origin)
            shadow.mark(touch, is_settled=False)

    def _number(self, key: object, origin: Cause | Operation) -> int:
        """Once the numbers run out, bytes count as if nothing had written them."""
        if key not in self._numbers and len(self._origins) < _MOST_ORIGINS:
            self._origins.append(origin)
            self._numbers[key] = len(self._origins)
        return self._numbers.get(key, 0)

    def _cause(self, touch: Touch, bits: Array, shadow: _Shadow) -> Cause:
        """One undefined byte stands for all: the first of a load, or else the gravest."""
        numbers, grades = touch.take(shadow.origins), bits != 0
        if touch.kind != "load":
            uses = [origin.use if isinstance(origin, Cause) else 0 for origin in self._origins]
            grades = grades * np.array([0, *uses], np.uint8).take(numbers) + grades
        row, position = first_true(grades)
        number = numbers[row, position]
        origin = self._origins[number - 1] if number else None
        if isinstance(origin, Cause):
            return origin
        name, address = touch.memory.name, touch.address_of(row, position)
        if (extent := touch.extent) and 0 <= address - extent.start < extent.size:
            name, address = f"`{extent.name}`", address - extent.start
        place = f"byte {address} of {name}"
        if extent and name == touch.memory.name:
            place = f"{place}, outside `{extent.name}`"
        home = (touch.memory, touch.hull[0]) if position == 0 else None
        if origin is None:
            fault = Fault(UNWRITTEN, f"this reads {place}, which nothing has written", touch.op)
        else:
            reason = f"this reads {place}, where a short copy has left arbitrary data"
            help = "mask those lanes off, or give the copy a value to pad with"
            copy = Label(origin.span, "this copy overwrites the rest of its last 32-byte block")
            fault = Fault(UNWRITTEN, reason, touch.op, help, [copy])
        return Cause(fault, home=home)


def _as_accumulator(cause: Cause, touch: Touch) -> Cause:
    label = Label(
        touch.op.span, "the result is stored back here, so an accumulator starts undefined"
    )
    return cause.used(Influence.DECISIVE, label)
