"""Writes a function of the program IR as a PTODSL or TileLang kernel."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence

from ptoas_check.drift.calls import call_for
from ptoas_check.frontends.common.calls import NamedElement
from ptoas_check.frontends.common.surface import OFFSET, Surface, surface_for
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import Block, Operation, Type, Value, ptr
from ptoas_check.validator.ir.arith import integer_bits
from ptoas_check.validator.settings import Settings

_BUFFER_ELEMENTS = 4096
BUFFER_BYTES = 4 * _BUFFER_ELEMENTS

_PTODSL = """\
from ptodsl import pto


{helpers}@pto.jit(target={target}, mode="explicit", kernel_kind="vector")
def kernel({parameters}):
{memory}{body}

if __name__ == "__main__":
    print(kernel.compile().mlir_text())
"""
_TILELANG = """\
import tilelang
import tilelang.ascend.language as T


{helpers}@T.prim_func
def kernel({parameters}):
    with T.Kernel(1):
{memory}        with T.SimdVF():
{body}

if __name__ == "__main__":
    print(tilelang.lower(kernel, target="pto").kernel_source)
"""


class _InexpressibleError(Exception):
    """The language has no way to say this."""


def write_kernel(function: Operation, language: str, settings: Settings) -> str | None:
    """The text of a file that builds `function` when it is run, or `None` if the language cannot.

    An operand that no op makes is a pointer, a tile or a scalar, and the control flow is what
    `nesting` builds.
    """
    writer = _TileLang if language == "tilelang" else _Ptodsl
    try:
        return writer(surface_for(settings.load_rules(), language), settings).file(function)
    except _InexpressibleError:
        return None


class _Writer(ABC):
    template: str
    namespace: str
    loop: str
    #: What stands before the definition of a function that the kernel calls.
    helper = ""
    #: The indents of the statements that make memory, and of the ops.
    indents = 4, 4
    #: If not, a run-time scalar is read from memory.
    has_scalar_parameters = True
    #: Whether a buffer and its offset are one argument, `buffer[offset]`.
    indexes_buffers = False

    def __init__(self, surface: Surface, settings: Settings) -> None:
        self.surface, self._settings, self._scalars = surface, settings, Scalars(surface.rules)
        self.parameters: list[str] = []
        self._memory: list[str] = []
        self._helpers = ""
        #: Whether the op at hand may take a stride, which TileLang wants to be a constant.
        self._needs_constants = True
        self.names: dict[Value, str] = {}

    @abstractmethod
    def memory(self, name: str, type: Type, address: int) -> str | None:
        """The expression that makes a buffer, or `None` if it has become a parameter."""

    def declarations(self, values: Iterable[Value]) -> Iterable[str]:
        """What must come before the first assignment of variables that control flow changes."""
        return ()

    def file(self, function: Operation) -> str:
        if not (body := list(self._block(function.body))):
            raise _InexpressibleError
        memory, code = (
            "".join(f"{' ' * indent}{line}\n" for line in lines)
            for indent, lines in zip(self.indents, (self._memory, body), strict=True)
        )
        target, parameters = json.dumps(function.target), ", ".join(self.parameters)
        return self.template.format(
            target=target, helpers=self._helpers, parameters=parameters, memory=memory, body=code
        )

    def element(self, element: str | None) -> str:
        is_mask = element in self.surface.rules.granularities
        name = f"mask_{element}" if is_mask else self.surface.dtype_name(element or "")
        return _dotted(self.namespace, name or "")

    def _block(self, block: Block, variables: Sequence[str] = ()) -> Iterator[str]:
        """Writes a block's statements, and assigns what it yields to `variables`."""
        for op in block.operations:
            if op.name == "scf.for":
                yield from self._loop(op)
            elif op.name == "scf.if":
                yield from self._branch(op)
            elif op.name == "scf.yield":
                yield from map("{} = {}".format, variables, map(self._text, op.operands))
            elif op.callee:
                yield self._call(op, op.callee)
            elif op.name == "arith.cmpi":
                self.names[op.results[0]] = " > ".join(map(self._text, op.operands))
            elif self.surface.rules.op(op.name) and op.name != "pto.alloc_tile":
                yield from self._statements(op)

    def _loop(self, op: Operation) -> Iterator[str]:
        (counter, *carried), (_, stop, _, *inits) = op.body.arguments, op.operands
        variables = self._name(op.results)
        self.names.update(zip(carried, variables, strict=True))
        yield from self.declarations(op.results)
        yield from map("{} = {}".format, variables, map(self._text, inits))
        yield f"for {self._name([counter])[0]} in {self.loop}({self._text(stop)}):"
        yield from _indented(self._block(op.body, variables))

    def _branch(self, op: Operation) -> Iterator[str]:
        variables = self._name(op.results)
        yield from self.declarations(op.results)
        headers = f"if {self._text(op.operands[0])}:", "else:"
        for header, block in zip(headers, op.blocks, strict=True):
            if lines := _indented(self._block(block, variables)):
                yield from (header, *lines)

    def _call(self, call: Operation, callee: Operation) -> str:
        """Writes a call and its callee, in which an integer that must be constant is spelt out."""
        passed = {
            argument: operand
            for argument, operand in zip(callee.body.arguments, call.operands, strict=True)
            if self.has_scalar_parameters or not integer_bits(argument.type)
        }
        arguments = ", ".join(map(self._text, passed.values()))
        header = f"{self.helper}def {callee.symbol}({', '.join(self._name(passed))}):"
        self._helpers += "\n".join([header, *_indented(self._block(callee.body)), "\n\n"])
        return f"{callee.symbol}({arguments})"

    def _name(self, values: Collection[Value]) -> list[str]:
        for value in values:
            self.names[value] = f"v{len(self.names)}"
        return [self.names[value] for value in values]

    def _statements(self, op: Operation) -> Iterator[str]:
        if (call := call_for(op, self.surface, self._settings)) is None:
            raise _InexpressibleError
        rule, function, given = self.surface.rules.ops[op.name], call.function, call.arguments(op)
        self._needs_constants = rule.is_logical
        texts = {key: self._text(value) for key, value in given.items()}
        for key, value in given.items():
            if self.indexes_buffers and isinstance(value, Value) and value.kind == "ptr":
                texts[key] += f"[{texts.pop(OFFSET, 0)}]"
        targets = self._name(op.results)
        if function.updates:  # the function changes a variable in place
            (variable,), targets = targets, []
            yield from self.declarations(op.results)
            yield f"{variable} = {texts[function.updates]}"
            texts[function.updates] = variable
        elif function.returns:
            by_role = dict(zip(rule.common.results, targets, strict=False))
            targets = [by_role[role] for role in function.returns]
        arguments, in_order = [], True
        for parameter in function.parameters:
            in_order &= parameter.positional and parameter.name in texts
            if parameter.name in texts:
                arguments.append(("" if in_order else f"{parameter.name}=") + texts[parameter.name])
        name = function.name if "." in function.name else f"vmi.{function.name}"
        text = f"{_dotted(self.namespace, name.removeprefix('pto.'))}({', '.join(arguments)})"
        yield f"{', '.join(targets)} = {text}" if targets else text

    def _text(self, value: object) -> str:
        if isinstance(value, NamedElement):
            return self.element(value.name)
        if isinstance(value, tuple):
            return f"({', '.join(map(self._text, value))})"
        if isinstance(value, Value):
            return self.names.get(value) or self._free_value(value)
        if isinstance(value, str):
            return json.dumps(value)
        if isinstance(value, int | float):
            return repr(value)
        raise _InexpressibleError

    def _free_value(self, value: Value) -> str:
        type, name = value.type, f"v{len(self.names)}"
        if type is None or type.kind not in ("scalar", "ptr", "tile"):
            raise _InexpressibleError
        constant, element = self._scalars.constant(value), type.element
        if integer_bits(type) and not self.surface.dtype_name(element or ""):
            element = self.surface.literals.get("int")  # any integer will do: ops convert them
        if type.kind != "scalar":
            if made := self.memory(name, type, len(self._memory) * BUFFER_BYTES):
                self._memory.append(f"{name} = {made}")
        elif constant is None and self.has_scalar_parameters:
            self.parameters.append(f"{name}: {self.element(element)}")
        elif constant is None and integer_bits(type) and self._needs_constants:
            return f"{self.element(element)}(1)"
        elif constant is None:
            return f"{self._free_value(Value(ptr(element, 'ub')))}[0]"
        elif type.element == "index":
            return repr(constant)
        else:
            return f"{self.element(element)}({constant!r})"
        self.names[value] = name
        return name


