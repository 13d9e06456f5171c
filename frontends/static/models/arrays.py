"""torch and NumPy: their dtypes, the dtypes and shapes of their arrays, and torch's modules."""

import re
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static.classes import Class, Descriptor
from ptoas_check.frontends.static.objects import DTypeModel, Invocation, Model, Native
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import items_of

_DTYPE = r"(?:b?float|u?int)(\d+)(?:_\w+)?"
#: The other names of each library's dtypes. A tensor has a method of each name, which casts it.
_FLOATS = {"half": "float16", "double": "float64", "bfloat16": "bfloat16"}
_ALIASES = {
    "numpy": _FLOATS | {"single": "float32"},
    "torch": _FLOATS | {"float": "float32", "short": "int16", "int": "int32", "long": "int64"},
}
_CONSTRUCTORS = ("empty", "ones", "rand", "randn", "zeros")
#: The methods that give an array like their own.
_MOVES = ("clone", "contiguous", "cpu", "cuda", "detach", "npu")
_FILLS = ("copy_", "fill_", "normal_", "uniform_", "zero_")


class ArrayDType(DTypeModel):
    is_foreign = True

    def __init__(self, is_torch: bool, name: str) -> None:
        self._is_torch, self.name = self.key = is_torch, name

    def text(self) -> object:
        return f"torch.{self.name}" if self._is_torch else UNKNOWN

    def attribute(self, name: str) -> object:
        if name == "itemsize" and (parts := re.fullmatch(_DTYPE, self.name)):
            return max(int(parts[1]) // 8, 1)
        if name == "is_floating_point":
            return "float" in self.name
        if name == "type":
            return self
        return self.name if name in ("name", "__name__") else NotImplemented


class _Array(Model):
    is_data = True
    truth = None

    def __init__(self, shape: object, dtype: object) -> None:
        self._shape, self._dtype = shape, dtype

    def attribute(self, name: str) -> object:
        if name.endswith("_") and name not in _FILLS:  # it may change the array in place
            self._shape = UNKNOWN
        if name in _MOVES or name in _FILLS:
            return Native(lambda call: self)
        if dtype := _ALIASES["torch"].get(name):
            return Native(lambda call: _Array(self._shape, ArrayDType(True, dtype)))
        if name in ("astype", "to"):
            return Native(self._converted)
        return {"dtype": self._dtype, "shape": self._shape}.get(name, NotImplemented)

    def on_assignment(self, name: str) -> None:
        if name in ("data", "dtype", "shape"):
            self._shape = self._dtype = UNKNOWN

    def _converted(self, call: Invocation) -> object:
        dtypes = [argument for argument in call.arguments if isinstance(argument, ArrayDType)]
        if all(isinstance(device, str) and device.startswith(_MOVES) for device in call.arguments):
            return self
        return _Array(self._shape, dtypes[0] if dtypes else UNKNOWN)


def _construct(call: Invocation) -> object:
    first, dtype = call.argument(0, "shape"), call.argument(None, "dtype")
    sizes = call.positional if isinstance(first, int) else items_of(first)
    is_known = sizes is not None and call.complete and all(isinstance(n, int) for n in sizes)
    shape = tuple(sizes or ()) if is_known else UNKNOWN
    return _Array(shape, dtype if isinstance(dtype, ArrayDType) else UNKNOWN)


def _dtype(machine: PyMachine, call: Invocation) -> object:
    given = call.argument(0, "dtype")
    known = member(machine, f"numpy.{given}") if isinstance(given, str) else given
    return known if isinstance(known, ArrayDType) else UNKNOWN


def _module_class(machine: PyMachine) -> Class:
    """Makes the model of `torch.nn.Module`."""

    def forward(call: Invocation) -> object:
        instance, *arguments = call.positional
        method = machine.attribute(instance, "forward")
        return machine.invoke(method, call._replace(positional=arguments))

    methods = {
        **dict.fromkeys((*_MOVES, "eval", "to", "train"), lambda call: call.argument(0, "self")),
        "__call__": forward,
        "__init__": lambda call: None,
    }
    members = {name: Descriptor("method", Native(run)) for name, run in methods.items()}
    return Class(machine, dict(members))


def member(machine: PyMachine, path: str) -> Model | None:
    library, _, name = path.partition(".")
    if re.fullmatch(_DTYPE, name := _ALIASES.get(library, {}).get(name, name)):
        return ArrayDType(library == "torch", name)
    if path == "torch.nn.Module":
        return _module_class(machine)
    if path == "numpy.dtype":
        return Native(partial(_dtype, machine))
    return Native(_construct) if name in _CONSTRUCTORS else None
