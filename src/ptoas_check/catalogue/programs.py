"""Turns statements in shorthand IR into a whole kernel, as the examples of the rules need."""

import re
from collections.abc import Sequence

from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.ir import INDEX, NO_LAYOUT, Type, ptr, vreg
from ptoas_check.validator.ir.parser.reader import read_program
from ptoas_check.validator.ir.parser.scanner import RESULTS
from ptoas_check.validator.ir.parser.syntax import ParsedOperation
from ptoas_check.validator.ir.shorthand import spelt_out
from ptoas_check.validator.source import Source

_BARE_OP = re.compile(rf"^(?:{RESULTS}\s*=\s*)?(?=\w+(?![\w.]))")


def whole_program(statements: Sequence[str], rules: Rules, target: str | None = None) -> str:
    return SampleKernel(statements, rules).text(target)


class SampleKernel:
    """A module with one kernel around some statements.

    `%c8` is the index 8. A register that nothing defines is loaded and a mask is created; any
    other free value is an argument. Results are stored, so that the compiler cannot drop them.
    """

    #: What follows the function's arguments.
    attributes = ""

    def __init__(self, statements: Sequence[str], rules: Rules) -> None:
        self.rules, self.body = rules, list[str]()
        self.arguments: dict[str, Type] = {}
        self._constants: dict[str, str] = {}
        lines = [_BARE_OP.sub(rf"\g<0>{VMI_PREFIX}", spelt_out(line)) for line in statements]
        program = read_program(Source("", "\n".join(lines)), rules)
        ops = [op for op in program.walk() if isinstance(op, ParsedOperation)]
        for name, type in _free_values(ops).items():
            self.define(name, type)
        self.body += lines
        used = {value.name for op in ops for value in op.operands}
        for op in ops:
            for result in op.results:
                if result.name and result.type and result.name not in used:
                    used.add(result.name)
                    self.store(result.name, result.type, op)

    def define(self, name: str, type: Type) -> None:
        if type == INDEX and (constant := re.fullmatch(r"%c(\d+)", name)):
            self._constants[name] = f"{name} = arith.constant {constant[1]} : index"
        elif type.kind == "vreg" and type.layout == NO_LAYOUT:
            place, pointer = self.place(f"{name}_in", type.element)
            self.body.append(f"{name} = pto.vmi.vload {place} : {pointer} -> {type}")
        elif type.kind == "mask" and type.layout == NO_LAYOUT:
            self.define(count := f"%c{type.lanes}", INDEX)
            self.body.append(f"{name} = pto.vmi.create_mask {count} : index -> {type}")
        else:
            self.arguments[name] = type

    def store(self, name: str, type: Type, producer: ParsedOperation) -> None:
        if type.kind == "vreg":
            place, pointer = self.place(f"{name}_out", type.element)
            self.body.append(f"pto.vmi.vstore {name}, {place} : {type}, {pointer}")
        elif type.kind == "mask":
            data = vreg(type.lanes, self._element_under(type, producer), type.layout)
            self.define(f"{name}_data", data)
            place, pointer = self.place(f"{name}_out", data.element)
            operands = f"{name}_data, {place}, {name}"
            self.body.append(f"pto.vmi.vstore {operands} : {data}, {pointer}, {type}")

    def place(self, name: str, element: str | None) -> tuple[str, Type]:
        """Adds a buffer to the arguments. Returns the address of its start, and its type."""
        self.define("%c0", INDEX)
        self.arguments[name] = ptr(element, "ub")
        return f"{name}[%c0]", self.arguments[name]

    def text(self, target: str | None) -> str:
        arguments = ", ".join(f"{name}: {type}" for name, type in self.arguments.items())
        lines = "\n    ".join(["", *self._constants.values(), *self.body, "return"])
        function = f"  func.func @kernel({arguments}){self.attributes} {{{lines}\n  }}\n"
        target = target or self.rules.targets[-1]
        attributes = f'pto.target_arch = "{target}", pto.kernel_kind = #pto.kernel_kind<vector>'
        return f"module attributes {{{attributes}}} {{\n{function}}}\n"

    def _element_under(self, mask: Type, producer: ParsedOperation) -> str:
        """An element type that a mask fits: if possible, that of its producer's first register."""
        types, elements = producer.syntax.operand_types, self.rules.elements
        taken = [type.element for type in types if type and type.kind == "vreg"]
        bits = getattr(self.rules.granularities.get(mask.granularity or ""), "bits", None)
        names = sorted(elements, key=lambda name: name not in taken[:1])
        return next((name for name in names if elements[name].bits == bits), names[0])


def _free_values(ops: Sequence[ParsedOperation]) -> dict[str, Type]:
    defined = {value.name for op in ops for value in op.results}
    defined |= {value.name for op in ops for block in op.blocks for value in block.arguments}
    free: dict[str, Type] = {}
    for op in ops:
        types = dict(zip(op.operands, op.syntax.operand_types, strict=False))
        for value in op.operands:
            if value.name and value.name not in defined:
                free.setdefault(value.name, types.get(value) or INDEX)
    return free
