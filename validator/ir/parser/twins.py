"""Later PTOAS has scalar ops of its own. Each is read as its twin in `arith` or `math`."""

from __future__ import annotations

import re
from typing import NamedTuple

#: One twin, or one for `signed` and one for `unsigned`.
_TWINS = {
    **{
        name: f"arith.{name}"
        for name in ("constant", "select", "bitcast", "trunci", "cmpi", "cmpf")
    },
    **{f"{stem}i": f"arith.{stem}i" for stem in ("add", "sub", "mul")},
    **{f"{stem}f": f"arith.{stem}f" for stem in ("add", "sub", "mul", "div", "rem", "neg")},
    **{stem: f"arith.{stem}i" for stem in ("and", "or", "xor", "shl")},
    **{
        f"{stem}i": f"arith.{stem}si arith.{stem}ui" for stem in ("div", "rem", "min", "max", "ext")
    },
    **{name: f"math.{name}" for name in ("absf", "exp", "log", "sqrt")},
    "floordiv": "arith.floordivsi arith.divui",
    "ceildiv": "arith.ceildivsi arith.ceildivui",
    "shr": "arith.shrsi arith.shrui",
    "index_cast": "arith.index_cast arith.index_castui",
    "ftoi": "arith.fptosi arith.fptoui",
    "itof": "arith.sitofp arith.uitofp",
    "maxf": "arith.maxnumf",
    "minf": "arith.minnumf",
    "maximum": "arith.maximumf",
    "minimum": "arith.minimumf",
}
_SIGN = re.compile(r"\s(un)?signed\b")
_COMPARISON = re.compile(r"(\w+),? (%.*)")


class Twin(NamedTuple):
    name: str
    head: str


def twin_of(name: str, head: str) -> Twin | None:
    if not name.startswith("pto.") or not (names := _TWINS.get(name[4:])):
        return None
    sign, head = _SIGN.search(head), _SIGN.sub("", head)
    is_unsigned = bool(sign and sign[1])
    if name.startswith("pto.cmp") and (compared := _COMPARISON.fullmatch(head)):
        predicate = compared[1]
        if name == "pto.cmpf":
            predicate = f"o{predicate}" if len(predicate) == 2 else predicate
        elif predicate not in ("eq", "ne"):
            predicate = "su"[is_unsigned] + predicate
        head = f"{predicate}, {compared[2]}"
    return Twin(names.split()[-is_unsigned], head)
