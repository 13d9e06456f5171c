"""Executes the statements that may go more than one way: `if`, `match`, `with` and `try`."""

import ast
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial, reduce
from typing import Any, NamedTuple, cast

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.surface import LANGUAGES
from ptoas_check.frontends.common.syntax import PythonFile, called_name, descendants
from ptoas_check.frontends.static.arithmetic import as_condition
from ptoas_check.frontends.static.conditions import Dependency, Kind, PathCondition, Symbol
from ptoas_check.frontends.static.effects import assignments, root_name
from ptoas_check.frontends.static.functions import Decorated, PyFunction
from ptoas_check.frontends.static.kernel import Expired, Foldable, KernelValue
from ptoas_check.frontends.static.objects import Model, Suppressor
from ptoas_check.frontends.static.operators import compare
from ptoas_check.frontends.static.regions import Bindings, before, framed
from ptoas_check.frontends.static.state import Exit, PyMachine, RaisedError, SkippedError
from ptoas_check.validator.ir import I1, Block, Operation, Value

_CATCH_ALL = {"Exception", "BaseException"}
#: The errors with which the frontends refuse a kernel.
_REFUSAL = r"(Assertion|Internal|MLIR|Runtime|TVM|Type|Value)Error"

_Import = ast.Import | ast.ImportFrom


class Path(NamedTuple):
    """One way through a statement."""

    run: Callable[[], Exit | None]
    conditions: Sequence[PathCondition]


def path(machine: PyMachine, block: Sequence[ast.stmt], *conditions: PathCondition) -> Path:
    return Path(partial(machine.execute, block), conditions)


def execute_if(machine: PyMachine, node: ast.If) -> Exit | None:
    first = len(machine.reads)
    test, inputs = machine.evaluate_with_inputs(node.test)
    machine.scope.result_inputs.update(inputs)
    if (holds := machine.truth(test)) is not None:
        if not isinstance(test, Symbol):
            machine.coverage.rule_out(node.orelse if holds else node.body)
        return machine.execute(node.body if holds else node.orelse)
    del machine.reads[first:]
    arms = {True: node.body, False: node.orelse}
    if isinstance(test, KernelValue) and not isinstance(test, Foldable) and machine.scope.language:
        machine.locate(node.test)
        op = machine.builder.if_else(as_condition(machine, test).value)
        return fork(machine, node, [path(machine, arm) for arm in arms.values()], op)
    if any(isinstance(arm[-1], ast.Raise) for arm in arms.values() if arm):
        _add_guard(machine, node.test)
    conditions = partial(machine.conditions_for, node.test, test, inputs=inputs)
    return fork(machine, node, [path(machine, arms[holds], *conditions(holds)) for holds in arms])


def execute_after_jump(machine: PyMachine, rest: Sequence[ast.stmt]) -> Exit | None:
    """Executes what follows a run-time `break` or `continue`, which PTODSL puts in a branch."""
    branch = machine.builder.if_else(machine.opaque(I1).value)
    statement = ast.copy_location(ast.If(ast.Constant(True), list(rest), []), rest[0])
    return fork(machine, statement, [path(machine, rest), path(machine, ())], branch)


def execute_assert(machine: PyMachine, node: ast.Assert) -> None:
    if (holds := machine.truth(machine.evaluate(node.test))) is False:
        raise RaisedError
    if holds is None:
        _add_guard(machine, node.test)


def _add_guard(machine: PyMachine, test: ast.expr) -> None:
    """Records a check such as `assert supported(n)`, which may stop the program for this `n`."""
    scope = machine.scope
    known = (name for name in _asked_about(test) if machine.is_plain(scope.get(name)))
    if inputs := [*filter(None, (scope.home_of(name).dependencies.get(name) for name in known))]:
        machine.guards.append(machine.condition(test, inputs))


def _asked_about(test: ast.expr) -> list[str]:
    """Returns the names in `supports(name)` and `name in supported`."""
    if isinstance(test, ast.UnaryOp):
        return _asked_about(test.operand)
    if isinstance(test, ast.BoolOp):
        return [name for part in test.values for name in _asked_about(part)]
    asked = [*test.args, *(k.value for k in test.keywords)] if isinstance(test, ast.Call) else []
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.In | ast.NotIn):
        asked = [test.left]
    return [test.id for test in asked if isinstance(test, ast.Name)]


