"""The UB-level ops as calls of `llvm.hivm` intrinsics."""

from collections.abc import Iterable, Sequence

from ptoas_check.backend.a2a3.config import Field, fields_of
from ptoas_check.backend.a2a3.llvm_function import I64, LlvmFunction, LlvmValue
from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.backend.transfers import LOADS, STORES, Level, levels_of, may_pad
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.ir.arith import signed

_PIPES = {"S": 0, "V": 1, "M": 2, "MTE1": 3, "MTE2": 4, "MTE3": 5, "ALL": 6}
_COUNT_MODE_BIT = 56
_BURSTS, _BURST_BLOCKS = Field("bursts", 4, 12), Field("burst_blocks", 16, 16)
_QUERIES = {
    "pto.get_block_idx": "GET.BLOCK.IDX",
    "pto.get_block_num": "GET.BLOCK.NUM",
    "pto.get_subblock_idx": "GET.SUBBLOCKID",
    "pto.get_subblock_num": "GET.SUBBLOCKDIM",
}


def call_intrinsic(function: LlvmFunction, op: Operation) -> list[LlvmValue]:
    """Builds the calls that an op becomes, and returns its results."""
    call = function.intrinsic
    match op.name:
        case "pto.ub.vgather" | "pto.ub.vgatherb" | "pto.ub.vmuls":
            _with_config(function, op)
        case "pto.ub.set_mask_count" | "pto.ub.set_mask_norm":
            control = call("GET.CTRL", result=I64)
            change = "SBITSET1" if op.name.endswith("count") else "SBITSET0"
            call("SET.CTRL", call(change, control, _COUNT_MODE_BIT, result=I64))
        case "pto.ub.set_mask":
            for half, value in enumerate(op.operands):
                call("MOVEMASK", half, function[value])
        case "pto.barrier":
            call("BARRIER", _pipe(op, "pipe"))
        case "pto.set_flag" | "pto.wait_flag":
            event = int(str(op.attributes["event_id"]).removeprefix("EVENT_ID"))
            name = "SET.FLAG.IMM" if op.name == "pto.set_flag" else "WAIT.FLAG.IMM"
            call(name, _pipe(op, "src_pipe"), _pipe(op, "dst_pipe"), event)
        case name if name in _QUERIES:
            return [call(_QUERIES[name], result=I64)]
        case name if name in (*LOADS, *STORES):
            _transfer(function, op)
        case _:
            raise not_implemented(f"LLVM IR for `{op.name}`")
    return []


def _packed(function: LlvmFunction, fields: Iterable[tuple[Field, LlvmValue | int]]) -> LlvmValue:
    """The constant fields are folded. Any other is masked, so that it cannot reach a neighbour."""
    builder, folded, parts = function.builder, 0, []
    for field, value in fields:
        if isinstance(value, int):
            folded |= field.checked(value) << field.low
        else:
            parts.append(builder.shl(builder.and_(value, I64(field.greatest)), I64(field.low)))
    word = I64(signed(folded, 64))
    for part in parts:
        word = builder.or_(word, part)
    return word


def _number(function: LlvmFunction, value: Value) -> LlvmValue | int:
    """An integer, or the address of a pointer."""
    if (constant := function.known(value)) is not None:
        return constant
    if value.kind == "ptr":
        return function.builder.ptrtoint(function[value], I64)
    return function.resized(function[value])


def _with_config(function: LlvmFunction, op: Operation) -> None:
    """An instruction whose last operands are packed into a config word."""
    fields = fields_of(function.hardware, op.name).values()
    passed, packed = op.operands[: -len(fields)], op.operands[-len(fields) :]
    numbers = [_number(function, value) for value in packed]
    config = _packed(function, zip(fields, numbers, strict=True))
    name = op.name.rpartition(".")[2].upper()
    element = function.hardware.element(type_of(passed[0]).element)
    if name == "VMULS" and (element.is_float or element.bits not in (16, 32)):
        raise not_implemented(f"LLVM IR for `{op.name}` on `{element.name}`")
    suffix = f"{'s' if name == 'VMULS' else 'b'}{element.bits}"
    function.intrinsic(f"{name}.{suffix}", *(function[value] for value in passed), config)


def _pipe(op: Operation, attribute: str) -> int:
    pipe = str(op.attributes[attribute])
    if (number := _PIPES.get(pipe.removeprefix("PIPE_"))) is None:
        raise not_implemented(f"LLVM IR for `{pipe}`")
    return number


def _transfer(function: LlvmFunction, op: Operation) -> None:
    """One call for each burst, because the instruction's own strides must be whole blocks."""
    if (length := op.operand("length")) is None:
        raise not_implemented(f"this form of `{op.name}`")
    spaces = [type_of(end).space for end in op.operands[:2]]
    if spaces != (["gm", "ub"] if op.name in LOADS else ["ub", "gm"]):
        raise not_implemented(f"LLVM IR for `{op.name}` from {spaces[0]} to {spaces[1]}")
    if may_pad(op, function.known):
        raise not_implemented("LLVM IR for a padded transfer")
    config = _packed(function, [(_BURSTS, 1), (_BURST_BLOCKS, _blocks(function, length))])
    name = "MOV.OUT.TO.UB.v220" if op.name in LOADS else "MOV.UB.TO.OUT.v220.1"

    def copy(source: LlvmValue, destination: LlvmValue, levels: Sequence[Level]) -> None:
        if not levels:
            function.intrinsic(name, destination, source, config)
            return
        repeats, *strides = (function[value] for value in levels[-1])

        def body(arguments: Sequence[LlvmValue]) -> list[LlvmValue]:
            next_source = function.advanced(source, arguments[0], strides[0])
            copy(next_source, function.advanced(destination, arguments[0], strides[1]), levels[:-1])
            return []

        function.loop([I64(0), repeats, I64(1)], [], body)

    levels = [level for level in levels_of(op) if function.known(level[0]) != 1]
    copy(function[op.operands[0]], function[op.operands[1]], levels)


def _blocks(function: LlvmFunction, length: Value) -> LlvmValue | int:
    block, constant = function.hardware.block_bytes, function.known(length)
    advice = f"move rows of a multiple of {block} bytes"
    if constant is not None:
        if constant % block:
            raise not_implemented(f"LLVM IR for a transfer of rows of {constant} bytes", advice)
        return constant // block
    if function.scalars.multiple(length) % block:
        reason = "the rows of this transfer may end within a block"
        raise Fault("unknown-shape", reason, help=advice)
    return function.builder.udiv(function[length], I64(block))
