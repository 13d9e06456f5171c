"""Turns overruns and misalignments into diagnostics, each with its severity and its repair."""

from collections.abc import Iterator, Sequence

from ptoas_check.validator.analysis.accesses import MemoryAccess, buffer_shape
from ptoas_check.validator.analysis.affine import Address, Affine
from ptoas_check.validator.analysis.footprints import Extent, ub_bytes
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.ir import Value
from ptoas_check.validator.memory.alignment import Misalignment
from ptoas_check.validator.memory.bounds import Overrun
from ptoas_check.validator.memory.wording import finding, named, when


def of_overruns(context: Context, overruns: Sequence[Overrun]) -> Iterator[Diagnostic]:
    """Reports the worst first. A load is left out if the store of its lanes is reported too."""
    faulty = {overrun.access.op for overrun in overruns}
    for overrun in sorted(overruns, key=lambda overrun: -overrun.excess):
        if overrun.consumer not in faulty:
            yield _of_overrun(context, overrun)


def of_misalignments(context: Context, groups: list[list[Misalignment]]) -> Iterator[Diagnostic]:
    """One diagnostic for each access. A sure refusal by the compiler outranks a run-time fault."""
    for faults in groups:
        refusal = _refusal(context, faults)
        if refusal and refusal.severity == "error":
            yield refusal
        elif reported := _hazard(context, faults) or refusal:
            yield reported


def _surely_runs(context: Context, access: MemoryAccess, iteration: Iteration) -> bool:
    """Whether the access runs in `iteration`, given that the kernel does any work.

    A loop of unknown length is taken to run once. So is a branch that holds every use of the
    access's buffer, as the usual guard around a core's whole work does.
    """
    if iteration.assumed_loops or iteration.is_guarded(access.inputs):
        return False
    # In a callee, the buffer goes by the name of an argument as well as by its own.
    bases = {view.address(access.pointer).base for view in (context.scalars, iteration.scalars)}
    users = {use.op for base in bases if base for use in context.users.of(base)}
    places = [{op.block for op in user.lineage()} for user in users.difference(iteration.calls)]
    for block in iteration.guards:
        if block.parent and not Scalars.is_loop(block.parent):
            holds_all = bool(places) and all(block in blocks for blocks in places)
            if block.parent.name != "scf.if" or not holds_all:
                return False
    return True


def _call_labels(iteration: Iteration) -> list[Label]:
    return [Label(call.span, "called from here") for call in reversed(iteration.calls)]


def _counts_elements(access: MemoryAccess, buffer: Value | None, scalars: Scalars) -> bool:
    """Whether the access's elements are those that the author's shape of `buffer` counts."""
    type = buffer.type if buffer else None
    element = type and scalars.rules.elements.get(type.element or "")
    is_packed = bool(element and element.packs > 1)
    return scalars.element_bytes(type) == access.footprint.size and not is_packed


def _of_overrun(context: Context, overrun: Overrun) -> Diagnostic:
    access, iteration, base, limit, touched, consumer = overrun
    in_elements = _counts_elements(access, base, context.scalars)
    size, unit = (access.footprint.size, "elements") if in_elements else (1, "bytes")
    code, place = "out-of-bounds", f"{named(base, 'its buffer')}, which has {limit // size}"
    is_proved = _is_harmful(context, overrun) and _surely_runs(context, access, iteration)
    if base is None:
        whole = ub_bytes(context.rules, context.target_of(access.op)) or limit
        place = f"UB, which has {whole}"
        if touched.start >= 0 and touched.stop <= whole:
            code, place = "ub-capacity", f"UB, and those from {limit} on hold the stack"
            is_proved = False
    reach = f"reaches {unit} {touched.start // size} to {(touched.stop - 1) // size} of {place}"
    reason = f"{when(iteration, access.inputs)}the {access.noun} {reach}"
    labels, help = _call_labels(iteration), _overrun_help(context, overrun, size, unit)
    if consumer:
        verb = "reduced" if consumer.results else "stored"
        labels.insert(0, Label(consumer.span, f"the lanes from outside it are {verb} here"))
    if base and base.producer:
        labels.append(Label(base.producer.span, "allocated here"))
    return finding(context, code, access.op, *labels, reason=reason, help=help, is_proved=is_proved)


