"""Parses one type or attribute by grammar.lark."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import lark
from lark import Token

from ptoas_check.rules import cache as disk
from ptoas_check.validator.ir import types
from ptoas_check.validator.ir.core import Attribute, Dense, FunctionType, Verbatim
from ptoas_check.validator.ir.parser.literals import TermError, dictionary, named_type, number
from ptoas_check.validator.ir.types import DYNAMIC, NO_LAYOUT, Layout, Type

_STARTS = ["type", "entry", "value"]
_TENSOR = re.compile(r"(?:tensor|vector)<((?:\d{1,18}x)*)(.+)>")
_DENSE_ITEM = re.compile(r'"[^"]*"|[^\s,\[\]<>]+')


def parse(text: str, start: str) -> Any:
    """`start` is a rule of the grammar: `type`, `entry` or `value`."""
    try:
        tree = _parser().parse(text, start)
    except lark.UnexpectedInput as error:
        at_end = isinstance(error, lark.UnexpectedToken) and error.token.type == "$END"
        rest = text[error.pos_in_stream or 0 :].split()
        found = "it ends too early" if at_end or not rest else f"`{rest[0][:40]}` is unexpected"
        raise TermError(found) from None
    try:
        return _Builder().transform(tree)
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None


@cache
def _parser() -> lark.Lark:
    with open(os.path.join(os.path.dirname(__file__), "grammar.lark"), encoding="utf-8") as file:
        grammar = file.read()

    def build() -> bytes:
        saved = io.BytesIO()
        lark.Lark(grammar, parser="lalr", start=_STARTS).save(saved)
        return saved.getvalue()

    key = f"{lark.__version__}\n{_STARTS}\n{grammar}".encode()
    return lark.Lark.load(io.BytesIO(disk.cached("grammar", key, build)))


def _size(text: str) -> int:
    digits = text.removesuffix("x").strip()
    return int(digits) if digits.isdigit() else DYNAMIC


def _dense_item(text: str) -> int | float | str:
    if text in ("true", "false"):
        return int(text == "true")
    try:
        return number(text)
    except ValueError:
        return text


def _written(value: object) -> str:
    return value.text if isinstance(value, Verbatim) else str(value)


@lark.v_args(inline=True)
class _Builder(lark.visitors.Transformer_NonRecursive[Token, Any]):
    """One method for each rule of grammar.lark."""

    def types(self, *listed: Type) -> tuple[Type, ...]:
        return listed

    def vreg(self, lanes: Token, element: str, layout: Layout | None) -> Type:
        return types.vreg(self._lanes(lanes), element, layout or NO_LAYOUT)

    def mask(self, lanes: Token, granularity: Token, layout: Layout | None) -> Type:
        return types.mask(self._lanes(lanes), str(granularity), layout or NO_LAYOUT)

    def _lanes(self, dimension: Token) -> int:
        if (lanes := _size(dimension)) == DYNAMIC:
            raise TermError("a lane count must be a number")
        return lanes

    def physical_vreg(self, lanes: Token, element: str) -> Type:
        return Type("physical_vreg", self._lanes(lanes), element)

    def physical_mask(self, granularity: Token) -> Type:
        return Type("physical_mask", granularity=str(granularity))

    def ptr(self, element: str, space: Token | None) -> Type:
        return types.ptr(element, str(space or ""))

    def memref(self, shape: list[str], element: str, extras: list[str]) -> Type:
        space = ""
        for extra in extras:
            if named := re.fullmatch(r"#pto\.address_space<\s*(\w+)\s*>|(\d+)", extra):
                space = named[1] or named[2]
        text = f"memref<{', '.join([''.join(shape) + element, *extras])}>"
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
        return named_type(text)

    def element(self, name: Token, angled: str | None) -> str:
        return name + "".join((angled or "").split())

    def shape(self, *dimensions: Token) -> list[str]:
        return ["".join(dimension.split()) for dimension in dimensions]

    def extras(self, *values: Attribute) -> list[str]:
        return [_written(value) for value in values]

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

    def attributes(self, *entries: tuple[str, Attribute] | None) -> dict[str, Attribute]:
        return dictionary(filter(None, entries))

    def entry(self, name: Token, value: Attribute) -> tuple[str, Attribute]:
        return name.strip('"'), True if value is None else value

    def number(self, text: Token, _type: Type | None) -> int | float:
        return number(text)

    def string(self, text: Token, _type: Type | None) -> str:
        return text[1:-1]

    def array(self, *items: Attribute) -> Attribute:
        present = [item for item in items if item is not None]
        numbers = tuple(item for item in present if isinstance(item, int))
        if len(numbers) == len(present):
            return numbers
        return Verbatim(f"[{', '.join(map(_written, present))}]")

    def dense_array(self, _element: Token, numbers: tuple[int, ...] | None) -> Attribute:
        return numbers or ()

    def numbers(self, *texts: Token) -> tuple[int | float, ...]:
        return tuple(map(number, texts))

    def dense(self, angled: str, type: Type) -> Dense:
        if not (tensor := _TENSOR.fullmatch(type.text)):
            raise TermError("`dense` needs a tensor or vector type")
        size = math.prod(int(extent) for extent in tensor[1].split("x")[:-1])
        return Dense(tensor[2], size, tuple(map(_dense_item, _DENSE_ITEM.findall(angled))))

    def nested(self, entries: Mapping[str, Attribute]) -> Verbatim:
        pairs = (f"{name} = {_written(value)}" for name, value in entries.items())
        return Verbatim(f"{{{', '.join(pairs)}}}")

    def verbatim(self, *parts: object) -> Verbatim:
        return Verbatim("".join(map(str, parts)))

    def dialect_attribute(self, name: Token, angled: str | None) -> Verbatim:
        return Verbatim(name + (angled or ""))

    def symbol(self, text: Token) -> Verbatim:
        return Verbatim(str(text))

    def function_type(
        self, inputs: tuple[Type, ...] | None, _: Token, results: tuple[Type, ...]
    ) -> FunctionType:
        return FunctionType(inputs or (), results)

    def returned(self, results: Type | tuple[Type, ...] | None) -> tuple[Type, ...]:
        return (results,) if isinstance(results, Type) else results or ()

    def resource(self, angled: str, type: Type) -> Verbatim:
        return Verbatim(f"dense_resource{angled} : {type}")

    def type_attribute(self, type: Type) -> Attribute:
        if type.text in ("true", "false", "unit"):
            return type.text != "false"
        return Verbatim(str(type))

    def angled(self, *parts: Token) -> str:
        return "".join(parts)
