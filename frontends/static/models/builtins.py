"""The functions of Python and its standard library that kernels compute constants with."""

import itertools
import math
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.static.classes import NAMED_TUPLE, Class, ClassInstance, Descriptor
from ptoas_check.frontends.static.containers import lazily, make_dict, new_set
from ptoas_check.frontends.static.functions import Partial, PyFunction, decorator
from ptoas_check.frontends.static.kernel import KernelValue, Range
from ptoas_check.frontends.static.library import OpNamespace, UncheckedOp
from ptoas_check.frontends.static.models.pure import Behaviour, over_items, over_numbers, over_plain
from ptoas_check.frontends.static.objects import Builtin, External, Invocation, Model
from ptoas_check.frontends.static.operators import fold
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import DictValue, LazyValue, Namespace, SetValue, items_of

_TYPES = {kind.__name__: kind for kind in (bool, dict, float, int, list, str, tuple)}
_DESCRIPTORS = ("classmethod", "property", "staticmethod")
_MATH = (math.ceil, math.floor, math.gcd, math.log2, math.prod, math.sqrt)
#: A decorator that leaves what a function does as it is.
_UNCHANGED = decorator(lambda function, options: function)


def _len(machine: PyMachine, call: Invocation) -> object:
    items = items_of(call.argument(0, ""))
    return UNKNOWN if items is None else len(items)


def _range(machine: PyMachine, call: Invocation) -> object:
    known = call.complete and all(isinstance(bound, int) for bound in call.positional)
    return fold(range, *call.positional) if known else Range(call.positional)


def _set(machine: PyMachine, call: Invocation) -> object:
    items = items_of(call.argument(0, "", ()))
    return NotImplemented if items is None else new_set(machine, items)


def _bool(machine: PyMachine, call: Invocation) -> object:
    return UNKNOWN if (holds := machine.truth(call.argument(0, "", False))) is None else holds


