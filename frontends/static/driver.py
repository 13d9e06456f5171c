"""Follows a whole file: first as a script, then its tests, and then what neither has called."""

import ast
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static.budget import OutOfStepsError
from ptoas_check.frontends.static.conditions import Dependency, Kind, PathCondition
from ptoas_check.frontends.static.effects import assignments
from ptoas_check.frontends.static.evaluator import Evaluator
from ptoas_check.frontends.static.findings import Trace
from ptoas_check.frontends.static.functions import Decorated, PyFunction
from ptoas_check.frontends.static.loops import STEPS_FOR_A_LOOP
from ptoas_check.frontends.static.models.failures import is_named_like_raises
from ptoas_check.frontends.static.modules import Modules, forget_settings, module_name
from ptoas_check.frontends.static.objects import Invocation, Native
from ptoas_check.frontends.static.scopes import NameScope
from ptoas_check.frontends.static.state import Option, RaisedError
from ptoas_check.frontends.static.values import DictValue, ListValue, Namespace
from ptoas_check.validator.diagnostics.model import Label, Report

#: The steps for each statement of a module, each function and each test.
STEPS_FOR_AN_ENTRY = 400_000
#: The steps for a file in all, which grow with its size.
STEPS_FOR_A_FILE, STEPS_FOR_A_CHARACTER = 1_500_000, 2
#: The steps for all the uncalled kernels that one `def` makes. A factory can make any number.
STEPS_FOR_A_DEFINITION = 50_000
MOST_OPTION_VALUES = 32
_MOST_USES = 16


