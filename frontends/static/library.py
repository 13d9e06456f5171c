"""What the evaluator knows of a frontend's package. Each language adds its own names."""

import ast
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial

from ptoas_check.frontends.common.calls import UNKNOWN, Argument, Call, NamedElement, Site, Unknown
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.common.translate import translate
from ptoas_check.frontends.static import arithmetic
from ptoas_check.frontends.static.conditions import Dependency, ancestors
from ptoas_check.frontends.static.findings import with_sources
from ptoas_check.frontends.static.kernel import KernelValue, OpFunction
from ptoas_check.frontends.static.objects import DTypeModel, Invocation, Model, SourceNode
from ptoas_check.frontends.static.scopes import Language
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.ir import OPAQUE, Block, Type, Value, vreg
from ptoas_check.validator.settings import ANY_VERSION, PTO
from ptoas_check.validator.source import Source, Sources


class DType(DTypeModel):
    """A dtype. Calling it makes a scalar."""

    def __init__(self, machine: PyMachine, element: str) -> None:
        self._machine = machine
        self.element = self.key = element

    def call(self, call: Invocation) -> object:
        return arithmetic.typed(self._machine, call.argument(0, ""), self.element)


class TypeName(Model):
    """The type of a register, a mask or a pointer."""

    is_data = True

    def __init__(self, type: Type | None, origin: Label | None = None) -> None:
        self.type, self.label = type, origin


class UncheckedOp(OpFunction):
    """A function whose op is not checked, for a `reason`. Its result has the type `result`."""

    exists = False

    def __init__(self, machine: PyMachine, reason: str, result: Type | None = None) -> None:
        self._machine, self._reason, self._result = machine, reason, result

    def call(self, call: Invocation) -> object:
        machine = self._machine
        machine.count(call.node, self._reason)
        machine.locate(call.node)
        machine.builder.opaque([])  # it may hold a flag or a barrier
        machine.escape(*call.arguments)
        return machine.opaque(self._result)


class _SurfaceFunction(OpFunction):
    """A function that the rules list under `surfaces`."""

    def __init__(self, library: "Library", name: str) -> None:
        self._library, self._name = library, name
        entries = library.surface.functions.get(name, [])
        self.exists = bool(entries)
        self._names_type = self.exists and bool(entries[0].declares)

    def on_escape(self) -> None:
        if self.origin and self.exists and not self._names_type:
            file, node = self.origin
            self._library.machine.coverage.count(file.span(node), "unknown code may call it")

    def call(self, call: Invocation) -> object:
        results = self._library.translate(self._name, call)
        if self._names_type:
            return TypeName(results[0].type, results[0].origin) if results else UNKNOWN
        if results is None:
            return self._library.machine.opaque(None) if self.exists else UNKNOWN
        values = tuple(map(KernelValue, results))
        return values[0] if len(values) == 1 else values or None


class OpNamespace(Model):
    """A frontend's namespace of vector ops. A condition that reads it may test for an op."""

    def __init__(self, machine: PyMachine, member: Callable[[str], object]) -> None:
        self._machine, self._member = machine, member
        self._dependency = Dependency(is_known=True)

    def on_read(self, file: PythonFile, node: ast.expr) -> None:
        self._machine.reads.append(self._dependency)

    def attribute(self, name: str) -> object:
        return UNKNOWN if name.startswith("_") else self._member(name)


