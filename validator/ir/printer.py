"""Prints IR as MLIR text.

Functions and control flow are printed from their structure, so a pass may change them in place.
Any other op that was read from text prints as it was read, with the current names of its operands.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir import statements
from ptoas_check.validator.ir.core import (
    VERBATIM,
    Block,
    FunctionType,
    Operation,
    Program,
    Region,
    Value,
)
from ptoas_check.validator.ir.dialects import assembly_of
from ptoas_check.validator.ir.parser.syntax import ParsedOperation
from ptoas_check.validator.ir.respelling import Respelling
from ptoas_check.validator.ir.statements import dictionary, results, symbol, types
from ptoas_check.validator.ir.types import INDEX

_INDENT = "  "
_AS_WRITTEN = Respelling()
#: An op's text, cut at its regions.
_Pieces = Sequence[str]


def print_program(program: Program, rules: Rules, spelling: Respelling = _AS_WRITTEN) -> str:
    return "// -----\n".join(print_ops(section, rules, spelling) for section in program.sections)


def print_ops(ops: Iterable[Operation], rules: Rules, spelling: Respelling = _AS_WRITTEN) -> str:
    printer = _Printer(rules, spelling)
    for op in ops:
        printer.op(op, "")
    return "".join(f"{line}\n" for line in printer.lines)


class _Names:
    """Gives each value of a function a legal name of its own, as near to its hint as it can."""

    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._uses_of_stem: Counter[str] = Counter()

    def __call__(self, value: Value) -> str:
        if value not in self._names:
            name = stem = _stem(value)
            while name in self._taken:
                self._uses_of_stem[stem] += 1
                name = f"{'v' * stem.isdigit()}{stem}_{self._uses_of_stem[stem]}"
            self._taken.add(name)
            self._names[value] = f"%{name}"
        return self._names[value]


def _stem(value: Value) -> str:
    hint = re.sub(r"[^\w$.\-]+", "_", (value.name or "").lstrip("%"), flags=re.ASCII).strip("_")
    if hint:
        return hint[:40] if hint.isdigit() or not hint[0].isdigit() else f"v{hint[:40]}"
    op = value.producer
    if op and op.name == "arith.constant" and type(number := op.attributes["value"]) is int:
        return f"c{number}" if value.type == INDEX else f"c{number}_{value.type}"
    return "v" if op else "arg"


class _Printer:
    def __init__(self, rules: Rules, spelling: Respelling) -> None:
        self.lines: list[str] = []
        self._rules, self._spelling = rules, spelling
        self._name = _Names()
        self._labels: dict[Block, str] = {}

    def op(self, op: Operation, indent: str) -> None:
        if op.name == VERBATIM:
            if op.attributes.get("trailing") and self.lines:
                self.lines[-1] += f"  {op.attributes['text']}"
            else:
                self.lines.append(f"{indent}{op.attributes['text']}")
            return
        outer = self._name
        if op.name == "func.func":
            self._name = _Names()
        defined = f"{self._list(op.results)} = " if op.results else ""
        declared = self._pieces(op)
        self.lines.append(f"{indent}{defined}{declared[0]}")
        for at, (region, after) in enumerate(zip(op.regions, declared[1:], strict=True)):
            in_header = not at and any(
                self._name(value) in declared[0] for value in op.body.arguments
            )
            self._region(region, indent, in_header)
            self.lines.append(f"{indent}}}{after}")
        self._name = outer

    def _region(self, region: Region, indent: str, has_header: bool) -> None:
        self.lines[-1] += "{"
        self._labels |= {block: f"^{block.label or f'bb{at}'}" for at, block in enumerate(region)}
        for at, block in enumerate(region):
            if at or (block.arguments and not has_header):
                arguments = f"({self._declarations(block.arguments)})" if block.arguments else ""
                self.lines.append(f"{indent}{self._labels[block]}{arguments}:")
            for op in block.operations:
                self.op(op, indent + _INDENT)

    def _pieces(self, op: Operation) -> _Pieces:
        spell = None if op.is_opaque else _STRUCTURED.get(op.name)
        parsed = op if isinstance(op, ParsedOperation) else None
        if parsed and spell is None and self._spelling.keeps_text(parsed, self._rules):
            return parsed.written(self._name)
        *pieces, last = spell(self, op) if spell else self._plain(op)
        location = parsed and parsed.written_location()
        return [*pieces, f"{last} loc({location})" if location else last]

    def _plain(self, op: Operation) -> _Pieces:
        if op.regions:
            operands = f"({self._list(op.operands)})" if op.operands else ""
            between = [" "] * (len(op.regions) - 1)
            return [f"{op.name}{operands} ", *between, dictionary(op)]
        in_full = self._spelling.types_offset(op, self._rules)
        return [statements.statement(assembly_of(op.name, self._rules), op, self._name, in_full)]

    def _list(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self._name, values))

    def _declarations(self, values: Iterable[Value]) -> str:
        return ", ".join(
            f"{self._name(value)}: {value.type}{statements.entries(value.attributes, {})}"
            for value in values
        )

    def _bindings(self, arguments: Sequence[Value], inits: Sequence[Value]) -> str:
        pairs = zip(arguments, inits, strict=True)
        return ", ".join(f"{self._name(argument)} = {self._name(init)}" for argument, init in pairs)

    def module(self, op: Operation) -> _Pieces:
        name = f" {symbol(op.symbol)}" if op.symbol else ""
        return [f"module{name}{_attributes(op, ['sym_name'])} ", ""]

    def function(self, op: Operation) -> _Pieces:
        signature, visibility = op.attributes["function_type"], op.attributes.get("sym_visibility")
        assert isinstance(signature, FunctionType)
        inputs = ", ".join(map(str, signature.inputs))
        arguments = self._declarations(op.body.arguments) if op.regions else inputs
        returned = f" -> {results(signature.results)}" if signature.results else ""
        header = f"func.func {f'{visibility} ' if visibility else ''}{symbol(op.symbol or '')}"
        inline = ("sym_name", "sym_visibility", "function_type")
        header += f"({arguments}){returned}{_attributes(op, inline)}"
        return [f"{header} ", ""] if op.regions else [header]

    def call(self, op: Operation) -> _Pieces:
        made = results([value.type for value in op.results])
        head = f"func.call {symbol(op.symbol or '')}({self._list(op.operands)})"
        return [f"{head}{dictionary(op, ['callee'])} : ({types(op.operands)}) -> {made}"]

    def modelled(self, op: Operation) -> _Pieces:
        return [self._plain(op)[0].removeprefix("func.")]

    def for_loop(self, op: Operation) -> _Pieces:
        (counter, *carried), (start, stop, step, *inits) = op.body.arguments, op.operands
        bounds = (
            f"{self._bindings([counter], [start])} to {self._name(stop)} step {self._name(step)}"
        )
        header = f"scf.for {'unsigned ' * ('unsignedCmp' in op.attributes)}{bounds}"
        if inits:
            header += f" iter_args({self._bindings(carried, inits)}){_yields(op)}"
        header += "" if counter.type == INDEX else f" : {counter.type}"
        return [f"{header} ", dictionary(op, ["unsignedCmp"])]

    def while_loop(self, op: Operation) -> _Pieces:
        bindings = f" ({self._bindings(op.body.arguments, op.operands)})" if op.operands else ""
        signature = f"({types(op.operands)}) -> ({types(op.results)})"
        return [f"scf.while{bindings} : {signature} ", " do ", _attributes(op)]

    def if_else(self, op: Operation) -> _Pieces:
        others = [" else "] * (len(op.regions) - 1)
        return [f"scf.if {self._name(op.operands[0])}{_yields(op)} ", *others, dictionary(op)]

    def switch(self, op: Operation) -> _Pieces:
        cases = op.attributes["cases"]
        assert isinstance(cases, tuple)
        first, *rest = (*(f" case {case} " for case in cases), " default ")
        made = f" -> {types(op.results)}" if op.results else ""
        head = f"scf.index_switch {self._name(op.operands[0])}{dictionary(op, ['cases'])}"
        return [f"{head}{made}{first}", *rest, ""]

    def execute_region(self, op: Operation) -> _Pieces:
        return [f"scf.execute_region{_yields(op)} ", dictionary(op)]

    def branch(self, op: Operation) -> _Pieces:
        targets = []
        for block, passed in op.successors:
            values = op.operands[passed]
            listed = f"({self._list(values)} : {types(values)})" if values else ""
            targets.append(self._labels[block] + listed)
        if op.name == "cf.switch":
            keys = (
                "default",
                *statements.numbers(op.attributes.get("case_values"), len(targets) - 1),
            )
            cases = ", ".join(f"{key}: {target}" for key, target in zip(keys, targets, strict=True))
            return [f"cf.switch {self._name(op.operands[0])} : {op.operands[0].type}, [{cases}]"]
        condition = [self._name(op.operands[0])] if op.name == "cf.cond_br" else []
        return [f"{op.name} {', '.join([*condition, *targets])}"]


def _attributes(op: Operation, inline: Collection[str] = ()) -> str:
    return f" attributes{text}" if (text := dictionary(op, inline)) else ""


def _yields(op: Operation) -> str:
    return f" -> ({types(op.results)})" if op.results else ""


_STRUCTURED: dict[str, Callable[[_Printer, Operation], _Pieces]] = {
    "builtin.module": _Printer.module,
    "func.func": _Printer.function,
    "func.call": _Printer.call,
    "scf.for": _Printer.for_loop,
    "scf.while": _Printer.while_loop,
    "scf.if": _Printer.if_else,
    "scf.index_switch": _Printer.switch,
    "scf.execute_region": _Printer.execute_region,
    **dict.fromkeys(("func.return", "scf.yield", "scf.condition"), _Printer.modelled),
    **dict.fromkeys(("cf.br", "cf.cond_br", "cf.switch"), _Printer.branch),
}