def fork(
    machine: PyMachine, node: ast.stmt, paths: Sequence[Path], branch: Operation | None = None
) -> Exit | None:
    """Follows each path from the same start, and keeps what their ends agree on.

    They are the regions of `branch` if the kernel chooses between them, and else of an opaque op.
    """
    op, bindings = branch or machine.builder.opaque([]), Bindings(machine, node)
    scope, ends, exits = machine.scope, [], []
    may_have_jumped = scope.may_have_jumped
    # PTODSL makes a flag of a jump, so an arm that jumps still gives the branch its results.
    has_results = bool(branch and scope.language and scope.language.carries)
    for at, (run, conditions) in enumerate(paths):
        block = op.blocks[at] if branch else op.add_region()
        frame = framed(machine, node) if branch else nullcontext()
        scope.may_have_jumped = False
        try:
            with machine.assuming(*conditions, block=block), frame:
                exit = run()
            if exit is None or has_results:
                ends.append((conditions, bindings.now()))
            elif exit is not Exit.RETURN:
                machine.escape(*bindings.changed().values())
            if exit is not None:
                exits.append(exit)
                scope.jumps.add(exit)
        except SkippedError:
            tests = (condition for condition in conditions if condition.kind is Kind.TEST)
            machine.guards += [tested for tested in tests if tested.tests_known_values]
        except RaisedError:
            pass  # then the program ends, so what follows is as sure as it was
        finally:
            bindings.restore()
            may_have_jumped |= scope.may_have_jumped
    scope.may_have_jumped = may_have_jumped or (has_results and bool(exits))
    if not ends and not exits:
        raise RaisedError
    inputs = {read for _, conditions in paths for test in conditions for read in test.inputs}
    for name, target in bindings.targets.items():
        values = [names[name] for _, names in ends if name in names]
        if any(value is not bindings.before.get(name, ends) for value in values):
            scope.names[name] = _merged(machine, branch, target, values)
            scope.dependencies.setdefault(name, Dependency()).inputs.update(inputs)
    if exits and ends and not branch:
        machine.assume(*ends[0][0])  # the conditions of the first path that goes on
    elif exits and ends and not has_results:
        machine.assume(block=machine.builder.if_else(machine.opaque(I1).value).body)
    goes_on = len(ends) > (len(exits) if has_results else 0)
    return None if goes_on else min(exits)


def _merged(
    machine: PyMachine, branch: Operation | None, target: ast.AST, values: Sequence[object]
) -> object:
    """Merges the values that the paths have given one name."""
    builder, language = machine.builder, machine.scope.language
    if branch and (expired := [value for value in values if isinstance(value, Expired)]):
        return expired[0]
    given = [value for value in values if isinstance(value, KernelValue)]
    is_carried = language and language.carries and len(given) == 2
    if not (branch and is_carried and isinstance(target, ast.Name)):
        return reduce(machine.join, values)
    first, second = given
    if first.value.type == second.value.type:
        with before(machine, branch):
            variable = builder.declare(first.value.type, target.id)
        for block, result in zip(branch.blocks, given, strict=True):
            with builder.inside(block):
                builder.write(variable, result.value)
        return KernelValue(builder.read(variable))
    are_registers = first.is_register and second.is_register
    return _Mismatched(machine, target, given) if are_registers else machine.join(first, second)


class _Mismatched(KernelValue):
    """The join of registers of two types. Reading it is a fault."""

    def __init__(self, machine: PyMachine, target: ast.Name, pair: Sequence[KernelValue]) -> None:
        super().__init__(cast(KernelValue, machine.join(pair[0], pair[1])).value)
        self._machine, self._scope, self._target = machine, machine.scope, target
        self._variable, self._second = Value(pair[0].value.type, target.id), pair[1].value

    def on_read(self, file: PythonFile, node: ast.expr) -> None:
        machine = self._machine
        if machine.scope is self._scope and self._scope.language:
            with machine.builder.inside(Block()):
                self._scope.language.write(self._variable, self._second, self._target)


def execute_match(machine: PyMachine, node: ast.Match) -> Exit | None:
    first = len(machine.reads)
    subject = machine.evaluate(node.subject)
    possible: list[Sequence[ast.stmt]] = []
    for case in node.cases:
        matches = _matches(machine, case.pattern, subject)
        if matches is not False and case.guard:
            holds = machine.truth(machine.evaluate(case.guard))
            matches = matches if holds else holds
        if matches is not False:
            possible.append(case.body)
        if matches:
            break
    else:
        possible.append([])
    machine.coverage.rule_out(
        statement for case in node.cases if case.body not in possible for statement in case.body
    )
    machine.scope.result_inputs.update(inputs := machine.reads[first:])
    if len(possible) == 1:
        return machine.execute(possible[0])
    del machine.reads[first:]
    condition = machine.condition(node.subject, inputs)
    return fork(machine, node, [path(machine, block, condition) for block in possible])


def _matches(machine: PyMachine, pattern: ast.pattern, subject: object) -> bool | None:
    if isinstance(pattern, ast.MatchValue):
        return machine.equal(machine.evaluate(pattern.value), subject)
    if isinstance(pattern, ast.MatchSingleton):
        return machine.truth(compare(machine, ast.Is(), subject, pattern.value))
    if isinstance(pattern, ast.MatchOr):
        answers = {_matches(machine, option, subject) for option in pattern.patterns}
        return True if True in answers else None if None in answers else False
    if isinstance(pattern, ast.MatchAs):
        if pattern.name:
            machine.bind(pattern.name, subject)
        return _matches(machine, pattern.pattern, subject) if pattern.pattern else True
    for name in assignments(pattern):
        machine.bind(name, machine.escape(subject))
    return None