def _is_harmful(context: Context, overrun: Overrun) -> bool:
    """Whether the overrun surely faults, overwrites other data or changes a result."""
    access, _, base, limit, touched, consumer = overrun
    if base and (access.footprint.writes or access.footprint.unit == "dma"):
        padding = -limit % context.rules.constants["BLOCK_BYTES"]  # the next buffer starts there
        return touched.start < 0 or touched.stop > limit + padding
    # Lanes that are stored, or reduced by groups, may end up where nothing reads them.
    results = consumer.results if consumer else ()
    return base is None or any(result.type and result.type.lanes == 1 for result in results)


def _overrun_help(context: Context, overrun: Overrun, size: int, unit: str) -> str:
    """`size` is the bytes of the `unit` that the message counts in."""
    access, _, base, limit, touched, consumer = overrun
    scalars, block = context.scalars, context.rules.constants["BLOCK_BYTES"]
    if touched.start < 0:
        return f"start the {access.noun} at least {-(touched.start // size)} {unit} later"
    if base is None:
        excess = touched.stop - limit + (limit - touched.stop) % block
        return f"move the buffer down by at least {excess} bytes, or make it smaller"
    enlarge = f"give {named(base, 'the buffer')} at least {-(-touched.stop // size)} {unit}"
    (_, offset), extent = access.placement(scalars)
    size, lanes = access.footprint.size, access.footprint.lanes or 0
    is_plain = extent == Extent(lanes * size) and "group" not in access.op.attributes
    # A store can take a mask only where it is aligned.
    takes_mask = is_plain and (consumer or scalars.multiple(offset) % block == 0)
    if not takes_mask or (touched.start >= limit and not offset.terms):
        return enlarge
    in_row = _left_in_row(base, offset, lanes * size, scalars)
    left = in_row or Affine(limit).plus(offset, -1)
    masked = "reduction" if consumer and consumer.results else "store"
    advice = f"mask the {masked} with {_mask(context, access, _formula(left, size))}"
    if in_row:
        return f"{advice}: each {access.noun} also covers the start of the next row"
    return advice if consumer else f"{advice}, or {enlarge}"


def _left_in_row(base: Value, offset: Affine, length: int, scalars: Scalars) -> Affine | None:
    """The bytes up to the end of a row, if accesses of `length` bytes run into the next row.

    A row is one step of a loop, and holds the steps of the loops with a shorter pitch. A constant
    offset is a column only if that pitch is the length of the buffer's own rows.
    """
    shape, size = buffer_shape(base, scalars), scalars.element_bytes(base.type)
    row, column = shape[-1] * size if shape and size else None, Affine()
    for symbol, times in sorted(offset.terms, key=lambda term: abs(term[1])):
        loop = scalars.loop_of(symbol)
        pitch = abs(times * int((loop and scalars.constant(loop.operands[2])) or 1))
        start = column.plus(Affine(offset.offset % pitch if pitch == row else 0))
        ends = scalars.bounds(start)
        if ends and ends[1] < pitch < ends[1] + length:
            return Affine(pitch).plus(start, -1)
        column = column.plus(Affine.of(symbol), times)
    return None


