"""Later PTOAS has scalar ops of its own. Each is read as its equal in `arith` or `math`."""

import re
from typing import NamedTuple

from ptoas_check.rules.table import Rules

_SIGN = re.compile(r"\s(un)?signed\b")
_COMPARISON = re.compile(r"(\w+),? (%.*)")


class Unaliased(NamedTuple):
    name: str
    head: str


def unaliased(name: str, head: str, rules: Rules) -> Unaliased | None:
    """The statement as MLIR's own op spells it, if `name` is an alias."""
    if not (names := rules.aliases.get(name)):
        return None
    sign, head = _SIGN.search(head), _SIGN.sub("", head)
    is_unsigned = bool(sign and sign[1])
    name = names[-is_unsigned]
    if name.startswith("arith.cmp") and (compared := _COMPARISON.fullmatch(head)):
        predicate = compared[1]
        if name == "arith.cmpf":
            predicate = f"o{predicate}" if len(predicate) == 2 else predicate
        elif predicate not in ("eq", "ne"):
            predicate = "su"[is_unsigned] + predicate
        head = f"{predicate}, {compared[2]}"
    return Unaliased(name, head)
