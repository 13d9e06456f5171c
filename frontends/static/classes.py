"""The classes that kernels keep their settings in: plain ones, dataclasses and enumerations."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.static.functions import Mark, Partial, PyFunction, Wrapped, through_cache
from ptoas_check.frontends.static.objects import External, Invocation, Model, Mutable, Native
from ptoas_check.frontends.static.operators import fold
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import Namespace

NAMED_TUPLE = "typing.NamedTuple"
_ENUM = "enum.Enum"
_PLAIN_BASES = (NAMED_TUPLE, _ENUM, "abc.ABC", "builtins.object")
_MOST_ANCESTORS = 16
_TRUTH = ("__bool__", "__len__")
#: The methods that change what an attribute, a call or a comparison means.
_MAGIC = {"__eq__", "__get__", "__getattribute__", "__init_subclass__", "__new__", "__setattr__"}
#: The words that keep a dataclass's constructor from taking the fields in their order.
_REORDERING = r"KW_ONLY|InitVar|\b(init|kw_only)="


class Descriptor(Model):
    """A function as a class member. Its kind is `method`, or the name of its decorator."""

    def __init__(self, kind: str, function: object) -> None:
        self.kind, self.function = kind, function


class Class(Model, Mutable):
    is_data = True

    def __init__(
        self,
        machine: PyMachine,
        members: dict[str, object],
        bases: Sequence[object] = (),
        node: ast.ClassDef | None = None,
    ) -> None:
        self._machine, self.members = machine, members
        self.name, self._body = (node.name, node.body) if node else ("", [])
        self.marks: list[Mark] = []
        self._bases = [base for base in bases if isinstance(base, Class)]
        inherited = [parent for base in self._bases[:1] for parent in base.mro]
        self.mro: list[Class] = [self, *inherited[:_MOST_ANCESTORS]]
        self.descendants: list[Class] = []
        for ancestor in self.mro[1:]:
            ancestor.descendants.append(self)
        paths = [base.path if isinstance(base, External) else None for base in bases]
        plain = sum(path in _PLAIN_BASES for path in paths)
        #: Whether the source of the class and its bases shows all that an instance does.
        self.is_known: bool = (
            len(bases) == plain + sum(base.is_known for base in self._bases)
            and len(self._bases) <= 1
            and len(inherited) <= _MOST_ANCESTORS
            and _MAGIC.isdisjoint(members)
        )
        #: The fields of a dataclass or a named tuple, and whether it takes them in that order.
        self.fields: list[str] = [name for base in self._bases for name in base.fields]
        self._is_ordered: bool = all(base._is_ordered for base in self._bases)
        self.is_tuple = self.has_frozen_instances = NAMED_TUPLE in paths
        self._enumerators: dict[object, ClassInstance] | None = None
        machine.spend_on(len(self.fields))
        for function in map(self.method, members):
            if isinstance(function, PyFunction):
                function.owner = function.owner or self
        if self.is_tuple:
            self.make_record()
        elif any(path and path.startswith("enum.") for path in paths):
            self._make_enum()

    def make_record(self, is_ordered: bool = True) -> None:
        """Gives the class a constructor for its annotated names, as `dataclass` does."""
        for node in self._body:
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                self._machine.spend(4)
                is_ordered &= not re.search(_REORDERING, ast.unparse(node))
                if "ClassVar" not in ast.unparse(node.annotation):
                    self.fields.append(node.target.id)
        self.fields = list(dict.fromkeys(self.fields))
        self._is_ordered &= is_ordered
        self.members.setdefault("__init__", Descriptor("method", Native(self._set_fields)))

    def _set_fields(self, call: Invocation) -> object:
        instance, *values = call.positional
        if not isinstance(instance, ClassInstance) or (values and not self._is_ordered):
            return NotImplemented
        instance.members.update({} if call.complete else dict.fromkeys(self.fields, UNKNOWN))
        instance.members.update(zip(self.fields, values, strict=False), **call.keywords)
        instance.call_method("__post_init__", Invocation([], {}, call.node, complete=False))
        return None

    def _make_enum(self) -> None:
        values = {
            name: value
            for name, value in self.members.items()
            if not isinstance(value, PyFunction | Descriptor) and not name.startswith("_")
        }
        if not self.is_known or "__init__" in self.members:
            self.members.update(dict.fromkeys(self.members, UNKNOWN))
        else:
            self._enumerators = {}
            for name, value in values.items():
                member = ClassInstance(self._machine, self, {"name": name, "value": value})
                member.is_plain = not isinstance(value, Model) or value.is_plain
                # A second name for a value is an alias.
                key = value if self._machine.is_key(value) else member
                self.members[name] = self._enumerators.setdefault(key, member)
        self.is_known = False  # calling it looks a member up

    def iterate(self) -> Sequence[object] | None:
        return None if self._enumerators is None else tuple(self._enumerators.values())

    def _defined(self, name: str) -> object:
        members = (base.members[name] for base in self.mro if name in base.members)
        return next(members, NotImplemented)

    def method(self, name: str) -> object:
        member = self._defined(name)
        return member.function if isinstance(member, Descriptor) else member

    def on_escape(self) -> None:
        for name in [name for base in self.mro for name in base.members]:
            if isinstance(function := self.method(name), PyFunction):
                function.forget_effects()

    def intercepts(self, name: str) -> bool:
        """Whether assigning to an instance's attribute may run a setter."""
        return isinstance(self._defined(name), Descriptor | Unknown | Wrapped)

    def inherited(self, instance: object) -> object:
        """Returns what `super()` gives in the class's methods."""
        if not isinstance(instance, ClassInstance):
            return self._machine.escape(instance)
        return _Inherited(self._bases[0], instance) if self._bases else UNKNOWN

    def member(self, name: str, instance: "ClassInstance | None") -> object:
        member = self._defined(name)
        if isinstance(member, Wrapped):  # it may be a descriptor of any kind
            return self._machine.escape(member, instance)
        kind = "method" if isinstance(member, PyFunction) else getattr(member, "kind", None)
        function, owner = self.method(name), self if kind == "classmethod" else instance
        if kind in ("method", "classmethod") and owner:
            return Partial(self._machine, function, Invocation([owner], {}))
        if kind in ("property", "cached_property") and instance:
            value = self._machine.invoke(function, Invocation([instance], {}))
            if kind == "property":
                return value
            return through_cache(self._machine, instance.cache, name, value)
        return function

    def attribute(self, name: str) -> object:
        return self.member(name, None)

    def call(self, call: Invocation) -> object:
        if not self.is_known:
            return NotImplemented
        instance = self._machine.new(ClassInstance(self._machine, self))
        instance.call_method("__init__", call)
        return instance


