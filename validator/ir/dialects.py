"""The ops outside the rules file that the IR models: their operands and their custom syntax.

The parser, the builder, the structural verifier and the printer all read this one table. An op
that it lacks, such as most of VPTO, has no roles, and the syntax `%a, %b {...} : A, B -> R`.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from ptoas_check.validator.ir import arith

#: How the custom form lists types: `A, B -> R`; one type for all; `A to R`; the result's alone;
#: inside each `ins(...)` and `outs(...)`; or not at all.
TypeList = Literal["all", "same", "cast", "result", "grouped", "none"]


class Parameter(NamedTuple):
    role: str
    #: A scalar type, one of `buffer`, `ptr`, `integer`, `float` and `number`, or "" for any.
    constraint: str
    #: "" for one operand, `?` for at most one, `*` for any number.
    arity: str


class Definition(NamedTuple):
    """`syntax` spells the custom form up to its attributes and types; `None` is for other code.

    In it `%role` is an operand, `%role...` a list of them, and `$name` an attribute, which may be
    quoted or in angle brackets. `{...}` is optional, and `{...}*` repeats.
    """

    #: In the order of the generic form.
    parameters: tuple[Parameter, ...]
    syntax: str | None
    types: TypeList
    #: The constraint on its one result; "" if it has none, and `*` if they are not fixed.
    result: str
    #: The roles whose types the custom form leaves out.
    untyped: tuple[str, ...]
    #: Words that stand before the type of a role.
    type_keywords: Mapping[str, str]
    #: Whether `syntax` is its only custom form, so that any other text is a fault.
    is_closed: bool

    def roles(self, count: int, segments: Sequence[int] = ()) -> tuple[str, ...] | None:
        """Those of `count` operands in the generic order; `None` if it cannot have that many."""
        if not segments:
            spare = count - sum(not each.arity for each in self.parameters)
            first = next((each for each in self.parameters if each.arity), None)
            segments = [spare if each is first else int(not each.arity) for each in self.parameters]
        if len(segments) != len(self.parameters) or sum(segments) != count:
            return None
        roles: list[str] = []
        for each, size in zip(self.parameters, segments, strict=True):
            if size < (not each.arity) or (size > 1 and each.arity != "*"):
                return None
            roles += [each.role] * size
        return tuple(roles)

    def typed_operands(self, roles: Sequence[str]) -> list[int]:
        """The positions of the operands whose types the custom form lists, in that order."""
        if self.types in ("none", "result"):
            return []
        typed = [at for at, role in enumerate(roles) if role not in self.untyped]
        order = [each.role for each in self.parameters]
        return typed if self.type_keywords else sorted(typed, key=lambda at: order.index(roles[at]))


OPS: dict[str, Definition] = {}
_PLAIN = "plain"


def _define(
    names: str,
    operands: str = "",
    result: str = "",
    syntax: str | None = _PLAIN,
    types: TypeList = "all",
    *,
    untyped: str = "",
    type_keywords: Mapping[str, str] | None = None,
    is_closed: bool = True,
) -> None:
    parameters = tuple(map(Parameter._make, re.findall(r"(\w+):?(\w*)([?*]?)", operands)))
    if syntax == _PLAIN:
        syntax = ", ".join(f"%{each.role}{'...' if each.arity else ''}" for each in parameters)
    definition = Definition(
        parameters, syntax, types, result, tuple(untyped.split()), type_keywords or {}, is_closed
    )
    dialect, _, rest = names.partition(":")
    OPS.update({f"{dialect}.{name}": definition for name in rest.split()})


def _i64(roles: str) -> str:
    return " ".join(re.sub(r"\w+", r"\g<0>:i64", role) for role in roles.split())


# Functions and control flow.
_define("builtin: module", syntax=None)
_define("func: func", syntax=None)
_define("func: call", "argument*", "*", None)
_define("func: return", "value*")
_define("scf: yield", "value*")
_define("scf: for", "start:integer stop:integer step:integer init*", "*", None)
_define("scf: while", "init*", "*", None)
_define("scf: condition", "condition:i1 value*", "", "(%condition) %value...", untyped="condition")
_define("scf: if", "condition:i1", "*", None)
_define("scf: index_switch", "selector:index", "*", None)
_define("scf: execute_region", "", "*", None)
_define("cf: br", "argument*", syntax=None)
_define("cf: cond_br", "condition:i1 argument*", syntax=None)
_define("cf: switch", "selector:integer argument*", syntax=None)
_define("pto: vecscope section.vector", types="none")

# Scalars.
_INTEGER_OPS = " ".join(name.removeprefix("arith.") for name in arith.BINARY)
_FLOAT_OPS = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"
_FUNCTIONS = "absf ceil cos erf exp exp2 expm1 floor log log1p log2 round roundeven rsqrt sin sqrt"
_define("arith: constant", "", "number", None, "result")
_define(f"arith: {_INTEGER_OPS}", "lhs:integer rhs:integer", "integer", types="same")
_define(f"arith: {_FLOAT_OPS}", "lhs:float rhs:float", "float", types="same")
_define("arith: negf", "operand:float", "float", types="same")
_define(f"math: {_FUNCTIONS} tanh trunc", "operand:float", "float", types="same")
_define("math: powf copysign", "lhs:float rhs:float", "float", types="same")
_define("math: fma", "lhs:float rhs:float addend:float", "float", types="same")
_define("math: absi ctpop ctlz cttz", "operand:integer", "integer", types="same")
_define("arith: cmpi", "lhs:integer rhs:integer", "i1", "$predicate, %lhs, %rhs", "same")
_define("arith: cmpf", "lhs:float rhs:float", "i1", "$predicate, %lhs, %rhs", "same")
_define("arith: select", "condition:i1 lhs rhs", "any", types="same", untyped="condition")
for _names, _from, _to in (
    ("index_cast index_castui extsi extui trunci", "integer", "integer"),
    ("sitofp uitofp", "integer", "float"),
    ("fptosi fptoui", "float", "integer"),
    ("extf truncf", "float", "float"),
    ("bitcast", "number", "number"),
):
    _define(f"arith: {_names}", f"operand:{_from}", _to, "%operand {$roundingmode}", "cast")
_define("builtin: unrealized_conversion_cast", "operand*", "*", types="cast", is_closed=False)
_define(
    "pto: get_block_idx get_block_num get_subblock_idx get_subblock_num", "", "i64", types="none"
)
_define("pto: unspecified_value", "", "any", types="result")

# Pointers. `castptr` takes a byte address, and an offset counts elements.
_define("pto: castptr", "operand", "any")
_define("pto: addptr", "pointer:ptr offset:index", "ptr", untyped="offset")
_define(
    "pto: load load_scalar",
    "source:buffer offset:index",
    "any",
    "%source[%offset]",
    untyped="offset",
)
_define(
    "pto: store store_scalar",
    "destination:buffer offset:index value",
    "",
    "%value, %destination[%offset]",
    untyped="offset",
)

# DMA. Lengths and strides count bytes, but blocks from UB to UB.
_ENDS = "source:buffer destination:buffer"
_BURSTS = "length bursts source_stride destination_stride"
_LOOPS = "loop_count* loop_source_stride* loop_destination_stride*"
_NBURST = "%length nburst(%bursts, %source_stride, %destination_stride)"
_LOOP = "{loop(%loop_count, %loop_source_stride, %loop_destination_stride)}*"
_KEYWORDS = {"loop_count": "loop", "pad_value": "pad"}
_define(
    "pto: mte_gm_ub",
    f"{_ENDS} {_i64(f'cache {_BURSTS} {_LOOPS}')} pad_value:number? {_i64('left_pad? right_pad?')}",
    syntax=f"%source, %destination, %cache, {_NBURST} {_LOOP} "
    "{pad(%pad_value{, %left_pad, %right_pad})}",
    type_keywords=_KEYWORDS,
)
_define(
    "pto: mte_ub_gm",
    f"{_ENDS} {_i64(f'{_BURSTS} cache? {_LOOPS}')}",
    syntax=f"%source, %destination, {_NBURST} {{l2_cache_ctl(%cache)}} {_LOOP}",
    type_keywords=_KEYWORDS,
)
_define(
    "pto: mte_ub_ub",
    f"{_ENDS} {_i64('bursts length source_stride destination_stride')}",
    syntax=f"%source, %destination, {_NBURST}",
)
_define(
    "pto: copy_gm_to_ubuf",
    f"{_ENDS} {_i64('stream bursts length left_pad right_pad')} pads:i1 "
    + _i64("cache source_stride destination_stride"),
)
_define(
    "pto: copy_ubuf_to_gm",
    f"{_ENDS} {_i64('stream bursts length cache destination_stride source_stride')}",
)
_define(
    "pto: copy_ubuf_to_ubuf",
    f"{_ENDS} {_i64('stream bursts length source_stride destination_stride')}",
)
_define("pto: set_mov_pad_val", "value:number")

# Flags and barriers. The attributes are bare names, such as "PIPE_V", "EVENT_ID0" and "VST_VLD".
_define("pto: set_flag wait_flag", "", "", "[<$src_pipe>, <$dst_pipe>, <$event_id>]", "none")
_define(
    "pto: set_flag_dyn wait_flag_dyn",
    "event_id:index",
    "",
    "[<$src_pipe>, <$dst_pipe>, %event_id]",
    "none",
)
_define("pto: get_buf rls_buf", "", "", '"$op_type", $buf_id{, $mode}', "none", is_closed=False)
_define(
    "pto: get_buf_dyn rls_buf_dyn",
    "buf_id:index",
    "",
    '"$op_type", %buf_id{, $mode}',
    "none",
    is_closed=False,
)
_define("pto: barrier", "", "", "<$pipe>", "none")
_define("pto: barrier_sync", "", "", "[<$op_type>]", "none", is_closed=False)
_define("pto: mem_bar", "", "", '"$kind"', "none")

# Tiles and views.
_define(
    "pto: alloc_tile",
    "addr:i64? valid_row:index? valid_col:index?",
    "any",
    "{addr = %addr} {valid_row = %valid_row} {valid_col = %valid_col}",
    "result",
)
_define("pto: tile_buf_addr", "tile", "buffer")
_define(
    "pto: make_tensor_view",
    "source:buffer shape:index* strides:index*",
    "any",
    "%source, shape = [%shape...], strides = [%strides...]",
    "result",
    is_closed=False,
)
_define(
    "pto: partition_view",
    "source offsets:index* sizes:index*",
    "any",
    "%source, offsets = [%offsets...], sizes = [%sizes...]",
    untyped="offsets sizes",
    is_closed=False,
)
_define(
    "pto: tload tstore",
    "source destination",
    "",
    "ins(%source) outs(%destination)",
    "grouped",
    is_closed=False,
)

# The VPTO ops whose syntax is not the usual one. The rules do not cover VPTO.
for _names, _operands, _syntax, _untyped in (
    ("vlds", "source offset:index", "%source[%offset]", "offset"),
    ("vldsx2 plds pldi", "source offset:index", '%source[%offset], "$dist"', ""),
    ("vsts", "value destination offset:index mask",
        "%value, %destination[%offset], %mask", "offset"),
    ("psts psti", "value destination offset:index", '%value, %destination[%offset], "$dist"', ""),
    ("vstsx2", "low high destination offset:index mask",
        '%low, %high, %destination[%offset], "$dist", %mask', ""),
    ("pset_b8 pset_b16 pset_b32 pge_b8 pge_b16 pge_b32", "", '"$pattern"', ""),
    ("vpack ppack punpack", "source", '%source, "$part"', ""),
    ("vcmp vcmps", "lhs rhs mask", '%lhs, %rhs, %mask, "$cmp_mode"', ""),
    ("vtrc", "source mask", '%source, %mask, "$round_mode"', ""),
    ("vexpdif", "source max mask", '%source, %max, %mask, "$part"', ""),
    ("vmulscvt", "source scalar mask", '%source, %scalar, %mask, "$rnd", "$part"', ""),
    ("vsldb", "source block_stride repeat_stride mask", _PLAIN, ""),
    ("vsstb", "value destination block_stride repeat_stride mask", _PLAIN, ""),
    ("vgather2 vgather2_bc", "source offsets mask", _PLAIN, ""),
    ("vscatter", "value destination offsets mask", _PLAIN, ""),
    ("vsunpack vzunpack", "source part:index", _PLAIN, "part"),
    ("vstur", "align value destination", '%align, %value, %destination, "$mode"', ""),
):  # fmt: skip
    _define(f"pto: {_names}", _operands, "*", _syntax, untyped=_untyped, is_closed=False)

# TileLang before its own lowering. A buffer has a `shape`, and no address yet.
_define("tl: alloc", "", "ptr", types="result")
_define("tl: copy", "source:buffer destination:buffer extent:integer*")

# Mutable variables, which `variables.promote_variables` removes.
_define("var: declare", "", "any", types="result")
_define("var: read", "variable", "any")
_define("var: write", "variable value")
