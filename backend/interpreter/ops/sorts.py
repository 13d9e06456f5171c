"""The ops that sort records in UB. A record has 8 bytes: a score, and then a 32-bit index."""

from typing import Any

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import reader
from ptoas_check.backend.interpreter.codecs import Array, storage
from ptoas_check.backend.interpreter.lanes import interleaved, joined, permuted
from ptoas_check.backend.interpreter.masks import active_before
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.steps import OpTable, Step
from ptoas_check.backend.target.encodings import integer

OPS = OpTable("pto.")

_GROUP, _RECORD_BYTES = 32, 8


def _descending(step: Step, records: Array) -> Array:
    """The order of the records of each row, highest score first. Equal scores keep their order."""
    element = step.input_element(1)
    return np.argsort(-reader(element)(records.astype(storage(element.bits))), kind="stable")


@OPS.runs("vbitsort", using=Step.uniform)
def _sort_groups(step: Step, start: Pointer, source: Pointer, indices: Pointer, count: int) -> None:
    scores = step.access.read(source, count * _GROUP * source.element.bytes)
    words = scores.view(storage(source.element.bits)).astype(np.uint32)
    records = interleaved(words, step.access.read(indices, count * _GROUP * 4).view(np.uint32))
    groups = records.view(np.uint64).reshape(-1, _GROUP)
    step.access.write(start, permuted(groups, _descending(step, groups)).reshape(len(records), -1))


@OPS.runs("vmrgsort4", using=Step.uniform)
def _merge_lists(step: Step, destination: Pointer, *operands: Any) -> None:
    """`config` has the repeats, a bit for each list in use, and one to stop when a list ends."""
    *sources, counts, config = operands
    lengths = [counts >> 16 * at & 0xFFFF if config >> 8 + at & 1 else 0 for at in range(4)]
    ends = np.cumsum([length for length in lengths if length]) - 1
    for repeat in range(config & 0xFF):
        offset = repeat * sum(lengths) * _RECORD_BYTES
        lists = [
            step.access.read(source.plus_bytes(offset), length * _RECORD_BYTES).view(np.uint64)
            for source, length in zip(sources, lengths, strict=True)
        ]
        records = joined(*lists)
        order = _descending(step, records)
        is_last = np.isin(order, ends) & bool(config >> 12 & 1)
        start = destination.plus_bytes(offset).to(integer(64))
        step.access.store(start, permuted(records, order), active_before(is_last) == 0)
