"""Parses one type or attribute by grammar.lark."""

import io
import math
import os
import re
from functools import cache
from typing import Any

import lark
from lark import Token

from ptoas_check.rules.cache import cached
from ptoas_check.validator.ir import types
from ptoas_check.validator.ir.core import Attribute, Dense, Verbatim
from ptoas_check.validator.ir.parser.literals import BUILTIN_SCALAR, TermError, number, unexpected
from ptoas_check.validator.ir.types import DYNAMIC, NO_LAYOUT, Layout, Type

_TRUTH = {"true": True, "unit": True, "false": False}


def parse(text: str, start: str) -> Any:
    """`start` is a rule of the grammar: `type` or `value`."""
    try:
        term = _TermBuilder().transform(_parser().parse(text, start))
    except lark.UnexpectedInput as error:
        at_end = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        raise unexpected("" if at_end else text[error.pos_in_stream or 0 :]) from None
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    return Verbatim(text) if term is None else term


@cache
def _parser() -> lark.Lark:
    with open(os.path.join(os.path.dirname(__file__), "grammar.lark"), encoding="utf-8") as file:
        grammar = file.read()

    def build() -> bytes:
        saved = io.BytesIO()
        lark.Lark(grammar, parser="lalr", start=["type", "value"]).save(saved)
        return saved.getvalue()

    key = f"{lark.__version__}\n{grammar}".encode()
    return lark.Lark.load(io.BytesIO(cached("grammar", key, build)))


def _size(text: str) -> int:
    digits = text.removesuffix("x").strip()
    return int(digits) if digits.isdigit() else DYNAMIC


def _lanes(dimension: Token) -> int:
    if (lanes := _size(dimension)) == DYNAMIC:
        raise TermError("a lane count must be a number")
    return lanes


def _dense_item(text: str) -> int | float | str:
    if text in _TRUTH:
        return int(_TRUTH[text])
    try:
        return number(text)
    except ValueError:
        return text


@lark.v_args(inline=True)
class _TermBuilder(lark.visitors.Transformer_NonRecursive[Token, Any]):
    """A method for each rule of grammar.lark. A value that is not modelled gives `None`."""

    def vreg(self, lanes: Token, element: str, layout: Layout | None) -> Type:
        return types.vreg(_lanes(lanes), element, layout or NO_LAYOUT)

    def mask(self, lanes: Token, granularity: Token, layout: Layout | None) -> Type:
        return types.mask(_lanes(lanes), str(granularity), layout or NO_LAYOUT)

    def physical_vreg(self, lanes: Token, element: str) -> Type:
        return Type("physical_vreg", _lanes(lanes), element)

    def physical_mask(self, granularity: Token) -> Type:
        return Type("physical_mask", granularity=str(granularity))

    def ptr(self, element: str, space: Token | None) -> Type:
        return types.ptr(element, str(space or ""))

    def memref(self, shape: list[str], element: str, extras: str | None) -> Type:
        named = re.search(r"#pto\.address_space<\s*(\w+)|, (\d+)[ :\w]*$", extras or "")
        space = named[1] or named[2] if named else ""
        text = f"memref<{''.join(shape)}{element}{extras or ''}>"
        return Type("memref", element=element, space=space, text=text)

    def tile(self, *fields: dict[str, str]) -> Type:
        given = {name: value for field in fields for name, value in field.items()}
        if not given.keys() >= {"loc", "dtype", "rows", "cols"}:
            raise TermError("a tile needs a memory space, two sizes and an element type")
        return Type(
            "tile",
            element=given["dtype"],
            space=given["loc"],
            rows=_size(given["rows"]),
            cols=_size(given["cols"]),
            valid_rows=_size(given.get("v_row", given["rows"])),
            valid_cols=_size(given.get("v_col", given["cols"])),
            order=given.get("blayout", "row_major"),
        )

    def tile_setting(self, name: Token, shape: list[str], last: str) -> dict[str, str]:
        if name == "valid" and len(shape) == 1:
            return {"v_row": shape[0], "v_col": str(last)}
        return {str(name): str(last)}

    def tile_shape(self, rows: Token, cols: Token, element: str) -> dict[str, str]:
        return {"rows": str(rows), "cols": str(cols), "dtype": element}

    def tile_space(self, space: Token) -> dict[str, str]:
        return {"loc": str(space)}

    def named(self, text: str) -> Type:
        if text.startswith("!pto.vmi."):
            raise TermError(f"`{text[:40]}` is neither `!pto.vmi.vreg` nor `!pto.vmi.mask`")
        is_scalar = re.fullmatch(rf"{BUILTIN_SCALAR}|![\w.]+", text)
        return types.scalar(text) if is_scalar else Type("other", text=text)

    def element(self, name: Token, angled: str | None) -> str:
        return name + "".join((angled or "").split())

    def shape(self, *dimensions: Token) -> list[str]:
        return ["".join(dimension.split()) for dimension in dimensions]

    def extras(self, *parts: Token) -> str:
        return re.sub(r"\s*,\s*", ", ", "".join(parts)).rstrip()

    def layout(self, kind: tuple[str, int | None], *fields: tuple[str, int | None]) -> Layout:
        known = {name: value for name, value in fields if value is not None}
        slots, lane_stride = known.pop("slots", 0), known.pop("lane_stride", 1)
        stray = (*known, *(name for name, value in fields if value is None))
        if kind[0] == NO_LAYOUT.kind:
            stray = (*stray, "?")
        return Layout(kind[0], kind[1] or 0, slots, lane_stride, stray)

    def layout_field(self, name: Token, value: Token | None) -> tuple[str, int | None]:
        if value is not None and "." in value:
            raise TermError(f"`{name}` must be a whole number")
        return str(name), None if value is None else int(number(value))

    def number(self, text: Token, _type: Type | None) -> int | float:
        return number(text)

    def string(self, text: Token, _type: Type | None) -> str:
        return text[1:-1]

    def array(self, *items: Attribute) -> tuple[Attribute, ...] | None:
        return items if all(isinstance(item, int) for item in items) else None

    def dense_array(self, _element: Token, *items: Attribute) -> tuple[Attribute, ...] | None:
        return self.array(*items)

    def dense(self, angled: str, type: Type) -> Dense:
        if not (tensor := re.fullmatch(r"(?:tensor|vector)<((?:\d{1,18}x)*)(.+)>", type.text)):
            raise TermError("`dense` needs a tensor or vector type")
        size = math.prod(int(extent) for extent in tensor[1].split("x")[:-1])
        items = re.findall(r'"[^"]*"|[^\s,\[\]<>]+', angled)
        return Dense(tensor[2], size, tuple(map(_dense_item, items)))

    def type_attribute(self, type: Type) -> bool | None:
        return _TRUTH.get(type.text)

    def verbatim(self, *_parts: object) -> None:
        return None

    def angled(self, *parts: Token) -> str:
        return "".join(parts)
