"""The variables and register arrays of a TileLang kernel, as the static checker follows them."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from ptoas_check.frontends.static import arithmetic
from ptoas_check.frontends.static.kernel import KernelValue, Variable
from ptoas_check.frontends.static.library import TypeName
from ptoas_check.frontends.static.objects import Model
from ptoas_check.frontends.static.regions import before
from ptoas_check.frontends.tilelang.static.objects import BufferRegion
from ptoas_check.validator.ir.core import Value

if TYPE_CHECKING:
    from ptoas_check.frontends.tilelang.static.library import TileLangLibrary


class Loaded(KernelValue):
    """The value of a variable. A macro that takes a `T.Ref` gets the variable itself."""

    def __init__(self, value: Value, slot: Slot) -> None:
        super().__init__(value)
        self.slot = slot


class Slot(Variable):
    """The variable that `alloc_var` gives. `is_checked` says whether stores must have its type."""

    def __init__(
        self, library: TileLangLibrary, holds: TypeName, name: str | None, is_checked: bool
    ) -> None:
        self._library, self._holds, self._is_checked = library, holds, is_checked
        self._variable = library.builder.declare(holds.type, name)
        self.frame = library.machine.frame

    def load(self) -> KernelValue:
        value = self._library.buffers.read(self._variable)
        value.origin = self._holds.label
        return Loaded(value, self)

    def store(self, value: object, node: ast.expr) -> None:
        library, variable = self._library, self._variable
        machine, type = library.machine, variable.type
        if self._is_checked and isinstance(value, int | float):
            element = library.surface.literals.get("int" if isinstance(value, int) else "float")
            value = arithmetic.typed(machine, value, element)
        if self._is_checked and isinstance(value, KernelValue):
            variable.name = machine.scope.file.short_text(node)
            library.write(variable, value.value, node)
        elif type and isinstance(value, KernelValue) and value.kind == type.kind == "ptr":
            pointer = library.builder.value("pto.castptr", [value.value], type)
            library.builder.write(variable, pointer)
        elif (
            type
            and type.kind == "scalar"
            and not (isinstance(value, KernelValue) and value.is_register)
        ):
            library.builder.write(variable, arithmetic.as_scalar(machine, value, type))
        else:
            machine.escape(value)
            if isinstance(value, KernelValue) and value.value.type != type:
                variable.type = None  # a dtype cannot tell a scalar from a register of one lane
            self.forget()

    def forget(self) -> None:
        machine = self._library.machine
        machine.builder.write(self._variable, machine.opaque(self._variable.type).value)

    def on_escape(self) -> None:
        self._library.builder.opaque([self.load().value])
        self.forget()

    def item(self, index: object) -> object:
        return self.load()

    def set_item(self, index: object, value: object, node: ast.expr) -> object:
        self.store(value, node)
        return None


class ElementReference(Variable):
    """A macro's `T.Ref` parameter that stands for an element of a buffer."""

    def __init__(self, region: BufferRegion) -> None:
        self._region, self.frame = region, region.buffer.library.machine.frame

    def load(self) -> KernelValue:
        element = self._region.buffer.item(tuple(self._region.indices))
        assert isinstance(element, KernelValue)
        return element

    def store(self, value: object, node: ast.expr) -> None:
        self._region.buffer.set_item(tuple(self._region.indices), value, node)


class Registers(Model):
    """The array that `alloc_local` of `T.vmi` or `T.simd` gives: a variable for each index."""

    is_data = True

    def __init__(self, library: TileLangLibrary, holds: TypeName) -> None:
        self._library, self._holds = library, holds
        self._declaration = library.builder.create("var.declare", (), [holds.type])
        self._slots: dict[tuple[object, ...], Slot] = {}
        self._has_escaped = False

    def _slot(self, index: object) -> Slot:
        machine = self._library.machine
        key = tuple(
            arithmetic.constant(machine, part)
            for part in (index if type(index) is tuple else [index])
        )
        if self._has_escaped or not all(isinstance(at, int) and at >= 0 for at in key):
            self.on_escape()
            slot = self._new_slot()
            slot.forget()
            return slot
        if key not in self._slots:
            with before(machine, self._declaration):
                self._slots[key] = self._new_slot()
        return self._slots[key]

    def _new_slot(self) -> Slot:
        """A slot is declared at the array's place, so that its use is a use of the array."""
        builder = self._library.builder
        here, builder.span = builder.span, self._declaration.span
        slot = Slot(self._library, self._holds, None, is_checked=True)
        builder.span = here
        return slot

    def on_escape(self) -> None:
        """Forgets which index holds which register."""
        self._has_escaped, slots, self._slots = True, self._slots, {}
        self._library.machine.escape(*slots.values())

    def item(self, index: object) -> object:
        return self._slot(index).load()

    def set_item(self, index: object, value: object, node: ast.expr) -> object:
        self._slot(index).store(value, node)
        return self._library.machine.escape(value) if self._has_escaped else None
