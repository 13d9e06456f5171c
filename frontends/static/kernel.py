"""The models of what a kernel computes with at run time: its values, variables and loops."""

import ast
from collections.abc import Sequence
from typing import TypeGuard

from ptoas_check.frontends.static.objects import Choice, Model
from ptoas_check.validator.ir import Value


class KernelValue(Model):
    """A value of the kernel: a register, a mask, a pointer, a tile or a scalar."""

    truth = None
    is_data = True

    def __init__(self, value: Value | None = None) -> None:
        self.value = value or Value()

    @property
    def kind(self) -> str | None:
        return self.value.kind

    @property
    def is_register(self) -> bool:
        """Whether the value is surely a register or a mask."""
        return self.kind in ("vreg", "mask", "physical_vreg", "physical_mask")

    def attribute(self, name: str) -> object:
        return self if name == "value" else NotImplemented


class Foldable(KernelValue):
    """A kernel's scalar that is computed from Python numbers alone, so a frontend may fold it."""


class Expired(Model):
    """A register whose name was bound in a TileLang loop or branch that has ended."""

    truth = None

    def __init__(self, register: KernelValue, bound_at: ast.Name) -> None:
        self.register, self.bound_at = register, bound_at

    def parts(self) -> Sequence[object]:
        return [self.register]


class OpFunction(Choice):
    """A frontend's function that builds a vector op."""

    #: Whether the frontend is known to have this name.
    exists = True


class KernelFrame:
    """A loop, a branch or a scope of a kernel, which its variables do not outlive."""

    is_open = True


class Variable(Model):
    """A kernel's mutable variable. Assigning to its name stores, and does not bind."""

    is_data = True
    frame: KernelFrame

    def load(self) -> KernelValue:
        raise NotImplementedError

    def store(self, value: object, node: ast.expr) -> None:
        raise NotImplementedError


class KernelRange(Model):
    """A frontend's own loop, or a nest of them."""

    truth = None

    def __init__(
        self, ranges: Sequence[Sequence[object]], *, unrolls: bool = False, is_serial: bool = True
    ) -> None:
        #: The arguments of a `range` for each counter.
        self.ranges = ranges
        #: Whether the frontend writes its iterations out.
        self.unrolls = unrolls
        #: Whether the iterations run in order, and are neither vectorised nor distributed.
        self.is_serial = is_serial


class Range(KernelRange):
    """A `range` or a slice whose bounds are not all known."""

    def __init__(self, bounds: Sequence[object]) -> None:
        super().__init__([bounds])
        self.bounds = bounds


def is_scalar(value: object) -> TypeGuard[KernelValue]:
    return isinstance(value, KernelValue) and value.kind == "scalar"


def pointer_in(value: object) -> Value | None:
    return value.value if isinstance(value, KernelValue) and value.kind == "ptr" else None
