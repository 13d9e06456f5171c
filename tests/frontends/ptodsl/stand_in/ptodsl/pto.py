from contextlib import nullcontext
from types import SimpleNamespace

from ptoas.mlir import ir

from ptodsl import _vmi
from ptodsl._ops import *  # noqa: F403
from ptodsl._ops import tgather
from ptodsl._surface_values import _SurfaceValue, build, typed
from ptodsl._tracing.runtime import TracingRuntime


class _Dtype:
    def __init__(self, name):
        self._name = name

    def __str__(self):
        return self._name

    def __call__(self, number):
        return typed(number, self._name)


f32, f16, si32, i32, i64, index = map(_Dtype, ("f32", "f16", "si32", "i32", "i64", "index"))
vmi, tile, static_range = _vmi.Namespace(), SimpleNamespace(gather=tgather), range


def ptr(dtype, space="ub"):
    return f"!pto.ptr<{dtype}, {space}>"


class _Kernel:
    def __init__(self, function, target):
        self._runtime, self._module = TracingRuntime(function, target), None

    def compile(self):
        self.mlir_module()
        return self

    def mlir_module(self):
        if self._module is None:
            self._module_factory = self._runtime.build_module
            self._module = self._module_factory()[0]
        return self._module

    def mlir_text(self):
        return str(self.mlir_module())


def jit(*, target, **_):
    return lambda function: _Kernel(function, target)


def vecscope():
    ir.Operation("pto.vecscope", "", blocks=[body := ir.Block()])
    return body


class BranchHandle:
    def __init__(self):
        self.then_, self.else_ = ir.Block(), ir.Block()

    def assign(self, **values):
        """Only the guard looks at the values: the stand-in's branches have no results."""


def if_(condition):
    branch = BranchHandle()
    ir.Operation("scf.if", "%", [condition._value], blocks=[branch.then_])
    return nullcontext(branch)


def for_(start, stop, *, step):
    return _Loop(start, stop, step)


class _Loop:
    def __init__(self, *bounds):
        self._bounds, self._carried = bounds, {}

    def carry(self, **values):
        self._carried = values
        return self

    def __enter__(self):
        types = [value.type for value in self._carried.values()]
        self._body = ir.Block("index", *types)
        counter, *carried = self._body.arguments
        syntax, values = "% = % to % step %", [counter, *(typed(n)._value for n in self._bounds)]
        for argument, (name, initial) in zip(carried, self._carried.items(), strict=True):
            setattr(self, name, _SurfaceValue(argument))
            values += argument, initial._value
        if types:
            syntax += f" iter_args({', '.join(['% = %'] * len(types))}) -> ({', '.join(types)})"
        self._op = ir.Operation("scf.for", syntax, values, types, [self._body])
        self._body.__enter__()
        return _SurfaceValue(counter)

    def __exit__(self, *_):
        self._body.__exit__()

    def update(self, **values):
        types = ", ".join(value.type for value in values.values())
        build("scf.yield", f"{', '.join('%' * len(values))} : {types}", values.values())

    def final(self, name):
        return _SurfaceValue(self._op.results[list(self._carried).index(name)])