class Driver:
    def __init__(self, machine: Evaluator) -> None:
        self._machine, self._coverage, self._index = machine, machine.coverage, machine.file.index
        #: The names that some function declares global.
        self._globals = {name for node in self._index.of(ast.Global) for name in node.names}
        self._steps = STEPS_FOR_A_FILE + STEPS_FOR_A_CHARACTER * len(machine.file.text)
        self._op_names = machine.settings.load_rules().builders
        self._functions: dict[ast.AST, PyFunction] = {}
        self._tried: set[object] = set()
        self._spent_on: Counter[ast.AST] = Counter()
        self._unfinished_tests: list[Callable[[], None]] = []

    def run(self, as_script: bool) -> Report:
        machine = self._machine
        self._with_each_option(partial(self._script, as_script))
        self._run_entry(machine.file.tree, partial(forget_settings, machine.scope))
        self._run_uncalled()
        while self._unfinished_tests:
            self._unfinished_tests.pop()()
            self._run_uncalled()
        for function in self._with_unreached_ops():
            self._run_alone(function)
            self._run_uncalled()
        return machine.findings.report(machine.file, self._coverage.gaps(self._op_names))

    def _script(self, as_script: bool) -> None:
        machine = self._machine
        machine.scope = machine.new(NameScope(machine.file))
        machine.modules, machine.guards = Modules(machine), []
        machine.scope.names["__name__"] = "__main__" if as_script else module_name(machine.file)
        for statement in machine.file.tree.body:
            if not as_script and _is_main_block(statement):
                self._coverage.rule_out([statement])
            elif not self._run_entry(statement, partial(machine.execute, [statement])):
                machine.scope.names.update(dict.fromkeys(assignments(statement), UNKNOWN))

    def _with_each_option(self, action: Callable[[], object]) -> None:
        """Runs `action` with the command line's defaults, and then with each other choice."""
        machine = self._machine
        pending, seen, runs = deque[dict[Option, int]]([{}]), set[Option](), 0
        while pending and runs <= MOST_OPTION_VALUES:
            chosen = pending.popleft()
            machine.option_counts, machine.option_choices = {}, chosen
            runs += 1
            action()
            # A subcommand brings options of its own.
            for option, count in machine.option_counts.items():
                if option not in seen:
                    seen.add(option)
                    pending += ({**chosen, option: at} for at in range(1, count))
        for _, node in {[*chosen][-1] for chosen in pending}:
            self._count(node, "not all of its choices were followed")
        if seen and self._coverage.unreached(self._op_names):
            machine.option_choices = None  # a user may give other values, which take other branches
            action()

    def _run_entry(self, node: ast.AST, action: Callable[[], object]) -> bool:
        """Runs one entry point under its own budget. Returns whether it came to its end."""
        machine = self._machine
        if self._steps <= 0:
            return False
        machine.steps_left = allowed = min(STEPS_FOR_AN_ENTRY, self._steps)
        machine.reads, machine.escaped_at, guards = [], 0, len(machine.guards)
        try:
            with machine.tracing("main", Trace()):
                action()
        except RaisedError:
            return False
        except (OutOfStepsError, RecursionError):
            self._forget_variables()
            self._count(node, "it is too long or too deep to follow")
            return False
        finally:
            self._steps -= allowed - machine.steps_left
            if isinstance(node, ast.FunctionDef | ast.Lambda):  # those of the script stand
                del machine.guards[guards:]
        return True

    def _count(self, node: ast.AST, reason: str) -> None:
        self._coverage.count(self._machine.file.line_span(getattr(node, "lineno", 1)), reason)

    def _forget_variables(self) -> None:
        """Makes the globals and containers unknown, since abandoned code may have changed them."""
        names = self._machine.scope.names
        names.update(dict.fromkeys(self._globals, UNKNOWN))
        for value in names.values():
            if isinstance(value, ListValue | DictValue | Namespace):
                value.has_escaped = True

    def _run_uncalled(self) -> None:
        """Runs the functions that this file does not call, which other files may call.

        Callers come first, because they give their callees real arguments.
        """
        plain, kernels, waiting = deque[PyFunction](), deque[PyFunction](), list[PyFunction]()
        while self._steps > 0:
            new, self._machine.defined = self._machine.defined, []
            for function in (defined for defined in new if isinstance(defined, PyFunction)):
                self._functions[function.node] = function
                (kernels if _is_kernel(function) else plain).append(function)
            if plain and self._has_unreached_use(plain[0]):
                waiting.append(plain.popleft())
            elif plain or kernels or waiting:
                function = (plain or kernels).popleft() if plain or kernels else waiting.pop()
                if self._is_uncalled(function):
                    self._run_if_affordable(function)
            else:
                return

    def _run_if_affordable(self, function: PyFunction) -> None:
        before = self._steps
        if self._spent_on[function.node] > STEPS_FOR_A_DEFINITION:
            self._count(function.node, "not all the kernels that it defines were followed")
        else:
            self._run_alone(function)
        self._spent_on[function.node] += before - self._steps

    def _has_unreached_use(self, function: PyFunction) -> bool:
        uses = () if function.has_run else self._index.reads.get(function.name, ())
        self._steps -= len(uses) // 4
        return not all(map(self._coverage.is_reached, uses))

    def _is_uncalled(self, function: PyFunction) -> bool:
        if _identity(function) in self._tried:
            return False
        if _is_test(function):
            return bool(function.marks) or not function.has_run
        if isinstance(function.node, ast.Lambda) and not function.has_escaped:
            return False
        # Each kernel that a factory makes is a program of its own.
        has_run = function.has_run or (
            _identity(function) is not function and self._coverage.has_run(function.node)
        )
        has_other_callers = function.has_escaped and bool(function.parameters)
        return (has_other_callers or not has_run) and not self._coverage.is_dead(function.node)

    def _with_unreached_ops(self) -> Iterator[PyFunction]:
        """Yields the functions that may take a path to an op that the calls in sight did not."""
        coverage = self._coverage
        for call in coverage.unreached(self._op_names):
            for function in filter(None, map(self._functions.get, self._index.enclosing(call))):
                if call in coverage.reached or coverage.is_dead(call):
                    break
                if _identity(function) not in self._tried:
                    yield function

    def _run_alone(self, function: PyFunction) -> None:
        self._tried.add(_identity(function))
        machine, had_run = self._machine, self._coverage.has_run(function.node)
        machine.scope.names.update(dict.fromkeys(self._globals, UNKNOWN))
        if _is_test(function):
            self._run_test(function)
            return
        self._coverage.follow_alone(function.node)
        span = machine.file.line_span(function.node.lineno)
        uncalled = [PathCondition(Label(span, "no kernel of this file is known to call it"))]
        expected = self._expectations(function)

        def build(call: Invocation, *conditions: PathCondition) -> None:
            machine.trace.assumed, machine.escaped_at = uncalled, function.escaped_at
            machine.assume(*function.conditions, *expected, *conditions)
            made = function.decorated
            callee = Native(made.build) if isinstance(made, Decorated) else made
            machine.escape(machine.invoke(callee, call))

        with_any_arguments = partial(build, Invocation([], {}, complete=False))
        self._with_each_option(partial(self._run_entry, function.node, with_any_arguments))
        # A default of `None` stands for no value, which a caller may have to give.
        given = {
            name: UNKNOWN if value is None else value for name, value in function.defaults.items()
        }
        if not had_run and any(value is not UNKNOWN for value in given.values()):
            defaults = Dependency(is_known=True)
            inputs = {id(value): [defaults] for value in given.values() if value is not UNKNOWN}
            label = Label(span, "with these defaults, which a caller may override")
            call = Invocation([], given, inputs=inputs)
            self._run_entry(function.node, partial(build, call, PathCondition(label, [defaults])))

    def _expectations(self, function: PyFunction) -> list[PathCondition]:
        """Returns the condition if code that was not followed may expect the function to fail."""
        if function.has_escaped and function.may_fail_at:
            return [PathCondition(function.may_fail_at, kind=Kind.OPAQUE)]
        coverage = self._coverage
        for use in self._index.reads.get(function.name, ())[:_MOST_USES]:
            for node in () if coverage.is_reached(use) else self._index.enclosing(use):
                managers = [item.context_expr for item in getattr(node, "items", ())]
                for call in filter(is_named_like_raises, [node, *managers]):
                    label = Label(self._machine.file.span(call), "this may expect its refusal")
                    return [PathCondition(label, kind=Kind.OPAQUE)]
        return []

    def _run_test(self, test: PyFunction) -> None:
        """Runs the cases that bring a new value, and queues the other combinations."""
        from ptoas_check.frontends.static.models.cases import Cases

        machine, made = self._machine, list[Cases]()
        conftests = machine.modules.conftests
        if not self._run_entry(test.node, lambda: made.append(Cases(machine, test, conftests))):
            return
        cases, runs, ops_before = made[0], made[0].runs(), machine.findings.ops_built
        self._run_cases(test, islice(runs, cases.covering), STEPS_FOR_AN_ENTRY)
        builds_ops = machine.findings.ops_built > ops_before

        def finish() -> None:
            steps = STEPS_FOR_AN_ENTRY if builds_ops else STEPS_FOR_A_LOOP
            if not self._run_cases(test, runs, steps) and builds_ops:
                self._count(test.node, f"not all of its {cases.count:,} cases were followed")

        self._unfinished_tests.append(finish)

    def _run_cases(self, test: PyFunction, runs: Iterable[Callable[[], None]], steps: int) -> bool:
        """Runs cases for up to `steps`. Returns whether it finished them."""
        limit = max(self._steps - steps, 0)
        for run in runs:
            self._run_entry(test.node, run)
            if self._steps <= limit:
                return False
        return True


def _is_test(function: PyFunction) -> bool:
    is_at_top = function.scope.parent is None and function.decorated is function
    return is_at_top and function.name.startswith("test")


def _is_kernel(function: PyFunction) -> bool:
    return isinstance(function.decorated, Decorated) and function.decorated.is_kernel


def _identity(function: PyFunction) -> object:
    return function if _is_kernel(function) or function.has_escaped else function.node


def _is_main_block(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
