"""Turns statements in shorthand IR into a whole kernel, as the examples of the rules need."""

import re
from collections.abc import Sequence

from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.ir.parser.reader import read_program
from ptoas_check.validator.ir.parser.scanner import RESULTS
from ptoas_check.validator.ir.parser.syntax import ParsedOperation
from ptoas_check.validator.ir.shorthand import spelt_out
from ptoas_check.validator.ir.types import NO_LAYOUT, Type, ptr, scalar, vreg
from ptoas_check.validator.source import Source

_BARE_OP = re.compile(rf"^(?:{RESULTS}\s*=\s*)?(?=\w+(?![\w.]))")
_CONSTANT = re.compile(r"%c(\d+)")
_INDEX = scalar("index")


def whole_program(statements: Sequence[str], rules: Rules, target: str | None = None) -> str:
    """A module with one kernel around `statements`.

    `%c8` is the index 8. A register that nothing defines is loaded and a mask is created; any
    other free value is an argument. Results are stored, so that the compiler cannot drop them.
    """
    body = [_BARE_OP.sub(rf"\g<0>{VMI_PREFIX}", spelt_out(line)) for line in statements]
    program = read_program(Source("", "\n".join(body)), rules)
    ops = [op for op in program.walk() if isinstance(op, ParsedOperation)]
    kernel = _Kernel(rules)
    for name, type in _free_values(ops).items():
        kernel.define(name, type)
    kernel.body += body
    used = {value.name for op in ops for value in op.operands}
    for op in ops:
        for result in op.results:
            if result.name and result.type and result.name not in used:
                used.add(result.name)
                kernel.store(result.name, result.type, _masked_element(op))
    return kernel.text(target or rules.targets[-1])


def _free_values(ops: Sequence[ParsedOperation]) -> dict[str, Type]:
    blocks = [block for op in ops for region in op.regions for block in region]
    defined = {value.name for op in ops for value in op.results}
    defined |= {value.name for block in blocks for value in block.arguments}
    free: dict[str, Type] = {}
    for op in ops:
        types = dict(zip(op.operands, op.syntax.operand_types, strict=False))
        for value in op.operands:
            if value.name and value.name not in defined:
                free.setdefault(value.name, types.get(value) or _INDEX)
    return free


def _masked_element(op: ParsedOperation) -> str | None:
    """The element type of the registers that `op` takes, which a mask that it makes must fit."""
    registers = (type for type in op.syntax.operand_types if type and type.kind == "vreg")
    return next((type.element for type in registers), None)


class _Kernel:
    def __init__(self, rules: Rules) -> None:
        self.body: list[str] = []
        self._rules = rules
        self._arguments: dict[str, Type] = {}
        self._constants: dict[str, str] = {}

    def define(self, name: str, type: Type) -> None:
        if type == _INDEX and (constant := _CONSTANT.fullmatch(name)):
            self._constants[name] = constant[1]
        elif type.kind == "vreg" and type.layout == NO_LAYOUT:
            place, pointer = self._place(f"{name}_in", type)
            self.body.append(f"{name} = pto.vmi.vload {place} : {pointer} -> {type}")
        elif type.kind == "mask" and type.layout == NO_LAYOUT:
            self.define(count := f"%c{type.lanes}", _INDEX)
            self.body.append(f"{name} = pto.vmi.create_mask {count} : index -> {type}")
        else:
            self._arguments[name] = type

    def store(self, name: str, type: Type, element: str | None) -> None:
        if type.kind == "vreg":
            place, pointer = self._place(f"{name}_out", type)
            self.body.append(f"pto.vmi.vstore {name}, {place} : {type}, {pointer}")
        elif type.kind == "mask":
            data = vreg(type.lanes, self._element_under(type, element), type.layout)
            self.define(f"{name}_data", data)
            place, pointer = self._place(f"{name}_out", data)
            operands = f"{name}_data, {place}, {name}"
            self.body.append(f"pto.vmi.vstore {operands} : {data}, {pointer}, {type}")

    def text(self, target: str) -> str:
        arguments = ", ".join(f"{name}: {type}" for name, type in self._arguments.items())
        constants = [
            f"{n} = arith.constant {value} : index" for n, value in self._constants.items()
        ]
        attributes = f'pto.target_arch = "{target}", pto.kernel_kind = #pto.kernel_kind<vector>'
        lines = "".join(f"    {line}\n" for line in (*constants, *self.body, "return"))
        function = f"  func.func @kernel({arguments}) {{\n{lines}  }}\n"
        return f"module attributes {{{attributes}}} {{\n{function}}}\n"

    def _place(self, name: str, register: Type) -> tuple[str, Type]:
        self.define("%c0", _INDEX)
        self._arguments[name] = ptr(register.element, "ub")
        return f"{name}[%c0]", self._arguments[name]

    def _element_under(self, mask: Type, preferred: str | None) -> str:
        elements = self._rules.elements
        bits = getattr(self._rules.granularities.get(mask.granularity or ""), "bits", None)
        names = sorted(elements, key=lambda name: name != preferred)
        return next((name for name in names if elements[name]["bits"] == bits), names[0])
