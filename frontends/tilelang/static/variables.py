"""The variables and register arrays of a TileLang kernel, as the static checker follows them."""

import ast

from ptoas_check.frontends.common.surface import literal_kind
from ptoas_check.frontends.static import arithmetic
from ptoas_check.frontends.static.kernel import KernelValue, Variable
from ptoas_check.frontends.static.library import Library, TypeName
from ptoas_check.frontends.static.objects import Model
from ptoas_check.frontends.static.regions import before
from ptoas_check.frontends.tilelang.buffers import Buffers
from ptoas_check.frontends.tilelang.static.objects import BufferElement
from ptoas_check.validator.ir import Value


class Loaded(KernelValue):
    """The value of a variable. A macro that takes a `T.Ref` gets the variable itself."""

    def __init__(self, value: Value, slot: "Slot") -> None:
        super().__init__(value)
        self.slot = slot


class Slot(Variable):
    """The variable that `alloc_var` gives. `is_checked` says whether stores must have its type."""

    def __init__(
        self, library: Library, holds: TypeName, name: str | None = None, is_checked: bool = False
    ) -> None:
        self._library, self._holds, self._is_checked = library, holds, is_checked
        self._variable = library.builder.declare(holds.type, name)
        self.frame = library.machine.frame

    def load(self) -> KernelValue:
        value = Buffers(self._library.session).read(self._variable)
        value.origin = self._holds.label
        return Loaded(value, self)

    def store(self, value: object, node: ast.expr) -> None:
        library, variable = self._library, self._variable
        machine, builder, type = library.machine, library.builder, variable.type
        if self._is_checked and isinstance(value, int | float):
            element = library.surface.literals.get(literal_kind(value))
            value = arithmetic.typed(machine, value, element)
        given = value if isinstance(value, KernelValue) else None
        if given and self._is_checked:
            variable.name = machine.scope.file.short_text(node)
            with library.checking():
                Buffers(library.session).write(variable, given.value, machine.site(node))
        elif given and type and given.kind == type.kind == "ptr":
            builder.write(variable, builder.value("pto.castptr", [given.value], type))
        elif type and type.kind == "scalar" and not (given and given.is_register):
            builder.write(variable, arithmetic.as_scalar(machine, value, type))
        else:
            machine.escape(value)
            if given and given.value.type != type:
                variable.type = None  # a dtype cannot tell a scalar from a register of one lane
            self.forget()

    def forget(self) -> "Slot":
        builder = self._library.builder
        builder.write(self._variable, builder.unknown(self._variable.type))
        return self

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

    def __init__(self, element: BufferElement) -> None:
        self._region, self._type = element.region, element.type
        self.frame = element.region.buffer.library.machine.frame

    def load(self) -> KernelValue:
        return BufferElement(self._region, self._type)

    def store(self, value: object, node: ast.expr) -> None:
        self._region.buffer.set_item(tuple(self._region.indices), value, node)


class Registers(Model):
    """The array that `alloc_local` of `T.vmi` or `T.simd` gives: a variable for each index."""

    is_data = True

    def __init__(self, library: Library, holds: TypeName) -> None:
        self._library, self._holds = library, holds
        self._declaration = library.builder.create("var.declare", (), [holds.type])
        self._slots: dict[tuple[object, ...], Slot] = {}
        self._has_escaped = False

    def _slot(self, index: object) -> Slot:
        machine = self._library.machine
        parts = index if type(index) is tuple else (index,)
        key = tuple(arithmetic.constant(machine, part) for part in parts)
        if self._has_escaped or not all(isinstance(at, int) and at >= 0 for at in key):
            self.on_escape()
            return self._new_slot().forget()
        if key not in self._slots:
            with before(machine, self._declaration):
                self._slots[key] = self._new_slot()
        return self._slots[key]

    def _new_slot(self) -> Slot:
        """A slot is declared at the array's place, so that its use is a use of the array."""
        builder = self._library.builder
        here, builder.span = builder.span, self._declaration.span
        slot = Slot(self._library, self._holds, is_checked=True)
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
