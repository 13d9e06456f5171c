"""Decodes an op for the interpreter and the lowering. A legacy VMI op becomes its unified one."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.encodings import Element
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.ir import Dense, Operation, Type, Value
from ptoas_check.validator.ir.dialects import assembly_of

Handler = TypeVar("Handler", bound=Callable[..., Any])

#: Far more than the register file holds. The limit keeps a stray digit from taking all memory.
MAX_LANES = 1 << 14

#: The names of attributes in the legacy ops, and in the unified ones.
_SYNONYMS = {"num_groups": "group", "predicate": "cmp"}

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


class Instruction:
    """An op in the one form that its handlers take, however it was written."""

    def __init__(self, op: Operation, hardware: Hardware) -> None:
        check_sizes(op)
        self.op, self.hardware = op, hardware
        self.name, implied = hardware.rules.synonyms.get(op.name, (op.name, {}))
        self.mnemonic = self.name.rpartition(".")[2]
        self.attributes = {**op.attributes, **implied}
        #: The roles of the last operands, which a VMI op may or may not have.
        self.keywords: list[str] = []
        operands = list(zip(op.roles or ("",) * len(op.operands), op.operands, strict=True))
        if op.name.startswith(VMI_PREFIX):
            self._unify_attributes()
            operands = self._with_keywords_last(operands)
        elif op.roles and (assembly := assembly_of(op.name, hardware.rules)):
            # The custom form of an op may list its operands in another order than the generic one.
            declared = [parameter.role for parameter in assembly.parameters]
            operands = [pair for role in declared for pair in operands if pair[0] == role]
        self.roles = tuple(role for role, _ in operands)
        self.operands = tuple(value for _, value in operands)

    def _unify_attributes(self) -> None:
        attributes = {_SYNONYMS.get(key, key): value for key, value in self.attributes.items()}
        if self.op.name == "pto.vmi.cmpi" and len(written := str(attributes["cmp"])) == len("slt"):
            attributes.update(cmp=written[1:], sign=f"{written[0]}i")
        # Only `vsel` names the value that its inactive lanes would keep.
        if attributes.get("pmode") == "merge" and self.mnemonic != "vsel":
            raise not_implemented('`pmode = "merge"`', "leave it out, and blend with `vsel`")
        if attributes.get("dist_mode") == "unpack":
            raise not_implemented('`dist_mode = "unpack"`', "load the narrow type, then use `vcvt`")
        self.attributes = attributes

    def _with_keywords_last(self, operands: list[tuple[str, Value]]) -> list[tuple[str, Value]]:
        keywords = {_KEYWORDS[role]: value for role, value in operands if role in _KEYWORDS}
        rule = self.hardware.rules.op(self.name)
        if rule and not set(rule.ignores_mask_in).isdisjoint(self.hardware.versions):
            keywords.pop("mask", None)
        self.keywords = list(keywords)
        inputs = [pair for pair in operands if pair[0] not in _KEYWORDS]
        inputs.sort(key=lambda pair: pair[0] not in _LEADING.get(self.name, ()))
        return [*inputs, *keywords.items()]

    def by_keyword(self, handler: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps a handler that takes the operands in `keywords` by name."""
        names, count = self.keywords, -len(self.keywords)

        def call(*values: Any) -> Any:
            return handler(*values[:count], **dict(zip(names, values[count:], strict=True)))

        return call if names else handler

    @cached_property
    def type(self) -> Type:
        """The type of the first result."""
        return type_of(self.op.results[0])

    @cached_property
    def lanes(self) -> int:
        return self.type.lanes or 0

    @cached_property
    def element(self) -> Element:
        return self.hardware.element(self.type.element)

    @cached_property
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
        if not self.name.startswith(VMI_PREFIX):
            return element.signless_as("si")
        if (stated := self.text(attribute)) in ("si", "ui"):
            return element.with_sign(stated)
        return element.signless_as("ui")


def type_of(value: Value) -> Type:
    if value.type is None:
        raise not_implemented(f"a value whose type is not written, as that of `{value.name}`")
    return value.type


def check_sizes(op: Operation) -> None:
    arguments = (value for block in op.blocks for value in block.arguments)
    for value in (*op.results, *arguments):
        if value.type and (value.type.lanes or 0) > MAX_LANES:
            raise not_implemented(f"a value of more than {MAX_LANES} lanes", "use a loop")


class Handlers(dict[str, Callable[..., Any]]):
    """Functions by the full name of the op that they implement."""

    def __init__(self, prefix: str = "") -> None:
        super().__init__()
        self._prefix = prefix

    def of(self, *names: str) -> Callable[[Handler], Handler]:
        """Registers a handler for these ops. A name may leave out the table's prefix."""

        def register(handler: Handler) -> Handler:
            self.update({self._prefix + name.removeprefix(self._prefix): handler for name in names})
            return handler

        return register
