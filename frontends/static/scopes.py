"""The names of modules and calls, and the frontend that may rewrite their code."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static.conditions import Dependency
from ptoas_check.frontends.static.kernel import KernelValue
from ptoas_check.frontends.static.objects import Model, Mutable
from ptoas_check.frontends.static.values import ListValue
from ptoas_check.validator.ir import Type, Value


class Language(ABC):
    """The part of a frontend's `Library` that the evaluator uses."""

    counter_type: Type
    #: Whether a kernel's loops and branches pass on the names that they assign.
    carries: bool
    #: Whether a kernel's `%` has the sign of its divisor, as Python's does.
    floors_remainders: bool
    #: Whether the frontend rewrites every loop to count upwards.
    normalises_loops: bool

    @abstractmethod
    def resolve(self, path: str) -> object:
        """Returns the model of a dotted name in the package."""

    def declared(self, annotation: object) -> object:
        """Returns the value of a name that is only annotated, or `None` to leave it unbound."""
        return None

    def attribute_of(self, value: KernelValue, name: str) -> object:
        """Returns an attribute that this language gives to the values of a kernel."""
        return NotImplemented

    @abstractmethod
    def write(self, variable: Value, value: Value, node: ast.expr) -> None:
        """Assigns a variable of the IR, whose type is fixed."""

    @abstractmethod
    def lost_assignment(self, target: ast.Name, use: ast.Name | None) -> None:
        """Reports a register that a loop or a branch binds, but does not pass on to a use."""


class NameScope(Mutable):
    """The names of a module, a class body, a comprehension or one call of a function."""

    def __init__(
        self, file: PythonFile, parent: NameScope | None = None, first_read: int = 0
    ) -> None:
        self.file, self.parent = file, parent
        self.names: dict[str, object] = {}
        self.dependencies: dict[str, Dependency] = {}
        #: The scope of each name that is declared `global` or `nonlocal`.
        self.homes: dict[str, NameScope] = {}
        #: The modules of `from ... import *`.
        self.starred: list[object] = []
        #: The frontend that rewrites this code's loops and assignments, if one does.
        self.language: Language | None = None
        #: The names that have held something unknown, which may be a variable of the kernel.
        self.maybe_variables: set[str] = set()
        self.is_class = self.is_comprehension = False
        #: The index in `PyMachine.reads` of this code's first read.
        self.first_read = first_read
        self.returned: list[object] = []
        #: The variables that decided the value that is returned.
        self.result_inputs: set[Dependency] = set()
        self.yielded: ListValue | None = None
        #: The `break`, `continue` and `return` statements that the innermost loop may have taken.
        self.jumps: set[object] = set()
        #: Whether the kernel may have skipped the rest of this iteration. Only PTODSL sets it.
        self.may_have_jumped = False

    @property
    def module(self) -> NameScope:
        return self.parent.module if self.parent else self

    def home_of(self, name: str) -> NameScope:
        """Returns the innermost scope that binds a name, or else the module."""
        return self.parent.home_of(name) if self.parent and name not in self.names else self

    def get(self, name: str) -> object:
        """Returns the value of a name, or `None` if no scope binds it."""
        return self.home_of(name).names.get(name)

    def closure(self) -> NameScope:
        """Returns the scope that a function or comprehension here sees: never a class body."""
        return self.parent.closure() if self.parent and self.is_class else self

    def forget_constants(self) -> None:
        """Forgets what unknown code may have assigned. Imports and definitions stand."""
        for name, value in self.names.items():
            is_constant = value.is_plain if isinstance(value, Model) else True
            if is_constant and not isinstance(value, Unknown) and name != "__name__":
                self.names[name] = UNKNOWN