def _quantifier(decides: bool, machine: PyMachine, call: Invocation) -> object:
    """Models `any` if `decides`, and else `all`."""
    items = items_of(call.argument(0, ""))
    machine.spend(len(items or ()) // 2)
    answers = {None} if items is None else set(map(machine.truth, items))
    return decides if decides in answers else UNKNOWN if None in answers else not decides


def _print(machine: PyMachine, call: Invocation) -> None:
    for value in call.positional:
        _text(value)


def _text(value: object) -> object:
    if isinstance(value, int | str):
        return str(value)
    return value.text() if isinstance(value, Model) else UNKNOWN


def _getattr(machine: PyMachine, call: Invocation) -> object:
    owner, name = call.argument(0, ""), call.argument(1, "")
    if len(call.positional) > 2:  # with a default it asks whether the attribute is there
        return UNKNOWN
    if isinstance(name, str):
        return machine.attribute(owner, name)
    is_op = isinstance(owner, OpNamespace)
    return UncheckedOp(machine, "it is not known which op this is") if is_op else UNKNOWN


def _isinstance(machine: PyMachine, call: Invocation) -> object:
    value, asked = call.argument(0, ""), call.argument(1, "")
    listed = asked if type(asked) is tuple else [asked]
    machine.spend_on(len(listed))
    names = (kind.name if type(kind) is Builtin else "" for kind in listed)
    kinds = tuple(_TYPES.get(name, Model) for name in names)
    if Model in kinds or isinstance(value, Unknown | SetValue | LazyValue):
        return UNKNOWN
    if isinstance(value, Model) and not isinstance(value, str):
        is_register = isinstance(value, KernelValue) and value.is_register
        return False if value.is_plain or is_register else UNKNOWN
    return isinstance(value, kinds)


def _type(machine: PyMachine, call: Invocation) -> object:
    value = call.argument(0, "")
    return value.of if isinstance(value, ClassInstance) else NotImplemented


def _map(machine: PyMachine, call: Invocation) -> object:
    columns = [items_of(column) for column in call.positional[1:]]
    if not columns or None in columns:
        return NotImplemented
    rows = zip(*filter(None, columns), strict=False) if all(columns) else ()
    machine.spend(sum(len(column or ()) for column in columns))
    calls = [call._replace(positional=row, keywords={}, names=()) for row in rows]
    return machine.new_list([machine.invoke(call.positional[0], inner) for inner in calls])


def _lazy(behaviour: Behaviour) -> Behaviour:
    return lambda machine, call: lazily(machine, partial(behaviour, machine, call), *call.arguments)


def _partial(machine: PyMachine, call: Invocation) -> object:
    return Partial(machine, call.argument(0, ""), call._replace(positional=call.positional[1:]))


def _super(machine: PyMachine, call: Invocation) -> object:
    function = machine.stack[-1][1] if machine.stack else None
    if call.positional or not isinstance(function, PyFunction) or not function.parameters:
        return NotImplemented
    name = function.parameters[0].arg
    instance = machine.scope.home_of(name).names.get(name, UNKNOWN)
    owner = function.owner
    return owner.inherited(instance) if isinstance(owner, Class) else machine.escape(instance)


class _Globals(Model):
    """The result of `globals()`. Any use but reading an item may assign any name."""

    def __init__(self, machine: PyMachine) -> None:
        self._machine, self._scope = machine, machine.scope.module

    def item(self, index: object) -> object:
        return self._scope.names.get(index, UNKNOWN) if isinstance(index, str) else UNKNOWN

    def attribute(self, name: str) -> object:
        if name not in ("get", "items", "keys", "values"):
            self.on_escape()
        return UNKNOWN

    def on_escape(self) -> None:
        self._machine.spend_on(len(self._scope.names))
        self._scope.forget_constants()


def _exec(machine: PyMachine, call: Invocation) -> object:
    return machine.escape(*call.positional[1:] or [_Globals(machine)])


def _descriptor(kind: str) -> Behaviour:
    return lambda machine, call: Descriptor(kind, call.argument(0, ""))


def _cached(function: PyFunction, options: Invocation) -> object:
    function.cache = {}
    return function


def _dataclass(made: Class, options: Invocation) -> object:
    made.make_record(is_ordered="kw_only" not in options.keywords)
    made.has_frozen_instances = options.keywords.get("frozen") is True
    return made


def _replace(machine: PyMachine, call: Invocation) -> object:
    if not isinstance(old := call.argument(0, ""), ClassInstance) or not old.of.fields:
        return NotImplemented
    fields = {name: old.members[name] for name in old.of.fields if name in old.members}
    keywords = {**(fields if call.complete else {}), **call.keywords}
    return old.of.call(call._replace(positional=[], keywords=keywords))


def _named_tuple(machine: PyMachine, call: Invocation) -> object:
    given = call.argument(1, "field_names")
    names = given.replace(",", " ").split() if isinstance(given, str) else items_of(given) or ()
    machine.spend_on(len(names))
    made = machine.new(Class(machine, {}, [External(NAMED_TUPLE)]))
    made.fields = [name for name in names if isinstance(name, str)]
    return made if 0 < len(made.fields) == len(names) else NotImplemented


def _namespace(machine: PyMachine, call: Invocation) -> object:
    is_known = call.complete and not call.positional
    return machine.new(Namespace(call.keywords)) if is_known else NotImplemented


def _vars(machine: PyMachine, call: Invocation) -> object:
    """Models `vars` of a namespace, which gives the dict that holds its attributes."""
    if not isinstance(owner := call.argument(0, ""), Namespace) or isinstance(owner, ClassInstance):
        return NotImplemented
    if not isinstance(owner.members, DictValue):
        owner.members = DictValue({name: owner.attribute(name) for name in owner.members})
        owner.members.created_at = owner.created_at
    return owner.members


#: The constants and decorators, by their dotted names.
VALUES = {
    **dict.fromkeys(("functools.cache", "functools.lru_cache"), decorator(_cached)),
    **dict.fromkeys(("torch.inference_mode", "torch.no_grad"), _UNCHANGED),
    "dataclasses.dataclass": decorator(_dataclass, Class),
    "math.inf": math.inf,
    "math.pi": math.pi,
    "typing.TYPE_CHECKING": False,
}
FUNCTIONS: dict[str, Behaviour] = {
    **{f"builtins.{f.__name__}": partial(over_plain, f) for f in (float, int, max, min, sorted)},
    **{f"builtins.{f.__name__}": partial(over_numbers, f) for f in (abs, divmod, sum)},
    **{f"builtins.{f.__name__}": partial(over_items, f) for f in (list, tuple)},
    **{f"builtins.{f.__name__}": _lazy(partial(over_items, f)) for f in (enumerate, reversed, zip)},
    **{f"math.{f.__name__}": partial(over_numbers, f) for f in _MATH},
    **{f"builtins.{kind}": _descriptor(kind) for kind in _DESCRIPTORS},
    **dict.fromkeys(("builtins.frozenset", "builtins.set"), _set),
    "builtins.all": partial(_quantifier, False),
    "builtins.any": partial(_quantifier, True),
    "builtins.bool": _bool,
    "builtins.dict": make_dict,
    "builtins.exec": _exec,
    "builtins.getattr": _getattr,
    "builtins.globals": lambda machine, call: _Globals(machine),
    "builtins.hasattr": lambda machine, call: UNKNOWN,
    "builtins.isinstance": _isinstance,
    "builtins.len": _len,
    "builtins.map": _lazy(_map),
    "builtins.print": _print,
    "builtins.range": _range,
    "builtins.round": partial(over_numbers, lambda number: round(number)),
    "builtins.str": lambda machine, call: _text(call.argument(0, "")),
    "builtins.super": _super,
    "builtins.type": _type,
    "builtins.vars": _vars,
    "collections.namedtuple": _named_tuple,
    "dataclasses.field": lambda machine, call: call.argument(None, "default"),
    "dataclasses.replace": _replace,
    "functools.cached_property": _descriptor("cached_property"),
    "functools.partial": _partial,
    "functools.wraps": lambda machine, call: _UNCHANGED,
    "itertools.chain": _lazy(partial(over_items, itertools.chain)),
    "itertools.product": _lazy(partial(over_items, itertools.product)),
    "types.SimpleNamespace": _namespace,
    "typing.cast": lambda machine, call: call.argument(1, "val"),
}