def _dotted(namespace: str, name: str) -> str:
    """The file will be run, so a name from a rules file must be no more than a name."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise _InexpressibleError
    return f"{namespace}.{name}"


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class _Ptodsl(_Writer):
    template = _PTODSL
    namespace = "pto"
    loop = "range"

    def memory(self, name: str, type: Type, address: int) -> str | None:
        if (space := self.surface.space_name(type.space or "")) is None:
            raise _InexpressibleError
        dtype = self.element(type.element)
        if type.kind == "tile":
            shape, valid = [type.rows, type.cols], [type.valid_rows, type.valid_cols]
            if type.order != "row_major" or not all(size and size > 0 for size in shape + valid):
                raise _InexpressibleError
            sizes = f"shape={shape}, valid_shape={valid}"
            place = f"memory_space={json.dumps(space)}, addr={address}"
            return f"pto.alloc_tile({sizes}, dtype={dtype}, {place})"
        pointer = f"pto.ptr({dtype}, {json.dumps(space)})"
        if type.space == "gm":
            self.parameters.append(f"{name}: {pointer}")
            return None
        return f"pto.castptr(pto.i64({address}), {pointer})"


class _TileLang(_Writer):
    template = _TILELANG
    namespace = "T"
    loop = "T.serial"
    helper = "@T.macro\n"
    indents = 8, 12
    has_scalar_parameters = False
    indexes_buffers = True

    def memory(self, name: str, type: Type, address: int) -> str | None:
        if type.kind != "ptr" or (scope := self.surface.space_name(type.space or "")) is None:
            raise _InexpressibleError
        layout = f"({_BUFFER_ELEMENTS},), {self.element(type.element)}"
        if type.space == "gm":
            self.parameters.append(f"{name}: T.Tensor({layout})")
            return None
        return f"T.alloc_shared({layout}, scope={json.dumps(scope)})"

    def declarations(self, values: Iterable[Value]) -> Iterator[str]:
        for name, type in ((self.names[value], value.type) for value in values if value.type):
            dtype = self.element(type.element)
            if type.is_virtual:
                size = (type.lanes or 0) * self.surface.numbers_in_lane(type.element)
                yield f"{name} = T.vmi.alloc_var({dtype}, size={size})"
            else:
                yield f"{name} = T.simd.alloc_var({dtype})"
