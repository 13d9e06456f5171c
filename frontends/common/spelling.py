"""How diagnostics spell ops, types and arguments for the author of a Python kernel."""

from ptoas_check.frontends.common.surface import Surface, parameter_for
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.ir import Attribute, Type


class _PythonSpelling(Spelling):
    def __init__(self, surface: Surface) -> None:
        self.surface = surface.language
        self._surface = surface

    def op(self, name: str) -> str:
        functions = self._surface.functions_for(name)
        return next((function.name for function in functions), super().op(name))

    def has_op(self, name: str) -> bool:
        return any(self._surface.functions_for(name)) or self.op(name) != super().op(name)

    def element(self, element: str) -> str:
        return self._surface.dtype_name(element) or element.removeprefix("!pto.")

    def has_element(self, element: str) -> bool:
        return self._surface.dtype_name(element) is not None

    def space(self, space: str) -> str:
        return self._surface.space_name(space) or space

    def argument(self, op: str, role: str) -> str:
        parameters = (parameter_for(f, role) for f in self._surface.functions_for(op))
        return next((parameter.name for parameter in parameters if parameter), role)

    def word(self, op: str, attribute: str, value: Attribute) -> str:
        for function in self._surface.functions_for(op):
            table = self._surface.words.get(function.words.get(attribute, ""), {})
            for written, word in table.items():
                if word in (value, (value,)):
                    return self.attribute(written)  # type: ignore[arg-type]
        return self.attribute(value)

    def attribute(self, value: Attribute) -> str:
        return "an unknown value" if value is None else super().attribute(value)


class _PtodslSpelling(_PythonSpelling):
    def type(self, type: Type) -> str:
        if type.kind == "mask" and type.granularity == "pred":
            return f"mask<{'?' if type.lanes is None else type.lanes}>"
        element = type.element and self.element(type.element)
        space = type.space and self.space(type.space)
        return super().type(type._replace(element=element, space=space))


class _TileLangSpelling(_PythonSpelling):
    def op(self, name: str) -> str:
        return "T.reinterpret" if name == "pto.vbitcast" else super().op(name)

    def type(self, type: Type) -> str:
        element = self.element(type.element) if type.element else "?"
        numbers = self._surface.numbers_in_lane(type.element)
        lanes = "?" if type.lanes is None else type.lanes * numbers
        match type.kind:
            case "physical_mask":
                return f"a mask of {(type.granularity or '?').removeprefix('b')}-bit lanes"
            case "vreg" | "physical_vreg":
                return f"{element}x{lanes}"
            case "mask":
                return f"boolx{lanes}"
            case "scalar":
                return element
            case "ptr":
                return f"{element} buffer in {self.space(type.space) if type.space else '?'}"
        return super().type(type)


def spelling_for(surface: Surface) -> Spelling:
    return (_TileLangSpelling if surface.language == "tilelang" else _PtodslSpelling)(surface)
