"""The evaluator's state: where it is, what is certain there, and the IR that it has built."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import TypeVar

from ptoas_check.frontends.common.calls import UNKNOWN, Site, Unknown
from ptoas_check.frontends.common.syntax import PythonFile, callers
from ptoas_check.frontends.static.budget import Budget, ChargingBuilder
from ptoas_check.frontends.static.conditions import Dependency, Kind, PathCondition, Symbol
from ptoas_check.frontends.static.coverage import Coverage
from ptoas_check.frontends.static.findings import Findings, Trace
from ptoas_check.frontends.static.kernel import Foldable, KernelFrame, KernelValue, is_scalar
from ptoas_check.frontends.static.objects import Invocation, Model, Mutable
from ptoas_check.frontends.static.scopes import Language, NameScope
from ptoas_check.frontends.static.values import MAX_ITEMS, Cell, ListValue, contents
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir import Block, Operation, Type, Value
from ptoas_check.validator.settings import Settings

_DEEPEST_JOIN = 3
_M = TypeVar("_M", bound=Mutable)


class Exit(IntEnum):
    """The ways to leave a block, from the nearest destination to the farthest."""

    CONTINUE = 1
    BREAK = 2
    RETURN = 3


class RaisedError(Exception):
    """The followed code raises an exception."""


class SkippedError(RaisedError):
    """The followed code skips its test, which is no failure."""


#: The calls that led to some code, innermost first.
Callers = tuple[tuple[PythonFile, ast.expr], ...]
#: A command-line option: the name of its subcommand, and the call that adds it.
Option = tuple[str, ast.expr]


class PyMachine(Budget, ABC):
    """The state that the visitors of syntax and the models of objects share."""

    def __init__(self, file: PythonFile, settings: Settings) -> None:
        self.file, self.settings = file, settings
        self.scope = NameScope(file)
        self.libraries: dict[str, Language] = {}
        self.coverage = Coverage(file)
        self.findings = Findings()

        #: The functions of this file, as their definitions are reached.
        self.defined: list[Model] = []
        #: How many values each command-line option offers, and which of them this run takes if
        #: not the first. `None` leaves them all unknown.
        self.option_counts: dict[Option, int] = {}
        self.option_choices: Mapping[Option, int] | None = {}

        #: Whether an imported module is running. Its kernels belong to its own report.
        self.importing = False
        #: The functions that are running, outermost first.
        self.stack: tuple[tuple[ast.AST, Model], ...] = ()
        self.callers: Callers = ()
        self.conditions: tuple[PathCondition, ...] = ()
        #: The tests of known values that would have stopped the run, had they failed.
        self.guards: list[PathCondition] = []
        #: The variables that the enclosing statements, and the expression at hand, have read.
        self.reads: list[Dependency] = []
        #: The cells that have been read, while a lazy value is computed.
        self.watched: list[Cell] | None = None
        #: The time from which unknown code may have called the function that is being followed.
        self.escaped_at = 0
        # Only an object made since the innermost uncertain path began can change for certain.
        self._clock = self._uncertain_since = 0

        self.builder = ChargingBuilder(self)
        self.scalars = Scalars(settings.load_rules())
        self.trace = Trace()
        self.frame = KernelFrame()

    @abstractmethod
    def evaluate(self, node: ast.expr, names: tuple[str | None, ...] = ()) -> object:
        """Evaluates an expression, whose value will be assigned to `names`."""

    @abstractmethod
    def execute(self, statements: Sequence[ast.stmt]) -> Exit | None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: object) -> None: ...

    @abstractmethod
    def invoke(self, callee: object, call: Invocation) -> object: ...

    @abstractmethod
    def attribute(self, owner: object, name: str) -> object: ...

    @abstractmethod
    def external(self, path: str) -> object:
        """Returns the model of a dotted name from another package."""

    @abstractmethod
    def module(self, name: str, level: int) -> object:
        """Returns the module that an import names."""

    def evaluate_with_inputs(self, node: ast.expr) -> tuple[object, list[Dependency]]:
        """Returns an expression's value, and the variables that it has read."""
        first = len(self.reads)
        return self.evaluate(node), self.reads[first:]

    def take(self, branch: ast.expr) -> object:
        """Evaluates a part of an expression that other values may rule out."""
        self.coverage.live.add(branch)
        return self.evaluate(branch)

    def site(self, node: ast.expr | ast.stmt, names: tuple[str | None, ...] = ()) -> Site:
        file = self.scope.file
        return Site(file.span(node), names, callers(self.callers, file.path), self.trace.target)

    def locate(self, node: ast.expr | ast.stmt) -> None:
        """Places the ops that are built next at this node."""
        site = self.site(node)
        self.builder.span, self.builder.labels = site.span, site.callers

    def count(self, node: ast.expr, reason: str) -> None:
        """Counts the ops of an expression as unchecked."""
        if not self.importing:
            self.coverage.count(self.scope.file.span(node), reason)

    def hint(self, node: ast.Name | ast.arg, value: object) -> None:
        """Called with the value of each name that is read or assigned. An editor overrides it."""

    def bind(self, name: str, value: object, inputs: Iterable[Dependency] | None = None) -> None:
        """Binds a name. By default its value depends on all that has just been read."""
        scope = self.scope.homes.get(name, self.scope)
        value = Symbol() if value is UNKNOWN else value
        if name in scope.names and name in scope.dependencies:
            scope.dependencies[name].changed_at = self._clock
        if scope is self.scope:
            scope.names[name] = value
        else:
            self.put(scope, scope.names, name, value)
        if not isinstance(value, Model) or value.is_data:
            variable = scope.dependencies.get(name) or Dependency()
            variable.inputs.update(self.own_reads() if inputs is None else inputs)
            variable.is_known |= not isinstance(value, Unknown)
            variable.conditions, scope.dependencies[name] = self.conditions, variable

    def own_reads(self) -> list[Dependency]:
        return self.reads[self.scope.first_read :]

    def truth(self, value: object) -> bool | None:
        """Returns a value's truth, if the path so far or the compiler's folding decides it."""
        if is_scalar(value):
            constant = self.scalars.constant(value.value)
            return None if constant is None else bool(constant)
        if isinstance(value, Symbol):
            self.spend(len(self.conditions) // 2)
            return value.truth(self.conditions)
        if isinstance(value, Model):
            return value.truth
        return None if isinstance(value, Unknown) else bool(value)

    def condition(
        self, node: ast.expr | ast.stmt, inputs: Iterable[Dependency] = (), kind: Kind = Kind.TEST
    ) -> PathCondition:
        label = Label(self.scope.file.span(node), "it depends on this, which is not known")
        return PathCondition(label, inputs, kind)

    def conditions_for(
        self, node: ast.expr, value: object, holds: bool, inputs: list[Dependency]
    ) -> tuple[PathCondition, ...]:
        """Returns the conditions of the code that runs if the test at `node` gives `holds`."""
        if isinstance(value, Foldable):
            return (self.condition(node, kind=Kind.OPAQUE),)
        if isinstance(value, KernelValue):
            return ()  # both branches of a kernel's own condition are built
        condition = self.condition(node, inputs)
        condition.facts = value.facts(holds) if isinstance(value, Symbol) else {}
        return (condition,)

    @property
    def path_conditions(self) -> tuple[PathCondition, ...]:
        """All the reasons why an op at this point may never be built."""
        return (*self.guards, *self.conditions, *self.trace.assumed)

    def assume(self, *conditions: PathCondition, block: Block | None = None) -> None:
        """Notes that the code which follows may not run, or may run many times.

        Its ops go into `block`, or else into a new opaque op.
        """
        self._uncertain_since = self.tick()
        self.conditions += conditions
        self.builder.block = block or self.builder.opaque([]).add_region()

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Returns to the scope and the assumptions at hand, on leaving the block."""
        place = self.scope, self.callers, self.stack, self.importing, self.watched
        path = self._uncertain_since, self.conditions, self.builder.block, self.frame
        try:
            yield
        finally:
            self.scope, self.callers, self.stack, self.importing, self.watched = place
            self._uncertain_since, self.conditions, self.builder.block, self.frame = path

    @contextmanager
    def assuming(self, *conditions: PathCondition, block: Block | None = None) -> Iterator[None]:
        with self.restoring():
            self.assume(*conditions, block=block)
            yield

    @contextmanager
    def tracing(self, name: str, trace: Trace) -> Iterator[Operation]:
        """Builds a function, and then has it analysed, unless it is left unfinished."""
        builder, outer = self.builder, self.trace
        self.trace, builder.target = trace, trace.target
        try:
            with self.restoring(), builder.inside(trace.module):
                attributes = {"pto.entry": True} if trace.is_kernel else {}
                with builder.function(name, [], attributes) as function, self.restoring():
                    self.frame = KernelFrame()
                    yield function
            self.findings.analyse(trace, self.path_conditions)
        finally:
            self.trace, builder.target = outer, outer.target

    def tick(self) -> int:
        """Returns a time that is later than all that has happened."""
        self._clock += 1
        return self._clock

    def new(self, made: _M) -> _M:
        made.created_at = self._clock
        return made

    def new_scope(self, file: PythonFile, parent: NameScope | None = None) -> NameScope:
        return self.new(NameScope(file, parent, first_read=len(self.reads)))

    def new_list(self, items: Iterable[object]) -> object:
        made = self.new(ListValue(items))
        self.spend_on(len(made))
        return made if len(made) <= MAX_ITEMS else self.escape(made)

    def can_change(self, mutable: Mutable) -> bool:
        """Whether a change made now is sure to happen, and only once."""
        return mutable.created_at >= self._uncertain_since

    def put(self, owner: Mutable, cells: dict[str, object], key: str, value: object) -> None:
        """Stores a value. If that may not happen, the cell keeps what both values agree on."""
        cells[key] = value if self.can_change(owner) else self.join(cells.get(key, UNKNOWN), value)

    def escape(self, *values: object) -> Unknown:
        """Hands `values` to unknown code, which may use their registers and change their lists."""
        operands = []
        for item in contents(values):
            self.spend(1)
            if isinstance(item, KernelValue) and item.kind != "scalar":
                operands.append(item.value)
            elif isinstance(item, Mutable):
                item.has_escaped = True
            if isinstance(item, Model):
                item.on_escape()
        if operands:
            self._opaque_op(operands, [])
        return UNKNOWN

    def opaque(self, type: Type | None, *sources: KernelValue) -> KernelValue:
        """Makes a value of the kernel of which only the type is known."""
        value = self._opaque_op([source.value for source in sources], [type]).results[0]
        if sources:
            value.name = sources[0].value.name
        return KernelValue(value)

    def _opaque_op(self, operands: Sequence[Value], types: Sequence[Type | None]) -> Operation:
        """Builds an opaque op, located at the producer of the register that it leaves unchecked."""
        builder, here = self.builder, self.builder.span
        made = (value.producer for value in operands if value.type and value.type.is_virtual)
        builder.span = next((op.span for op in made if op), here)
        op, builder.span = builder.opaque(operands, types), here
        return op

    def join(self, left: object, right: object, depth: int = 0) -> object:
        """Merges two possible values into one that keeps what they agree on."""
        if left is right:
            return left
        if isinstance(left, KernelValue) and isinstance(right, KernelValue):
            joined = self.opaque(common_type(left.value.type, right.value.type), left, right)
            self.trace.joins.append(joined.value)
            return joined
        if type(left) is type(right) and not isinstance(left, Mutable) and self.equal(left, right):
            return left
        if type(left) is tuple and type(right) is tuple and len(left) == len(right):
            self.spend(len(left))
            if depth < _DEEPEST_JOIN:
                return tuple(map(self.join, left, right, [depth + 1] * len(left)))
        return self.escape(left, right)


def common_type(left: Type | None, right: Type | None) -> Type | None:
    """Returns a type with only the parts on which two types agree."""
    if left is None or right is None or left.kind != right.kind:
        return None
    parts = (ours if ours == theirs else None for ours, theirs in zip(left, right, strict=True))
    return Type._make(parts)._replace(text="")
