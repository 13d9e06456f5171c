"""The shadow of UB or of other private memory: which bits are undefined, and why."""

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Memory, Scratch, Touch
from ptoas_check.backend.interpreter.observers.touched import byte_name
from ptoas_check.backend.interpreter.rows import first_true
from ptoas_check.backend.interpreter.undefined import UNWRITTEN, Cause, Influence, Undefined
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir import Operation

#: An origin's number has to fit in a byte.
_MOST_ORIGINS = 256
_STORED_BACK = "the result is stored back here, so an accumulator starts undefined"

#: Why a byte is undefined: the cause of a stored value, a copy that overran, or no write at all.
_Origin = Cause | Operation | None


class Shadow:
    def __init__(self, memory: Scratch) -> None:
        self._bits = memory.alike(0xFF)
        #: For each undefined byte, the index of its origin in `_origins`.
        self._origin_of = memory.alike(0)
        self._origins: list[_Origin] = [None]
        self._indices: dict[object, int] = {}
        #: 1 at each address that is defined in all copies, which spares a look at `_bits`.
        self._settled = bytearray(memory.data.shape[1])

    def read(self, touch: Touch) -> Undefined | None:
        """The shadow and the cause of the bytes that are read, if any are undefined."""
        overrun = _overrun(touch)
        if self._settled.find(0, *touch.hull) < 0 or not (bits := touch.take(self._bits)).any():
            return overrun
        return Undefined(None, bits | overrun.shadow if overrun else bits, self._cause(touch, bits))

    def define(self, touch: Touch) -> None:
        """Records a write of defined data. An atomic one leaves undefined bytes undefined."""
        if touch.kind == "atomic":
            if old := self.read(touch):
                label = Label(touch.op.span, _STORED_BACK)
                self.store(touch, old.shadow, old.cause.used(Influence.DECISIVE, label))
        elif self._settled.find(0, *touch.hull) >= 0:
            touch.put(self._bits, 0)
            if touch.rows.is_batch and isinstance(touch.starts, int):
                self._settled[slice(*touch.hull)] = b"\1" * touch.length

    def spoil(self, touch: Touch) -> None:
        """Records the filler that a short copy writes past its data."""
        self._stain(touch, 0xFF, touch.op, touch.op)

    def store(self, touch: Touch, bits: Array, cause: Cause) -> None:
        """Records a write of data in which `bits` are undefined."""
        if cause.use == Influence.COMPUTED and cause.home == (touch.memory, touch.hull[0]):
            cause = cause.used(Influence.DECISIVE, Label(touch.op.span, _STORED_BACK))
        key = cause.fault.op, cause.fault.code, cause.use, cause.label
        self._stain(touch, bits, key, cause._replace(home=None))

    def _stain(self, touch: Touch, bits: Array | int, key: object, origin: _Origin) -> None:
        """Once there are too many origins, bytes count as if nothing had written them."""
        if key not in self._indices and len(self._origins) < _MOST_ORIGINS:
            self._indices[key] = len(self._origins)
            self._origins.append(origin)
        touch.put(self._bits, bits)
        touch.put(self._origin_of, self._indices.get(key, 0))
        start, end = touch.hull
        self._settled[start:end] = bytes(end - start)

    def _cause(self, touch: Touch, bits: Array) -> Cause:
        """One undefined byte stands for all: the first of a load, or else the gravest."""
        indices, grades = touch.take(self._origin_of), bits != 0
        if touch.kind != "load":
            uses = [origin.use if isinstance(origin, Cause) else 0 for origin in self._origins]
            grades = grades * np.array(uses, np.uint8).take(indices) + grades
        row, position = first_true(grades)
        if isinstance(origin := self._origins[indices[row, position]], Cause):
            return origin
        addresses = touch.addresses()
        place = byte_name(touch, addresses[row % len(addresses), position], says_outside=True)
        if origin is None:
            fault = Fault(UNWRITTEN, f"this reads {place}, which nothing has written", touch.op)
        else:
            reason = f"this reads {place}, where a short copy has left arbitrary data"
            help = "mask those lanes off, or give the copy a value to pad with"
            copy = Label(origin.span, "this copy overwrites the rest of its last 32-byte block")
            fault = Fault(UNWRITTEN, reason, touch.op, help, [copy])
        return Cause(fault, home=(touch.memory, touch.hull[0]) if position == 0 else None)


def _overrun(touch: Touch) -> Undefined | None:
    """The bytes that a load takes from outside its buffer, where any other buffer may be placed."""
    if not (extent := touch.extent) or touch.kind == "copy" or extent.holds(*touch.hull):
        return None
    addresses = touch.addresses()
    offsets = addresses - extent.start
    is_outside = touch.of_active_runs((offsets < 0) | (offsets >= extent.room))
    place = byte_name(touch, addresses[is_outside][0], says_outside=True)
    help = "mask those lanes off, or make the buffer large enough for the whole load"
    fault = Fault(UNWRITTEN, f"this reads {place}, which may hold anything", touch.op, help)
    return Undefined(None, is_outside * np.uint8(0xFF), Cause(fault))


def shadow_for(memory: Memory) -> Shadow | None:
    """The caller's buffers have no shadow, since they are defined throughout."""
    if not isinstance(memory, Scratch):
        return None
    shadow: Shadow = memory.shadow or Shadow(memory)
    memory.shadow = shadow
    return shadow
