"""The short spelling of types that diagnostics, examples and the API use."""

import re

_LONG = {
    "vreg": "!pto.vmi.vreg",
    "mask": "!pto.vmi.mask",
    "layout": "#pto.vmi.layout",
    "ptr": "!pto.ptr",
    "tile": "!pto.tile_buf",
    "tile_buf": "!pto.tile_buf",
}


def spelt_out(text: str) -> str:
    """Turns `vreg<64xf32>` into `!pto.vmi.vreg<64xf32>`, and leaves full names alone."""
    return re.sub(rf"(?<![\w.])({'|'.join(_LONG)})(?=<)", lambda short: _LONG[short[1]], text)


def shortened(statement: str) -> str:
    """A statement with the short names of its VMI op and types. Physical types have none."""
    return re.sub(r"^pto\.vmi\.|[!#]pto\.vmi\.|!pto\.(?=(?:ptr|tile_buf)<)", "", statement)
