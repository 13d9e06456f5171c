"""Taint tracking for the lanes that a vector load has read in a race.

The tail of a buffer is commonly loaded with bytes of its neighbour, which another pipe may be
writing. That is a race only if such a lane is then stored or reduced.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array, any_of
from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir.core import Operation, Value

#: VPTO ops are looked up under the names of their VMI counterparts.
_SELECT, _BITCAST = f"{VMI_PREFIX}vsel", f"{VMI_PREFIX}vbitcast"


class _Tainted(NamedTuple):
    lanes: Array
    race: Fault


class Taint:
    def __init__(self, rules: Rules, warn: Callable[[Fault], None]) -> None:
        self._rules, self._warn = rules, warn
        #: By the identity of each live vector, so that taint passes through loops and calls.
        self.vectors: dict[int, _Tainted] = {}

    def mark(self, vector: Array, lanes: Array, race: Fault) -> None:
        if any_of(lanes):
            self.vectors[id(vector)] = _Tainted(lanes, race)
            weakref.finalize(vector, self.vectors.pop, id(vector), None)

    def propagate(self, op: Operation, frame: Mapping[Value, Any]) -> None:
        """After `op` has run. An op that moves lanes to other places drops their taint."""
        operands = [frame[value] for value in op.operands]
        if self.vectors.keys().isdisjoint(map(id, operands)):
            return
        unified = self._rules.synonyms.get(op.name, (op.name,))[0]
        name, memory = VMI_PREFIX + unified.rpartition(".")[2], self._rules.memory
        if name in memory["reductions"] or self._stores_active_lanes(op):
            if tainted := self._active(operands):
                race = tainted.race
                related = [*race.related, Label(op.span, "those lanes are used here")]
                self._warn(Fault(race.code, race.reason, race.op, race.help, related))
        elif name in (*memory["lanewise"], _SELECT, _BITCAST):
            tainted = self._active(operands, selects=name == _SELECT)
            for result in map(frame.__getitem__, op.results):
                if tainted and len(result) == len(tainted.lanes):
                    self.mark(result, *tainted)

    def _active(self, operands: list[Any], selects: bool = False) -> _Tainted | None:
        """The tainted lanes of the operands that the op's mask lets through."""
        arrays = [each for each in operands if isinstance(each, np.ndarray)]
        mask = next((each for each in arrays if each.dtype == bool), None)
        found = None
        for position, vector in enumerate(each for each in arrays if each is not mask):
            if (tainted := self.vectors.get(id(vector))) is None:
                continue
            lanes = tainted.lanes
            if mask is not None:
                active = mask[:: len(mask) // len(lanes)]  # a physical mask has a bit for each byte
                lanes = lanes & (~active if selects and position else active)
            if found and len(found.lanes) == len(lanes):
                found = found._replace(lanes=found.lanes | lanes)
            elif any_of(lanes):
                found = _Tainted(lanes, tainted.race)
        return found

    def _stores_active_lanes(self, op: Operation) -> bool:
        """The `1PT` mode stores the first lane whatever its mask."""
        entries = self._rules.memory["accesses"].get(op.name, ())
        writes = any(entry["effect"] == "write" for entry in entries)
        return writes and not str(op.attributes.get("dist")).startswith("1PT")