def execute_with(machine: PyMachine, node: ast.With | ast.AsyncWith) -> Exit | None:
    conditions = []
    with ExitStack() as stack:
        for item in node.items:
            manager = machine.evaluate(item.context_expr)
            value: object = UNKNOWN
            if isinstance(manager, Suppressor):
                conditions.append(machine.condition(item.context_expr, kind=manager.kind))
            elif isinstance(node, ast.AsyncWith):
                machine.escape(manager)
            elif isinstance(manager, Model):
                value = stack.enter_context(manager.context(node))
            elif machine.scope.language:  # it may open a branch or a loop, as `T.Then` does
                stack.enter_context(machine.assuming())
            if item.optional_vars:
                machine.assign(item.optional_vars, value)
        if not conditions:
            return machine.execute(node.body)
        return fork(machine, node, [path(machine, node.body, *conditions), path(machine, ())])


def execute_try(machine: PyMachine, node: Any, following: Sequence[ast.stmt]) -> Exit | None:
    """Executes a `try` or `try*`. `following` holds the next statement, if there is one."""

    def handle(handler: ast.ExceptHandler) -> Exit | None:
        for name, now in bindings.changed().items():  # the body may have stopped at any point
            machine.scope.names[name] = machine.join(bindings.before.get(name, now), now)
        if handler.name:
            machine.bind(handler.name, UNKNOWN)
        return machine.execute(handler.body)

    # A check is of no use where the frontend is missing, so its import is taken to succeed.
    handlers = [] if any(map(_imports_frontend, node.body)) else node.handlers
    machine.coverage.rule_out(() if handlers else node.handlers)
    bindings, opaque = Bindings(machine, node), machine.condition(node.body[0], kind=Kind.OPAQUE)
    paths = [Path(partial(handle, handler), [opaque]) for handler in handlers]
    must_fail = bool(handlers) and _must_fail(node, following)
    sure = 0 if must_fail else _sure_to_start(machine, node.body, handlers)
    try:
        exit = machine.execute(node.body[:sure])
        if rest := node.body[sure:]:
            kind = Kind.REFUSAL if must_fail else Kind.OPAQUE
            with machine.assuming(machine.condition(node.body[max(sure - 1, 0)], kind=kind)):
                exit = exit or machine.execute(rest)
        success = Path(lambda: exit or machine.execute(node.orelse), [machine.condition(node)])
        paths.insert(0, success)
    except RaisedError:
        if not paths:
            machine.execute(node.finalbody)
            raise
    left = paths[0].run() if len(paths) == 1 else fork(machine, node, paths)
    return machine.execute(node.finalbody) or left


def _must_fail(node: ast.Try, following: Sequence[ast.stmt]) -> bool:
    """Whether a `try` is a test that fails unless its body raises."""
    ends = [handler.body[-1] for handler in node.handlers if not _fails(handler.body[-1])]
    leave = all(isinstance(end, ast.Return | ast.Continue) for end in ends)
    without_error = [node.body[-1], *node.orelse[-1:], *(following if leave else ())]
    return bool(ends) and any(map(_fails, without_error))


def _fails(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return called_name(node.value) in ("exit", "fail")
    if isinstance(node, ast.Assert):
        return isinstance(node.test, ast.Constant) and not node.test.value
    return isinstance(node, ast.Raise)


def _sure_to_start(
    machine: PyMachine, body: Sequence[ast.stmt], handlers: Sequence[ast.ExceptHandler]
) -> int:
    """Counts the statements of a `try` body that are sure to be reached, given its handlers."""
    caught = {handler: ast.unparse(handler.type) for handler in handlers if handler.type}
    for handler, errors in caught.items():
        if re.search(_REFUSAL, errors):
            return int(_fails(handler.body[-1]))  # else the program has a way around a refusal
    if not _CATCH_ALL.issuperset(caught.values()):
        return 1
    if any(_falls_back(machine, handler) for handler in handlers):
        return 0
    imports = (at for at, node in enumerate(body, 1) if isinstance(node, _Import))
    return next(imports, len(body)) if handlers else len(body)


def _falls_back(machine: PyMachine, handler: ast.ExceptHandler) -> bool:
    """Whether a handler tries another way: the next iteration, or a function of the program."""
    names = (root_name(node.func) for node in descendants(handler) if isinstance(node, ast.Call))
    calls_own = any(isinstance(machine.scope.get(name), PyFunction | Decorated) for name in names)
    return isinstance(last := handler.body[-1], ast.Continue) or (calls_own and not _fails(last))


def _imports_frontend(node: ast.stmt) -> bool:
    if isinstance(node, ast.Import):
        return any(alias.name.partition(".")[0] in LANGUAGES for alias in node.names)
    return isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] in LANGUAGES
