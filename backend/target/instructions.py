"""One view of an op for the interpreter and the lowering, in which legacy VMI ops are unified."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.statements import result_type
from ptoas_check.backend.target.encodings import Element, Sign, element_named
from ptoas_check.rules.table import VMI_PREFIX, short_name
from ptoas_check.validator.ir.core import Attribute, Dense, Value
from ptoas_check.validator.ir.parser.syntax import ParsedOperation
from ptoas_check.validator.ir.types import Type

_Handler = TypeVar("_Handler", bound=Callable[..., Any])

#: Far more than the register file holds. The limit keeps a stray digit from taking all memory.
MAX_LANES = 1 << 14

_SYNONYMS = {
    "vadd": "addf addi",
    "vsub": "subf subi",
    "vmul": "mulf muli",
    "vdiv": "divf",
    "vmin": "minf mini",
    "vmax": "maxf maxi",
    "vneg": "negf negi",
    "vabs": "absf absi",
    "vsqrt": "sqrt",
    "vexp": "exp",
    "vln": "ln",
    "vrelu": "relu",
    "vand": "andi mask_and",
    "vor": "ori mask_or",
    "vxor": "xori mask_xor",
    "vnot": "not mask_not",
    "vshl": "shli",
    "vshr": "shrui shrsi",
    "vmula": "fma",
    "vcmp": "cmpf cmpi",
    "vsel": "select",
    "vbrc": "broadcast group_broadcast",
    "vci": "iota group_iota",
    "vcadd": "reduce_addi reduce_addf group_reduce_addi group_reduce_addf",
    "vcmax": "reduce_maxi reduce_maxf group_reduce_maxi group_reduce_maxf",
    "vcmin": "reduce_mini reduce_minf group_reduce_mini group_reduce_minf",
    "vcvt": "extf truncf fptosi fptoui sitofp extsi extui trunci",
    "vinterpret_cast": "bitcast",
    "vload": "load deinterleave_load group_load group_slot_load group_broadcast_load stride_load"
    " masked_load",
    "vstore": "vsstb store interleave_store group_store masked_store stride_store",
    "vgather": "gather",
    "vscatter": "scatter",
    "ensure_layout": "ensure_mask_layout ensure_mask_granularity",
}
_UNIFIED = {old: new for new, olds in _SYNONYMS.items() for old in olds.split()}

#: What the name of an op says that its unified form has to be told.
_IMPLIED: dict[str, dict[str, Attribute]] = {
    "group_broadcast_load": {"dist_mode": "brc"},
    **{name: {"sign": "si"} for name in ("shrsi", "extsi", "sitofp")},
    **{name: {"sign": "ui"} for name in ("shrui", "extui")},
    "fptosi": {"result_sign": "si"},
    "pset": {"group": 1},  # all lanes are active, however they are grouped
}
_ATTRIBUTE_SYNONYMS = {"num_groups": "group", "predicate": "cmp"}

#: The operands that handlers take by keyword, by their roles.
_KEYWORDS = {
    "mask": "mask",
    "seed": "mask",
    "passthru": "passthru",
    "stride": "stride",
    "row_stride": "stride",
    "source_group_stride": "stride",
    "block_stride": "block_stride",
    "repeat_stride": "repeat_stride",
}
#: Operands that go first wherever they are written, so that all forms of an op agree.
_LEADING = {"vstore": ("destination", "offset"), "vmula": ("acc",)}


class Instruction(NamedTuple):
    """An op as handlers take it: `handler(context, *inputs, **keywords)`."""

    op: ParsedOperation
    name: str
    inputs: tuple[Value, ...]
    keywords: Mapping[str, Value]
    attributes: Mapping[str, Attribute]

    @property
    def mnemonic(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def type(self) -> Type:
        """That of the first result."""
        return result_type(self.op)

    @property
    def lanes(self) -> int:
        return self.type.lanes or 0

    @property
    def element(self) -> Element:
        return element_named(self.type.element)

    @property
    def groups(self) -> int:
        groups = self.attributes.get("group")
        return groups if isinstance(groups, int) else 1

    @property
    def relation(self) -> str:
        """What a VMI comparison tests: a relation as in C, or `one`, which no NaN satisfies."""
        written = self.text("cmp")
        relation = written if written == "one" else written.removeprefix("o")
        if relation not in ("eq", "ne", "lt", "le", "gt", "ge", "one"):
            raise not_implemented(f"the comparison `{written}`")
        return relation

    @property
    def pattern_lanes(self) -> int:
        """How many lanes the pattern of a VMI `pset` or `pge` enables."""
        pattern = self.text("pattern")
        if self.groups < 1 or self.lanes % self.groups:
            raise not_implemented(f"a mask of {self.lanes} lanes in {self.groups} groups")
        if counted := re.fullmatch(r"PAT_VL(\d+)", pattern):
            return int(counted[1])
        if pattern != "PAT_ALL":
            raise not_implemented(f"the mask pattern `{pattern}`")
        return self.lanes

    @property
    def dense_values(self) -> list[int | float]:
        """The `value` of a constant, with one entry for each lane."""
        dense = self.attributes["value"]
        items = dense.values if isinstance(dense, Dense) else ()
        numbers = [item for item in items if not isinstance(item, str)]
        if not numbers:
            raise not_implemented("a constant that is not a list of numbers")
        return numbers * (self.lanes // len(numbers))

    def text(self, attribute: str, default: str = "") -> str:
        return str(self.attributes.get(attribute, default))

    def reading(self, element: Element, attribute: str = "sign") -> Element:
        """The type as which the op reads or writes lanes of `element`: never signless."""
        if self.name.startswith(VMI_PREFIX):
            signs: dict[str, Sign] = {"si": "si", "ui": "ui"}
            stated = signs.get(self.text(attribute))
            return element.with_sign(stated) if stated else element.signless_as("ui")
        return element.signless_as("si")


def decode(op: ParsedOperation) -> Instruction:
    check_sizes(op)
    if not op.name.startswith(VMI_PREFIX):
        return Instruction(op, op.name, tuple(op.operands), {}, op.attributes)
    written = short_name(op.name)
    name = _UNIFIED.get(written, written)
    attributes = {_ATTRIBUTE_SYNONYMS.get(key, key): value for key, value in op.attributes.items()}
    attributes.update(_IMPLIED.get(written, {}))
    if written == "cmpi" and len(comparison := str(attributes["cmp"])) == len("slt"):
        attributes.update(cmp=comparison[1:], sign=f"{comparison[0]}i")
    _refuse_unspecified(op, name)
    operands = list(zip(op.roles, op.operands, strict=True))
    operands.sort(key=lambda operand: operand[0] not in _LEADING.get(name, ()))
    inputs = tuple(value for role, value in operands if role not in _KEYWORDS)
    keywords = {_KEYWORDS[role]: value for role, value in operands if role in _KEYWORDS}
    return Instruction(op, VMI_PREFIX + name, inputs, keywords, attributes)


def check_sizes(op: ParsedOperation) -> None:
    for type in (*(op.syntax.result_types or ()), *op.syntax.vmi_types):
        if (type.lanes or 0) > MAX_LANES:
            raise not_implemented(f"a value of more than {MAX_LANES} lanes", "use a loop")


def _refuse_unspecified(op: ParsedOperation, name: str) -> None:
    # Only `vsel` names the value that its inactive lanes would keep.
    if op.attributes.get("pmode") == "merge" and name != "vsel":
        raise not_implemented('`pmode = "merge"`', "leave it out, and blend with `vsel`")
    if op.attributes.get("dist_mode") == "unpack":
        raise not_implemented('`dist_mode = "unpack"`', "load the narrow type, then use `vcvt`")


class Handlers(dict[str, Callable[..., Any]]):
    """Functions by the full name of the op that they implement."""

    def __init__(self, prefix: str = "") -> None:
        super().__init__()
        self._prefix = prefix

    def of(self, *names: str) -> Callable[[_Handler], _Handler]:
        def register(handler: _Handler) -> _Handler:
            self.update({self._prefix + name: handler for name in names})
            return handler

        return register
