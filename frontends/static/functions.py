"""The functions that a file defines, and calls of them."""

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static.conditions import Dependency, Kind, PathCondition
from ptoas_check.frontends.static.containers import lazily
from ptoas_check.frontends.static.effects import FunctionNode, effects_of, is_generator
from ptoas_check.frontends.static.kernel import KernelValue
from ptoas_check.frontends.static.objects import NOWHERE, Invocation, Model, Mutable, Native
from ptoas_check.frontends.static.scopes import Language
from ptoas_check.frontends.static.state import Exit, PyMachine, RaisedError
from ptoas_check.frontends.static.values import DictValue, ListValue, contents
from ptoas_check.validator.diagnostics.model import Label

DEEPEST_CALL = 24
DEEPEST_RECURSION = 9

#: Turns an argument into what the function's body sees, given the parameter's annotation.
Conversion = Callable[[object, object], object]


class Mark(Model):
    """A decorator that leaves a function as it is, and tells a test runner how to call it."""


class PyFunction(Model):
    def __init__(self, machine: PyMachine, node: FunctionNode) -> None:
        self._machine, self.node = machine, node
        self.name = getattr(node, "name", "<lambda>")
        self.scope = machine.scope.closure()
        self.annotations: dict[str, object] = {}
        self._annotation_scope = machine.scope
        #: The path conditions and callers of the definition, which also hold for the closure.
        self.conditions, self._definition_callers = machine.conditions, machine.callers
        #: The object that a frontend's decorator made of this function.
        self.decorated: Model = self
        #: The class, if this is a method.
        self.owner: Model | None = None
        self.marks: list[Mark] = []
        #: The result for each set of arguments, under `functools.cache`.
        self.cache: dict[object, object] | None = None
        #: When unknown code got hold of the function, or of the one that defines it.
        self.escaped_at = machine.escaped_at
        #: A place that calls the function, and expects or catches its failure.
        self.may_fail_at: Label | None = None
        self.has_run = self.has_escaped = self._is_forgetting = False
        signature, first = node.args, len(machine.reads)
        ordered = [*signature.posonlyargs, *signature.args]
        self._ordered = [parameter.arg for parameter in ordered]
        self.parameters = [*ordered, *signature.kwonlyargs]
        machine.spend_on(len(self.parameters))
        defaults = [
            *zip(ordered[::-1], signature.defaults[::-1], strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        self.defaults = {name.arg: machine.evaluate(value) for name, value in defaults if value}
        self._default_inputs = machine.reads[first:]
        if machine.scope.file is machine.file:
            machine.defined.append(self)

    def call(self, call: Invocation) -> object:
        result, key = self.run(call), (*call.positional, *call.keywords.items())
        if self.cache is None:
            return result
        is_known = call.complete and self._machine.is_key(key)
        return through_cache(self._machine, self.cache, key if is_known else UNKNOWN, result)

    def on_assignment(self, name: str) -> None:
        if name in ("__defaults__", "__kwdefaults__"):
            self.defaults = {}

    def attribute(self, name: str) -> object:
        if name == "cache_clear" and self.cache:
            return self._machine.escape(*self.cache.values())
        return self.name if name == "__name__" else NotImplemented

    def on_escape(self) -> None:
        machine = self._machine
        if not self.has_escaped and self.scope.file is machine.file:
            machine.defined.append(self)  # to be followed with other arguments
            self.escaped_at = machine.tick()
            self.conditions += tuple(why for why in machine.conditions if why.kind is not Kind.TEST)
        self.has_escaped = True
        machine.coverage.escaped.add(self.node)
        self.forget_effects()

    def forget_effects(self) -> None:
        """Forgets the values that this function and its callees may change."""
        pending, seen = [self], {self}
        while pending and not self._is_forgetting:
            self._is_forgetting = True  # what it changes may hold it in turn
            try:
                callees = set(pending.pop()._forget_changed()) - seen
            finally:
                self._is_forgetting = False
            seen |= callees
            pending += callees

    def _forget_changed(self) -> "Iterator[PyFunction]":
        """Forgets the values that this function changes, and yields its callees."""
        machine, effects = self._machine, effects_of(self.node)
        machine.spend(1 + (len(effects.calls) + len(effects.mutates)) // 2)
        for name in effects.mutates - effects.own:
            if isinstance(held := self.scope.get(name), Mutable | tuple):
                machine.escape(held)
        for name, method in effects.calls:
            held = None if name in effects.own else self.scope.get(name)
            callee = held.method(method) if method and isinstance(held, Model) else held
            callee = callee.function if isinstance(callee, Decorated) else callee
            if isinstance(callee, PyFunction):
                if callee.owner and set(callee._ordered[:1]) & effects_of(callee.node).mutates:
                    machine.escape(held)
                yield callee
        for name in effects.rebinds:
            self.scope.home_of(name).names[name] = UNKNOWN

    def read_annotations(self) -> None:
        """Evaluates the annotations. Frontend decorators call it while their scope is unchanged."""
        machine, first = self._machine, len(self._machine.reads)
        with machine.restoring():
            machine.scope = self._annotation_scope
            for parameter in self.parameters:
                if parameter.annotation:
                    self.annotations[parameter.arg] = machine.evaluate(parameter.annotation)
        self._default_inputs += machine.reads[first:]

    def run(
        self, call: Invocation, language: Language | None = None, convert: Conversion | None = None
    ) -> object:
        machine = self._machine
        if isinstance(self.node, ast.AsyncFunctionDef) and call.node is not NOWHERE:
            return NotImplemented  # it is not known when it runs, so it is followed on its own
        depth = sum(node is self.node for node, _ in machine.stack)
        if depth >= DEEPEST_RECURSION or len(machine.stack) > DEEPEST_CALL:
            return NotImplemented
        # Nothing would end a recursion over something unknown but the budget.
        if depth and machine.conditions and any(isinstance(v, Unknown) for v in call.positional):
            return NotImplemented
        machine.spend(1 + len(self.parameters) + len(machine.stack) // 4)
        self.has_run = True
        for condition in machine.conditions:
            if condition.kind is not Kind.TEST:
                self.may_fail_at = condition.label
        callers = (machine.scope.file, call.node), *machine.callers, *self._definition_callers
        with machine.restoring():
            scope = machine.scope = machine.new_scope(self.scope.file, self.scope)
            scope.language, machine.callers = language, tuple(dict.fromkeys(callers))
            machine.stack += ((self.node, self),)
            self._bind(call, convert)
            is_lazy = self.scope.file.may_yield and is_generator(self.node)
            result = lazily(machine, partial(self._generate, call)) if is_lazy else self._body(call)
        machine.reads += scope.result_inputs
        return result

    def _body(self, call: Invocation) -> object:
        machine, scope = self._machine, self._machine.scope
        if isinstance(self.node, ast.Lambda):
            return machine.evaluate(self.node.body, call.names)
        try:
            if machine.execute(self.node.body) is not Exit.RETURN:
                scope.returned.append(None)
        except RaisedError:
            if not scope.returned:  # else another path has returned
                raise
        return reduce(machine.join, scope.returned)

    def _generate(self, call: Invocation) -> object:
        self._machine.assume()  # it is followed at once, but runs bit by bit
        yielded = self._machine.scope.yielded = self._machine.new(ListValue())
        self._body(call)
        return yielded

    def _bind(self, call: Invocation, convert: Conversion | None) -> None:
        """Binds the parameters. A call that Python would refuse leaves some of them unknown."""
        machine, signature = self._machine, self.node.args
        given, keywords = set(map(id, call.arguments)), dict(call.keywords)
        for at, parameter in enumerate(self.parameters):
            name = parameter.arg
            value = self.defaults.get(name, UNKNOWN) if call.complete else UNKNOWN
            if at < min(len(call.positional), len(self._ordered)):
                value = call.positional[at]
            elif at >= len(signature.posonlyargs):
                value = keywords.pop(name, value)
            inputs = call.inputs_of(value) if id(value) in given else self._default_inputs
            if convert:
                value = convert(value, self.annotations.get(name))
                if isinstance(value, KernelValue):
                    value.value.name = value.value.name or name
            machine.bind(name, value, inputs)
            machine.hint(parameter, value)
        further = tuple(call.positional[len(self._ordered) :]), machine.new(DictValue(keywords))
        for star, rest in zip((signature.vararg, signature.kwarg), further, strict=True):
            if star:
                value = rest if call.complete else machine.escape(rest)
                machine.bind(star.arg, value, call.inputs_of(value))


def through_cache(
    machine: PyMachine, cache: dict[object, object], key: object, result: object
) -> object:
    """Returns what a cached call gives, if computing it afresh gives `result`.

    Equal calls share a list or an object. A constant is known only if they all compute the same
    one, since the cache may or may not have kept it.
    """
    parts = list(contents(result))
    machine.spend_on(len(parts))
    if any(isinstance(part, Mutable) and not part.is_frozen for part in parts):
        if cache and (key is UNKNOWN or UNKNOWN in cache):  # it may be any earlier result
            return machine.escape(result, *cache.values())
        return cache.setdefault(key, result)
    if key is not UNKNOWN and machine.is_plain(result):
        result = cache[key] = machine.join(cache.get(key, result), result)
    return result


class Decorated(Model):
    """A function as a frontend's decorator gives it back."""

    #: Whether the function is a whole kernel, and not a part of others.
    is_kernel = False

    def __init__(self, function: PyFunction) -> None:
        self.function = function
        function.decorated = self
        function.read_annotations()

    def build(self, call: Invocation) -> object:
        """Builds the function's IR, as the frontend would."""
        return self.call(call)


class Wrapped(Model):
    """The result of an unknown decorator. It may pass a call on, with any changes."""

    truth = None

    def __init__(self, machine: PyMachine, inner: object, decorator: ast.expr) -> None:
        self._machine, self._inner = machine, inner
        self._label = machine.condition(decorator).label

    def call(self, call: Invocation) -> object:
        machine, arguments = self._machine, Dependency(is_known=True)
        inputs = {
            id(argument): [arguments, *call.inputs_of(argument)] for argument in call.arguments
        }
        machine.escape(self._inner)
        with machine.assuming(PathCondition(self._label, [arguments])):
            result = machine.invoke(self._inner, call._replace(complete=False, inputs=inputs))
        return machine.escape(result)

    def attribute(self, name: str) -> object:
        return self._machine.escape(self._inner)

    def parts(self) -> Sequence[object]:
        return [self._inner]


class Partial(Model):
    """A function with its first arguments: a bound method, or what `functools.partial` makes."""

    is_data = True

    def __init__(self, machine: PyMachine, callee: object, given: Invocation) -> None:
        self._machine, self._callee, self._given = machine, callee, given

    def on_read(self, file: PythonFile, node: ast.expr) -> None:
        if isinstance(self._callee, Model):
            self._callee.on_read(file, node)

    def attribute(self, name: str) -> object:
        if name == "keywords":  # the program may change them
            self._given = self._given._replace(keywords={}, complete=False)
        return NotImplemented

    def call(self, call: Invocation) -> object:
        self._machine.spend_on(len(call.arguments) + len(self._given.arguments))
        whole = call._replace(
            positional=[*self._given.positional, *call.positional],
            keywords={**self._given.keywords, **call.keywords},
            complete=call.complete and self._given.complete,
            inputs={**self._given.inputs, **call.inputs},
        )
        return self._machine.invoke(self._callee, whole)

    def parts(self) -> Sequence[object]:
        return [self._callee, *self._given.arguments]


def decorator(
    make: Callable[[Any, Invocation], object], accepts: type[Model] = PyFunction
) -> Native:
    """Models a decorator that is used bare or with options. `make` gets the options too."""

    def apply(options: Invocation | None, call: Invocation) -> object:
        target = call.argument(0, "")
        if isinstance(target, accepts):
            return make(target, options or call)
        if options is None and not isinstance(target, Model):
            return Native(partial(apply, call))
        return target

    return Native(partial(apply, None))
