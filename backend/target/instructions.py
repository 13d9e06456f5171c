"""Decodes an op for the interpreter and the lowering. A legacy VMI op becomes its unified one."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.encodings import Element, Sign
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.ir.assembly import assembly_of
from ptoas_check.validator.ir.core import Attribute, Dense, Operation, Value
from ptoas_check.validator.ir.types import Type

_Handler = TypeVar("_Handler", bound=Callable[..., Any])

#: Far more than the register file holds. The limit keeps a stray digit from taking all memory.
MAX_LANES = 1 << 14

_ATTRIBUTE_SYNONYMS = {"num_groups": "group", "predicate": "cmp"}

#: What the distance between the groups of a load or a store is called.
STRIDE_ROLES = ("stride", "row_stride", "source_group_stride")
#: The operands that handlers take by keyword, by their roles.
_KEYWORDS = {
    "mask": "mask",
    "seed": "mask",
    "passthru": "passthru",
    **dict.fromkeys(STRIDE_ROLES, "stride"),
    "block_stride": "block_stride",
    "repeat_stride": "repeat_stride",
}
#: Operands that go first wherever they are written, so that all forms of an op agree.
_LEADING = {"pto.vmi.vstore": ("destination", "offset"), "pto.vmi.vmula": ("acc",)}


class Instruction(NamedTuple):
    """An op as handlers take it: `handler(context, *inputs, **keywords)`."""

    op: Operation
    hardware: Hardware
    name: str
    inputs: tuple[Value, ...]
    keywords: Mapping[str, Value]
    attributes: Mapping[str, Attribute]
    #: The role of each input, and then of each keyword. It is empty where the op gives none.
    roles: tuple[str, ...]

    @property
    def mnemonic(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def type(self) -> Type:
        """The type of the first result."""
        return type_of(self.op.results[0])

    @property
    def lanes(self) -> int:
        return self.type.lanes or 0

    @property
    def element(self) -> Element:
        return self.hardware.element(self.type.element)

    @property
    def groups(self) -> int:
        groups = self.attributes.get("group")
        return groups if isinstance(groups, int) else 1

    @property
    def relation(self) -> str:
        """What a comparison tests: a relation as in C, or `one`, which no NaN satisfies."""
        written = self.text("cmp") or self.text("cmp_mode")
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


def decode(op: Operation, hardware: Hardware) -> Instruction:
    check_sizes(op)
    if not op.name.startswith(VMI_PREFIX):
        return _in_declared_order(op, hardware)
    name, implied = hardware.rules.synonyms.get(op.name, (op.name, {}))
    attributes = {_ATTRIBUTE_SYNONYMS.get(key, key): value for key, value in op.attributes.items()}
    attributes.update(implied)
    if op.name == "pto.vmi.cmpi" and len(comparison := str(attributes["cmp"])) == len("slt"):
        attributes.update(cmp=comparison[1:], sign=f"{comparison[0]}i")
    _refuse_unspecified(op, name)
    operands = list(zip(op.roles, op.operands, strict=True))
    operands.sort(key=lambda operand: operand[0] not in _LEADING.get(name, ()))
    inputs = tuple(value for role, value in operands if role not in _KEYWORDS)
    keywords = {_KEYWORDS[role]: value for role, value in operands if role in _KEYWORDS}
    if not set(hardware.rules.vpto["ignored_masks"].get(name, ())).isdisjoint(hardware.versions):
        keywords.pop("mask", None)
    roles = (*(role for role, _ in operands if role not in _KEYWORDS), *keywords)
    return Instruction(op, hardware, name, inputs, keywords, attributes, roles)


def _in_declared_order(op: Operation, hardware: Hardware) -> Instruction:
    """The custom form of an op may list its operands in another order than the generic one."""
    pairs = list(zip(op.roles or ("",) * len(op.operands), op.operands, strict=True))
    if op.roles and (assembly := assembly_of(op.name, hardware.rules)):
        declared = [parameter.role for parameter in assembly.parameters]
        pairs = [pair for role in declared for pair in pairs if pair[0] == role]
    inputs, roles = tuple(value for _, value in pairs), tuple(role for role, _ in pairs)
    return Instruction(op, hardware, op.name, inputs, {}, op.attributes, roles)


def type_of(value: Value) -> Type:
    if value.type is None:
        raise not_implemented(f"a value whose type is not written, as that of `{value.name}`")
    return value.type


def check_sizes(op: Operation) -> None:
    arguments = (value for block in op.blocks for value in block.arguments)
    if any(it.type and (it.type.lanes or 0) > MAX_LANES for it in (*op.results, *arguments)):
        raise not_implemented(f"a value of more than {MAX_LANES} lanes", "use a loop")


def _refuse_unspecified(op: Operation, name: str) -> None:
    # Only `vsel` names the value that its inactive lanes would keep.
    if op.attributes.get("pmode") == "merge" and name != "pto.vmi.vsel":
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
