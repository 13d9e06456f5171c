"""The ops that sort records in UB. A record has 8 bytes: a score, and then a 32-bit index."""

from __future__ import annotations

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import reader
from ptoas_check.backend.interpreter.codecs import Array, storage
from ptoas_check.backend.interpreter.lanes import active_before, interleaved, joined, permuted
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.encodings import integer

OPS = OpTable("pto.")

_GROUP, _RECORD_BYTES = 32, 8


def _descending(step: Step, records: Array) -> Array:
    """The order of the records of each row, highest score first. Equal scores keep their order."""
    element = step.input_element(1)
    return np.argsort(-reader(element)(records.astype(storage(element.bits))), kind="stable")


@OPS.of("vbitsort")
def _sort_groups(step: Step) -> Execute:
    access = step.access()

    def run(destination: Pointer, source: Pointer, indices: Pointer, repeats: int) -> None:
        scores = access.read(source, repeats * _GROUP * source.element.bytes)
        words = scores.view(storage(source.element.bits)).astype(np.uint32)
        records = interleaved(words, access.read(indices, repeats * _GROUP * 4).view(np.uint32))
        groups = records.view(np.uint64).reshape(-1, _GROUP)
        access.write(
            destination, permuted(groups, _descending(step, groups)).reshape(len(records), -1)
        )

    return step.uniform(run)


@OPS.of("vmrgsort4")
def _merge_lists(step: Step) -> Execute:
    """`config` has the repeats, a bit for each list in use, and one to stop when a list ends."""
    access = step.access()

    def run(destination: Pointer, *operands: Pointer, counts: int, config: int) -> None:
        lengths = [counts >> 16 * at & 0xFFFF if config >> 8 + at & 1 else 0 for at in range(4)]
        ends = np.cumsum([length for length in lengths if length]) - 1
        for repeat in range(config & 0xFF):
            offset = repeat * sum(lengths) * _RECORD_BYTES
            lists = [
                access.read(source.plus_bytes(offset), length * _RECORD_BYTES).view(np.uint64)
                for source, length in zip(operands, lengths, strict=True)
            ]
            records = joined(*lists)
            order = _descending(step, records)
            is_last = np.isin(order, ends) & bool(config >> 12 & 1)
            start = destination.plus_bytes(offset).to(integer(64))
            access.store(start, permuted(records, order), active_before(is_last) == 0)

    return step.uniform(lambda *given: run(*given[:5], counts=given[5], config=given[6]))