def _formula(bytes: Affine, size: int) -> str:
    """Bytes as a count of elements, such as `256 - row * 128`."""
    text = str(bytes.offset // size)
    for symbol, pitch in bytes.terms:
        if not symbol.name:
            return "the elements left"
        is_name, times = symbol.name.lstrip("%").isalnum() or symbol.block, pitch // size
        text += f" {'-' if times < 0 else '+'} {symbol.name if is_name else f'({symbol.name})'}"
        text += f" * {abs(times)}" if abs(times) != 1 else ""
    return text


def _mask(context: Context, access: MemoryAccess, count: str) -> str:
    """How the author makes a mask of the first `count` lanes."""
    if any(value.kind == "physical_vreg" for value in (*access.op.operands, *access.op.results)):
        maker = context.spelling.op(f"pto.plt_b{8 * access.footprint.size}")
        return f"a `{maker}` of {count} lanes"
    if context.spelling.surface == "ir":
        return f"a `create_mask` of {count} lanes"
    return f"`create_mask({count}, size={access.footprint.lanes or 0})`"


def _hazard(context: Context, faults: list[Misalignment]) -> Diagnostic | None:
    """The fault that the access causes on the device."""
    access, known = faults[0].access, [fault for fault in faults if not fault.unknown]
    code = "unaligned-offset" if access.footprint.unit == "vector" else "misaligned-access"
    runs = all(_surely_runs(context, access, fault.iteration) for fault in known)
    # What an op of unknown size becomes is the compiler's choice.
    is_proved = runs and access.footprint.is_sized
    return _of_misalignment(context, code, known, is_proved) if known else None


def _refusal(context: Context, faults: list[Misalignment]) -> Diagnostic | None:
    """The error of a compiler that takes only what it can prove aligned."""
    refused = [fault for fault in faults if fault.need.provable]
    if not refused or context.settings.stage != "lowering":
        return None
    is_proved = not _may_be_ruled_out(context, refused[0])
    if refused[0].unknown and not is_proved:
        return None
    return _of_misalignment(context, "unproved-alignment", refused, is_proved)


def _may_be_ruled_out(context: Context, fault: Misalignment) -> bool:
    """Whether the compiler may know something that rules the fault's iteration out."""
    counters = [loop.body.arguments[0] for loop in fault.iteration.assumed_loops]
    if not all(map(context.scalars.is_runtime, counters)):
        return True
    assumptions = (op for op in context.ops if op.name == "tl.assume")
    is_guarded = fault.iteration.is_guarded(fault.access.inputs)
    return fault.need.contextual and (is_guarded or any(assumptions))


def _of_misalignment(
    context: Context, code: str, faults: list[Misalignment], is_proved: bool
) -> Diagnostic | None:
    """Reports the first fault of a version that is asked about and that accepts the op."""
    op, verifier = faults[0].access.op, context.verifier
    outcome = context.outcomes.get(op)
    taking = set(outcome.verdict.taken_by if outcome else verifier.versions)
    fault = next((fault for fault in faults if not taking.isdisjoint(fault.versions)), None)
    holds = [version for fault in faults for version in fault.versions]
    if fault is None or (scope := verifier.scope(holds, fault.unknown_in)) is None:
        return None
    words, help = _misalignment_words(fault), _alignment_help(fault)
    is_copy, labels = code == "misaligned-access", _call_labels(fault.iteration)
    reason, detail = (words, None) if is_copy else (str(fault.need.bytes), words)
    return finding(
        context, code, op, *labels, reason=reason, detail=detail, help=help, is_proved=is_proved
    ).within(scope)


def _misalignment_words(fault: Misalignment) -> str:
    access, need = fault.access, fault.need
    if fault.unknown:
        return f"its address depends on {named(fault.unknown, 'a value')}, known only at run time"
    if not fault.excess and access.footprint.unit == "dma":
        return f"the bursts of the copy are {need.step} bytes apart"
    if not fault.excess:
        return f"it becomes several {access.noun}s, {need.step} bytes apart"
    is_block = need.bytes == fault.iteration.scalars.rules.constants["BLOCK_BYTES"]
    place = "into a block" if is_block else f"past a multiple of {need.bytes}"
    amount = "1 byte" if fault.excess == 1 else f"{fault.excess} bytes"
    return f"{when(fault.iteration, access.inputs)}the {access.noun} starts {amount} {place}"


def _alignment_help(fault: Misalignment) -> str:
    access, need, scalars = fault.access, fault.need, fault.iteration.scalars
    elements, pointer = max(need.bytes // access.footprint.size, 1), access.pointer
    while pointer.producer and pointer.producer.name == "pto.addptr":
        pointer = pointer.producer.operands[0]
    origin = scalars.affine(pointer)
    if not (fault.excess or fault.unknown):
        unit = f"{need.bytes} bytes" if access.footprint.unit == "dma" else f"{elements} elements"
        return need.help or f"use a stride that is a multiple of {unit}"
    if origin.offset % need.bytes:
        place = "" if origin.terms else f", such as {origin.offset + -origin.offset % need.bytes}"
        return f"put {named(pointer, 'the buffer')} at a multiple of {need.bytes} bytes{place}"
    if fault.unknown in dict(origin.terms):
        return f"compute the address as a multiple of {need.bytes}, as in `n * {need.bytes}`"
    advice = _padding(access, need.bytes, scalars)
    advice = advice or f"keep the data at an offset that is a multiple of {elements} elements"
    return f"{advice}; {need.help}" if need.help else advice


def _padding(access: MemoryAccess, boundary: int, scalars: Scalars) -> str | None:
    """The shape that aligns the rows of a buffer, if the access starts at an aligned column."""
    base, offset = Address.of(scalars.substituted(access.start))
    shape, size = buffer_shape(base, scalars), access.footprint.size
    if not (shape and len(shape) > 1 and _counts_elements(access, base, scalars)):
        return None
    row = shape[-1] * size
    if any(step % row % boundary for step in (offset.offset, *dict(offset.terms).values())):
        return None
    padded = (*shape[:-1], (row + -row % boundary) // size)
    return (
        f"pad the rows of {named(base, 'the buffer')}: give it the shape {padded}, "
        f"and copy only the first {shape[-1]} columns"
    )
