"""Executes loops. Python's own are unrolled where they can be, and a kernel's are built once."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.scalars import convert, number
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static.arithmetic import as_condition, constant
from ptoas_check.frontends.static.branches import fork, path
from ptoas_check.frontends.static.conditions import Dependency, PathCondition, contradicts
from ptoas_check.frontends.static.containers import is_stale
from ptoas_check.frontends.static.effects import assignments
from ptoas_check.frontends.static.kernel import KernelRange, KernelValue, Variable
from ptoas_check.frontends.static.operators import fold
from ptoas_check.frontends.static.regions import Bindings, before, counting, framed, start_stop_step
from ptoas_check.frontends.static.scopes import Language
from ptoas_check.frontends.static.state import Exit, PyMachine, RaisedError
from ptoas_check.frontends.static.values import items_of
from ptoas_check.validator.ir import INDEX, Operation, Value

_Loop = ast.For | ast.AsyncFor | ast.While

#: A loop that has used this many steps is not unrolled further.
STEPS_FOR_A_LOOP = 40_000
#: Positions among the operands of an `scf.for`.
_STOP, _STEP = 1, 2


def execute_for(machine: PyMachine, node: ast.For | ast.AsyncFor) -> Exit | None:
    iterable, language = machine.evaluate(node.iter), machine.scope.language
    if language and isinstance(iterable, range):
        iterable = KernelRange([[iterable.start, iterable.stop, iterable.step]])
    if language and isinstance(iterable, KernelRange) and isinstance(node, ast.For):
        _KernelLoop(machine, language, node).build_for(node, iterable)
        return machine.execute(node.orelse)
    if (items := items_of(iterable)) is None:
        machine.escape(iterable)
        return _summarised(machine, node)
    machine.reads.append(Dependency(is_known=True))  # the parts of an item belong together

    def iterations() -> Iterator[bool]:
        for item in iterable if isinstance(iterable, list) else items:  # a list may grow
            if is_stale(machine, iterable):
                machine.escape(iterable)
                yield False
            machine.assign(node.target, item)
            yield True

    return _unrolled(machine, node, iterations())


def execute_while(machine: PyMachine, node: ast.While) -> Exit | None:
    def iterations() -> Iterator[bool | None]:
        first = len(machine.reads)
        while (holds := machine.truth(machine.evaluate(node.test))) is not False:
            yield holds
            del machine.reads[first:]

    if language := machine.scope.language:
        _KernelLoop(machine, language, node).build_while(node)
        return machine.execute(node.orelse)
    return _unrolled(machine, node, iterations())


@contextmanager
def _own_jumps(machine: PyMachine) -> Iterator[set[object]]:
    scope = machine.scope
    outer, scope.jumps, may_have_jumped = scope.jumps, set(), scope.may_have_jumped
    try:
        yield scope.jumps
    finally:
        scope.jumps = outer | (scope.jumps & {Exit.RETURN})
        scope.may_have_jumped = may_have_jumped


def _unrolled(machine: PyMachine, node: _Loop, iterations: Iterable[bool | None]) -> Exit | None:
    """Unrolls a Python loop. `iterations` yields `True` for each one that is sure to run."""
    limit, start = machine.steps_left - STEPS_FOR_A_LOOP, machine.conditions
    machine.coverage.rule_out(node.body)  # until an iteration reaches it
    with _own_jumps(machine) as jumps:
        for runs in iterations:
            if not runs or machine.steps_left < limit:
                _forget(machine, assignments(node))
                return _summarised(machine, node)
            bindings = Bindings(machine, node)
            with machine.restoring():
                exit, assumed = machine.execute(node.body), machine.conditions[len(start) :]
            if jumps - {Exit.RETURN}:
                _widen(machine, bindings)
            if jumps - {Exit.CONTINUE}:  # the iterations to come depend on it
                machine.assume(*assumed[len(machine.conditions) - len(start) :])
            if exit in (Exit.BREAK, Exit.RETURN) and Exit.CONTINUE not in jumps:
                return exit if exit is Exit.RETURN and Exit.BREAK not in jumps else None
            jumps.discard(Exit.CONTINUE)
        if Exit.BREAK in jumps:
            return _maybe_else(machine, node)
    return machine.execute(node.orelse)


def _summarised(machine: PyMachine, node: _Loop) -> Exit | None:
    """Follows one iteration of a Python loop that runs an unknown number of times."""
    bindings, returns = Bindings(machine, node), len(machine.scope.returned)
    # If it raises, then the loop has no iterations or the program ends.
    with suppress(RaisedError), _own_jumps(machine), machine.assuming():
        if not isinstance(node, ast.While):
            machine.assign(node.target, UNKNOWN)
            machine.execute(node.body)
        elif machine.truth(machine.evaluate(node.test)) is not False:
            machine.execute(node.body)
    _widen(machine, bindings)
    if len(machine.scope.returned) > returns:
        machine.scope.returned.append(UNKNOWN)
        machine.assume(machine.condition(node, machine.scope.result_inputs))
    return _maybe_else(machine, node)


def _maybe_else(machine: PyMachine, node: _Loop) -> Exit | None:
    condition = machine.condition(node, machine.own_reads())
    paths = [path(machine, block, condition) for block in (node.orelse, ())]
    return fork(machine, node, paths) if node.orelse else None


def _widen(machine: PyMachine, bindings: Bindings) -> None:
    """Forgets all but the types of kernel values, after an iteration that may be cut short."""
    for name, now in bindings.now().items():
        start = bindings.before.get(name)
        if isinstance(now, KernelValue) and isinstance(start, KernelValue):
            machine.scope.names[name] = machine.join(start, now)
        else:
            _forget(machine, [name])


def _forget(machine: PyMachine, names: Iterable[str]) -> None:
    for name in names:
        if not isinstance(held := machine.scope.names.get(name), Variable):
            machine.bind(name, machine.escape(held))


class _LoopEntry(KernelValue):
    """The value of a name at the start of an iteration."""

    def __init__(self, machine: PyMachine, value: Value) -> None:
        super().__init__(value)
        self._machine = machine
        #: The path conditions under which the name is read.
        self.reads: set[Sequence[PathCondition]] = set()

    def on_read(self, file: PythonFile, node: ast.expr) -> None:
        self.reads.add(self._machine.conditions)

    def may_be_read_under(self, conditions: Sequence[PathCondition]) -> bool:
        facts = {key: value for condition in conditions for key, value in condition.facts.items()}
        return any(not contradicts(read, facts) for read in self.reads)


class _KernelLoop:
    """A kernel's loop. PTODSL carries the names that its body assigns, and TileLang does not."""

    def __init__(self, machine: PyMachine, language: Language, node: _Loop) -> None:
        self._machine, self._language, self._node = machine, language, node
        self._bindings = Bindings(machine, node)
        counters = assignments(node.target) if isinstance(node, ast.For) else ()
        self._held = {k: v for k, v in self._bindings.before.items() if k not in counters}
        self._variables: dict[str, Value] = {}
        self._entering: dict[str, _LoopEntry] = {}
        machine.locate(node.test if isinstance(node, ast.While) else node.iter)
        for name, held in self._held.items():
            if language.carries and isinstance(held, KernelValue):
                self._variables[name] = machine.builder.declare(held.value.type, name)
                machine.builder.write(self._variables[name], held.value)

    def build_for(self, node: ast.For, loop: KernelRange) -> None:
        machine, type = self._machine, self._language.counter_type
        with framed(machine, node), _own_jumps(machine) as jumps, ExitStack() as stack:
            if loop.unrolls and self._unroll(node, loop.ranges[0]):
                return
            ops: list[Operation] = []
            if loop.is_serial and not loop.unrolls:
                ops = [stack.enter_context(counting(machine, bounds)) for bounds in loop.ranges]
            else:
                stack.enter_context(machine.assuming())
            counters = [op.body.arguments[0] for op in ops]
            targets = node.target.elts if isinstance(node.target, ast.Tuple) else [node.target]
            for counter, target in zip(counters, targets, strict=False):
                counter.name = getattr(target, "id", None)
            values = [KernelValue(convert(machine.builder, counter, type)) for counter in counters]
            values = values or [machine.opaque(type) for _ in loop.ranges]
            self._iteration(values[0] if len(values) == 1 else tuple(values) or UNKNOWN)
            for op in ops if jumps - {Exit.CONTINUE} else ():
                _make_unknown(machine, op, _STOP)
            # A loop that the frontend rewrites may count down, which an `scf.for` may not.
            for op in ops if jumps or node.orelse or self._language.normalises_loops else ():
                if (machine.scalars.constant(op.operands[_STEP]) or 0) < 0:
                    _make_unknown(machine, op, _STEP)
        self._leave()

    def _unroll(self, node: ast.For, bounds: Sequence[object]) -> bool:
        """Unrolls a loop with constant bounds. Returns whether it built every iteration."""
        machine, limit = self._machine, self._machine.steps_left - STEPS_FOR_A_LOOP
        constants = [constant(machine, bound) for bound in start_stop_step(bounds)]
        counts = items_of(fold(range, *constants)) or ()
        for count in counts:
            assert isinstance(count, int)
            if machine.steps_left < limit or machine.scope.jumps - {Exit.CONTINUE}:
                return False
            with machine.assuming(block=machine.builder.block):
                counter = number(machine.builder, count, self._language.counter_type)
                self._iteration(KernelValue(counter))
        return bool(counts)

    def build_while(self, node: ast.While) -> None:
        machine = self._machine
        with framed(machine, node), _own_jumps(machine):
            test, body = machine.builder.while_loop().blocks
            with machine.builder.inside(test):
                self._enter()
                condition = as_condition(machine, machine.evaluate(node.test))
                machine.builder.create("scf.condition", [condition.value])
            with machine.builder.inside(body):
                with machine.assuming(block=body):
                    self._iteration(None)
                machine.builder.create("scf.yield")
        self._leave()

    def _enter(self) -> None:
        machine, names = self._machine, self._machine.scope.names
        for name, held in self._held.items():
            if name in self._variables:
                held = KernelValue(machine.builder.read(self._variables[name]))
            elif self._language.carries:
                is_number = isinstance(held, int | float)
                held = machine.opaque(None) if is_number else machine.escape(held)
            if isinstance(held, KernelValue) and (name in self._variables or held.is_register):
                held = self._entering[name] = _LoopEntry(machine, held.value)
            names[name] = held

    def _iteration(self, counter: object) -> None:
        machine, node = self._machine, self._node
        self._enter()
        with suppress(RaisedError), machine.restoring():
            if isinstance(node, ast.For):
                for name in assignments(node.target):
                    machine.scope.names.pop(name, None)  # a counter is never stored in a variable
                machine.assign(node.target, counter)
            if exit := machine.execute(node.body):
                machine.scope.jumps.add(exit)
        maybe_variables = machine.scope.maybe_variables
        for name, entering in self._entering.items():
            leaving, target = machine.scope.names.get(name), self._bindings.targets[name]
            if leaving is entering:
                machine.scope.names[name] = self._held[name]
            elif name in self._variables and isinstance(target, ast.Name):
                self._carry(target, entering, leaving)
            elif isinstance(target, ast.Name) and name not in maybe_variables:
                assigned = machine.scope.dependencies.get(name, Dependency())
                if entering.may_be_read_under(assigned.conditions):
                    self._language.lost_assignment(target, None)

    def _carry(self, target: ast.Name, entering: _LoopEntry, leaving: object) -> None:
        """Carries a name into the next iteration. If the body reads it, it must keep its type."""
        machine, variable = self._machine, self._variables[target.id]
        type = leaving.value.type if isinstance(leaving, KernelValue) else None
        must_fit = entering.reads and entering.is_register
        if isinstance(leaving, KernelValue) and must_fit:
            leaving.on_read(machine.scope.file, target)  # by the next iteration
        if isinstance(leaving, KernelValue) and (must_fit or type == variable.type):
            self._language.write(variable, leaving.value, target)
            return
        if entering.reads:
            machine.builder.write(variable, machine.opaque(variable.type).value)
        if must_fit:
            machine.escape(leaving)
        else:
            del self._variables[target.id]
            self._held[target.id] = leaving

    def _leave(self) -> None:
        machine, names = self._machine, self._machine.scope.names
        for name, held in self._held.items() if self._language.carries else ():
            if name in self._variables:
                names[name] = KernelValue(machine.builder.read(self._variables[name]))
            elif isinstance(held, KernelValue):
                names[name] = machine.join(self._bindings.before[name], held)
            elif isinstance(held, int | float):
                names[name] = machine.opaque(None)
            else:
                names[name] = machine.escape(names.get(name))


def _make_unknown(machine: PyMachine, loop: Operation, position: int) -> None:
    with before(machine, loop):
        unknown = machine.opaque(INDEX).value
    loop.operands = [*loop.operands[:position], unknown, *loop.operands[position + 1 :]]