class ClassInstance(Namespace):
    def __init__(self, machine: PyMachine, of: Class, members: Mapping[str, object] = {}) -> None:
        super().__init__(members)
        self._machine, self.of = machine, of
        sized = any(name in base.members for base in of.mro for name in _TRUTH)
        self.truth = None if sized else True
        self.is_frozen = of.has_frozen_instances
        #: The value of each `cached_property` that has been read.
        self.cache: dict[object, object] = {}

    def attribute(self, name: str) -> object:
        if name == "__class__":
            return self.of
        if self.of.mro[1:] and name.startswith("__") and not name.endswith("__"):
            return UNKNOWN  # each class has its own attribute of this name
        return self.members[name] if name in self.members else self.of.member(name, self)

    def iterate(self) -> Sequence[object] | None:
        if not self.of.is_tuple:
            return None
        values = map(self.attribute, self.of.fields)
        return [UNKNOWN if value is NotImplemented else value for value in values]

    def item(self, index: object) -> object:
        items = self.iterate()
        if items is not None and isinstance(index, int):
            return fold(items.__getitem__, index)
        return self.call_method("__getitem__", Invocation([index], {}))

    def parts(self) -> Sequence[object]:
        return [self.members, self.cache]

    def method(self, name: str) -> object:
        return self.of.method(name)

    def on_escape(self) -> None:
        self.of.on_escape()

    def call_method(self, name: str, call: Invocation) -> object:
        method = self.of.member(name, self)
        return method if method is NotImplemented else self._machine.invoke(method, call)

    def call(self, call: Invocation) -> object:
        return self.call_method("__call__", call)

    @contextmanager
    def context(self, node: ast.With) -> Iterator[object]:
        entered = self.call_method("__enter__", Invocation([], {}))
        yield UNKNOWN if entered is NotImplemented else entered
        self.call_method("__exit__", Invocation([], {}, complete=False))


class _Inherited(Model):
    def __init__(self, base: Class, instance: ClassInstance) -> None:
        self._base, self._instance = base, instance

    def attribute(self, name: str) -> object:
        return self._base.member(name, self._instance)
