"""What the grammar and the direct matcher of types and attributes share."""

#: The names of the scalar types that MLIR itself has.
BUILTIN_SCALAR = r"[su]?i\d+|index|b?f\d\w*|tf32"


class TermError(Exception):
    """Text that is not a type, an attribute or a statement."""


def unexpected(text: str) -> TermError:
    words = text.split()
    return TermError(f"`{words[0][:40]}` is unexpected" if words else "it ends too early")


def number(text: str) -> int | float:
    if "0x" in text:
        return int(text, 16)
    return float(text) if "." in text else int(text)