class Library(Language):
    """The `Language` of one frontend."""

    language: str
    usual_compiler = PTO

    def __init__(self, machine: PyMachine) -> None:
        self.machine, self.builder = machine, machine.builder
        self.surface = surface_for(machine.settings.load_rules(), self.language)
        self._sources = Sources(Source(machine.file.path, machine.file.text))
        self._sessions: dict[str, Session] = {}

    @property
    def session(self) -> Session:
        """The session for the compiler that the code at hand meets."""
        machine, compiler = self.machine, self.machine.trace.compiler or self.usual_compiler
        if compiler not in self._sessions:
            settings = machine.settings._replace(compiler=compiler)
            session = self._sessions[compiler] = Session(settings, self.language, self._sources)
            session.builder = machine.builder
            machine.findings.sessions.append(session)
        return self._sessions[compiler]

    def write(self, variable: Value, value: Value, node: ast.expr) -> None:
        with self.checking():
            self.session.write(variable, value, self.machine.site(node))

    def lost_assignment(self, target: ast.Name, use: ast.Name | None) -> None:
        """Reports a register that a loop or branch rebinds: an error if `use` reads it later."""
        machine = self.machine
        fault = self.session.fault("lost-assignment", machine.site(target), value=f"`{target.id}`")
        if use is None:
            detail = "each iteration reads the first value"
            fault = fault._replace(severity="warning", detail=detail)
        else:
            label = Label(machine.scope.file.span(use), "it is read here, after that has ended")
            fault = fault._replace(related=(label, *fault.related))
        with self.checking():
            self.session.report([fault])

    def function(self, name: str) -> OpFunction:
        """Returns the function of this name in the language's surface."""
        return _SurfaceFunction(self, name)

    @contextmanager
    def checking(self, is_certain: Callable[[Diagnostic], bool] | None = None) -> Iterator[None]:
        """Records what the session reports meanwhile, under the path conditions at hand.

        An error is certain unless a condition may have tested something that was just read.
        """
        machine = self.machine
        with self.session.intercepting() as faults:
            yield
        for fault in () if machine.importing else faults:
            conditions, inputs = machine.path_conditions, machine.own_reads()
            sure = True
            if conditions and fault.severity == "error":
                sure = is_certain(fault) if is_certain else not self._may_be_tested(inputs)
            fault = with_sources(fault, inputs)
            machine.findings.add(self.session, machine.trace, fault, conditions, sure)

    def _may_be_tested(self, inputs: Sequence[Dependency]) -> bool:
        sources, conditions = ancestors(inputs), self.machine.path_conditions
        self.machine.spend_on(len(sources) * len(conditions))
        return any(condition.may_test(sources) for condition in conditions)

    def translate(self, name: str, call: Invocation) -> list[Value] | None:
        machine, trace = self.machine, self.machine.trace
        machine.spend(20 + len(machine.guards) // 16)
        site, conditions = machine.site(call.node, call.names), machine.path_conditions
        trace.session = self.session
        machine.findings.ops_built += 1
        trace.inputs.update(*call.inputs.values())
        trace.places[site.span] = min(trace.places.get(site.span, conditions), conditions, key=len)
        written = self._written(name, call, site)
        refusals = cache(partial(self._refusals, written, call))
        with self.checking(lambda fault: fault.code in refusals()):
            return self.translate_call(self.session, written)

    def translate_call(self, session: Session, call: Call) -> list[Value] | None:
        return translate(session, call)

    def _refusals(self, written: Call, call: Invocation) -> Collection[str]:
        """Returns the codes that a call earns in every version, whatever its tested arguments."""

        def untested(argument: Argument, given: object) -> Argument:
            return Argument(UNKNOWN) if self._may_be_tested(call.inputs_of(given)) else argument

        if self._may_be_tested(call.inputs.get(id(call.node), ())):
            return ()  # the choice of the function may have been tested
        self.machine.spend(40)
        session = Session(self.session.settings._replace(ptoas=ANY_VERSION), self.language)
        positional = list(map(untested, written.positional, call.positional))
        keywords = {key: untested(arg, call.keywords[key]) for key, arg in written.keywords.items()}
        with session.intercepting() as faults:
            self.translate_call(session, written._replace(positional=positional, keywords=keywords))
        return {fault.code for fault in faults if fault.severity == "error"}

    def _written(self, name: str, call: Invocation, site: Site) -> Call:
        written = call.node if isinstance(call.node, ast.Call) else ast.Call(call.node, [], [])
        nodes: list[ast.expr | None] = [*written.args]
        if len(nodes) != len(call.positional) or any(isinstance(n, ast.Starred) for n in nodes):
            nodes = [None] * len(call.positional)
        by_name = {keyword.arg: keyword.value for keyword in written.keywords}
        positional = list(map(self._argument, call.positional, nodes))
        keywords = {key: self._argument(v, by_name.get(key)) for key, v in call.keywords.items()}
        return Call(name, positional, keywords, site, call.complete)

    def _argument(self, value: object, node: ast.expr | None) -> Argument:
        text = self.machine.scope.file.short_text(node) if node else None
        if isinstance(value, tuple | list) and len(value) <= 2:
            return Argument(tuple(map(self.argument_value, value)), text)
        return Argument(self.argument_value(value), text, self.origin_of(value))

    def argument_value(self, value: object) -> object:
        """Converts a value of the evaluator to an argument for the translator."""
        if isinstance(value, KernelValue):
            return self._isolated(value.value) if value.kind in ("vreg", "mask") else value.value
        if isinstance(value, DType):
            return NamedElement(value.element)
        if value is None or isinstance(value, int | float | str | Unknown):
            return value
        return self.machine.escape(value)

    def _isolated(self, register: Value) -> Value:
        """Copies a register for a use that may not be built, so that use constrains no layout."""
        if _opaque_region(register.home) is _opaque_region(self.builder.block):
            return register
        if register.kind == "mask" and (op := register.producer) and "active_lanes" in op.roles:
            return register  # the compiler builds such a mask anew for each use
        copy = self.machine.opaque(register.type, KernelValue(register)).value
        copy.origin = register.origin
        return copy

    def origin_of_illegal(self, dtype: object, element: str | None) -> Label | None:
        """Returns where a memory's dtype was chosen, if no register can hold it."""
        is_illegal = self.session.checker.is_illegal(vreg(None, element))
        return self.origin_of(dtype) if is_illegal else None

    def origin_of(self, value: object) -> Label | None:
        origin: SourceNode | None = getattr(value, "origin", None)
        return origin and origin[0].choice(origin[1], getattr(value, "element", value))


def _opaque_region(block: Block | None) -> Block | None:
    """Returns the innermost region of an opaque op that holds `block`."""
    while block and block.parent and block.parent.name != OPAQUE:
        block = block.parent.block
    return block if block and block.parent else None
