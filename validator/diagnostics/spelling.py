"""How diagnostics spell ops, types and arguments. Each frontend overrides what differs."""

from ptoas_check.rules.table import short_name
from ptoas_check.validator.ir import Attribute, Dense, Type, Verbatim


class Spelling:
    """The spelling of IR."""

    #: The name that rules use for the language, in `surfaces`.
    surface = "ir"

    def op(self, name: str) -> str:
        return short_name(name).removeprefix("pto.")

    def has_op(self, name: str) -> bool:
        """Whether the language can write this op, so that a diagnostic may suggest it."""
        return True

    def type(self, type: Type) -> str:
        return str(type).replace("!pto.vmi.", "").replace("#pto.vmi.", "").removeprefix("!pto.")

    def element(self, element: str) -> str:
        return element

    def has_element(self, element: str) -> bool:
        """Whether the language has this element, so that a diagnostic may suggest it."""
        return True

    def space(self, space: str) -> str:
        return space

    def argument(self, op: str, role: str) -> str:
        """The author's name for an operand or attribute of the op."""
        return role

    def word(self, op: str, attribute: str, value: Attribute) -> str:
        """How the author writes a value of one of the op's attributes."""
        return self.attribute(value)

    def attribute(self, value: Attribute) -> str:
        if isinstance(value, str):
            return f'"{value}"'
        if isinstance(value, Verbatim):
            return value.text
        if isinstance(value, Dense):
            return f"dense<...> of {value.size} x {value.element}"
        return str(list(value)) if isinstance(value, tuple) else str(value)


IR = Spelling()
