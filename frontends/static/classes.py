"""The classes that kernels keep their settings in: plain ones, dataclasses and enumerations."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.static.functions import Function, Mark, Partial, Wrapped
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import External, Invocation, Model, Mutable

_MISSING = object()
_MOST_ANCESTORS = 16
_RECORD_BASE = "typing.NamedTuple"
_ENUMERATION_BASE = "enum.Enum"
_PLAIN_BASES = (_RECORD_BASE, _ENUMERATION_BASE, "abc.ABC", "builtins.object")
_TRUTH = ("__bool__", "__len__")
# These change what an attribute or a call means.
_MAGIC = {"__new__", "__getattribute__", "__setattr__", "__init_subclass__"}


class Descriptor(Model):
    """A function under `staticmethod`, `classmethod` or `property`."""

    def __init__(self, kind: str, function: object) -> None:
        self.kind = kind
        self.function = function


class Class(Model, Mutable):
    is_data = True
    name = ""

    def __init__(
        self,
        machine: Machine,
        body: Sequence[ast.stmt],
        bases: Sequence[object],
        members: dict[str, object],
    ) -> None:
        self._machine = machine
        self.members = members
        self.marks: list[Mark] = []
        self._bases = [base for base in bases if isinstance(base, Class)]
        inherited = [each for base in self._bases[:1] for each in base.lineage]
        self.lineage: list[Class] = [self, *inherited[:_MOST_ANCESTORS]]
        self.descendants: list[Class] = []
        for ancestor in self.lineage[1:]:
            ancestor.descendants.append(self)
        paths = [base.path if isinstance(base, External) else None for base in bases]
        plain = sum(path in _PLAIN_BASES for path in paths)
        #: Whether all that its instances do is written in it and its bases.
        self.is_known: bool = (
            len(bases) == plain + sum(base.is_known for base in self._bases)
            and len(self._bases) <= 1
            and len(inherited) <= _MOST_ANCESTORS
            and _MAGIC.isdisjoint(members)
        )
        #: Whether its constructor takes its fields.
        self.is_record: bool = _RECORD_BASE in paths or any(b.is_record for b in self._bases)
        annotated = [each.target for each in body if isinstance(each, ast.AnnAssign)]
        own = [target.id for target in annotated if isinstance(target, ast.Name)]
        fields = [name for base in self._bases for name in base.fields]
        self.fields: list[str] = list(dict.fromkeys([*fields, *own]))
        machine.spend_on(len(self.fields))
        for member in members.values():
            function = member.function if isinstance(member, Descriptor) else member
            if isinstance(function, Function):
                function.owner = function.owner or self
        if _ENUMERATION_BASE in paths and self.is_known:
            self._enumerate()
        elif any(path and path.startswith("enum.") for path in paths):
            members.update(dict.fromkeys(members, UNKNOWN))

    def _enumerate(self) -> None:
        for name, value in self.members.items():
            if not isinstance(value, Function | Descriptor) and not name.startswith("_"):
                member = self.members[name] = Instance(self._machine, self)
                member.members.update(name=name, value=value)
                member.is_plain = not isinstance(value, Model) or value.is_plain
        self.is_known = False  # calling it looks a member up

    def _written(self, name: str) -> object:
        return next((c.members[name] for c in self.lineage if name in c.members), _MISSING)

    def method(self, name: str) -> object:
        found = self._written(name)
        return found.function if isinstance(found, Descriptor) else found

    def release(self) -> None:
        for name in [name for each in self.lineage for name in each.members]:
            if isinstance(function := self.method(name), Function):
                function.forget_effects()

    def intercepts(self, name: str) -> bool:
        """Whether assigning to an instance's attribute may run a setter."""
        return isinstance(self._written(name), Descriptor | Unknown | Wrapped)

    def inherited(self, instance: object) -> object:
        """What `super()` gives in its methods."""
        if not isinstance(instance, Instance):
            return self._machine.escape(instance)
        return _Inherited(self._bases[0], instance) if self._bases else UNKNOWN

    def member(self, name: str, instance: Instance | None) -> object:
        found = self._written(name)
        if found is _MISSING:
            return NotImplemented
        if isinstance(found, Wrapped):  # it may be a descriptor of any kind
            return self._machine.escape(found, instance)
        kind = "method" if isinstance(found, Function) else getattr(found, "kind", None)
        function = found.function if isinstance(found, Descriptor) else found
        owner = self if kind == "classmethod" else instance
        if kind not in ("method", "classmethod", "property") or owner is None:
            return function
        given = Invocation([owner], {})
        if kind == "property":
            return self._machine.invoke(function, given)
        return Partial(self._machine, function, given)

    def attribute(self, name: str) -> object:
        return self.member(name, None)

    def call(self, call: Invocation) -> object:
        if not self.is_known:
            return NotImplemented
        machine = self._machine
        instance = machine.new(Instance(machine, self))
        if (constructor := self.member("__init__", instance)) is not NotImplemented:
            machine.invoke(constructor, call)
        elif self.is_record:
            instance.members.update({} if call.complete else dict.fromkeys(self.fields, UNKNOWN))
            instance.members.update(zip(self.fields, call.positional, strict=False))
            instance.members.update(call.keywords)
            if (finish := self.member("__post_init__", instance)) is not NotImplemented:
                machine.invoke(finish, Invocation([], {}, call.node))
        return instance


class Instance(Model, Mutable):
    is_data = True

    def __init__(self, machine: Machine, of: Class) -> None:
        self._machine, self.of = machine, of
        self.members: dict[str, object] = {}
        sized = any(name in each.members for each in of.lineage for name in _TRUTH)
        self.truth = None if sized else True

    def attribute(self, name: str) -> object:
        return self.members[name] if name in self.members else self.of.member(name, self)

    def method(self, name: str) -> object:
        return self.of.method(name)

    def release(self) -> None:
        self.of.release()

    def _special(self, name: str, call: Invocation) -> object:
        method = self.of.member(name, self)
        return method if method is NotImplemented else self._machine.invoke(method, call)

    def call(self, call: Invocation) -> object:
        return self._special("__call__", call)

    @contextmanager
    def context(self, node: ast.With) -> Iterator[object]:
        entered = self._special("__enter__", Invocation([], {}))
        yield UNKNOWN if entered is NotImplemented else entered
        self._special("__exit__", Invocation([], {}, complete=False))

    def parts(self) -> Sequence[object]:
        return list(self.members.values())


class _Inherited(Model):
    def __init__(self, base: Class, instance: Instance) -> None:
        self._base, self._instance = base, instance

    def attribute(self, name: str) -> object:
        return self._base.member(name, self._instance)


def namespace(machine: Machine, members: Mapping[str, object]) -> Instance:
    """An object that has these attributes, and no methods."""
    made = machine.new(Instance(machine, Class(machine, (), (), {})))
    made.members.update(members)
    return made
