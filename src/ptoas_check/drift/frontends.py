"""Compares the rules with the frontend that is installed."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from ptoas_check.frontends.common.surface import Surface, surface_for
from ptoas_check.rules.table import Rules


class _Inventory(NamedTuple):
    """What a frontend has. An op without a function has only a name."""

    functions: Mapping[str, Callable[..., Any] | None]
    dtypes: list[str]
    tokens: Mapping[str, list[str]]


def differences(rules: Rules, language: str) -> list[str]:
    """Lists what the frontend has and the rules lack, except the rules' known differences.

    Raises `ImportError` if the frontend is not installed.
    """
    surface = surface_for(rules, language)
    inventory = _tilelang() if language == "tilelang" else _ptodsl(surface)
    return [
        f"{surface.title} has the {kind} `{name}`, which the rules lack"
        for kind, name in _lacking(surface, inventory)
        if name not in surface.differences
    ]


def _lacking(surface: Surface, inventory: _Inventory) -> Iterator[tuple[str, str]]:
    for name, function in sorted(inventory.functions.items()):
        if name not in surface.functions:
            yield "op", name
        elif function:
            listed = (entry.parameters for entry in surface.functions[name])
            known = {*surface.ignored, *(parameter.name for parameter in chain(*listed))}
            for parameter in inspect.signature(function).parameters.values():
                if parameter.name not in known and parameter.kind != parameter.VAR_KEYWORD:
                    yield "argument", f"{name}.{parameter.name}"
    yield from (("dtype", name) for name in inventory.dtypes if name not in surface.dtypes)
    for owner, names in inventory.tokens.items():
        yield from (("token", f"{owner}.{n}") for n in names if n not in surface.tokens[owner])


def _public(namespace: object) -> dict[str, Any]:
    return {name: getattr(namespace, name) for name in dir(namespace) if not name.startswith("_")}


def _ptodsl(surface: Surface) -> _Inventory:
    from ptodsl import pto

    def is_dtype(value: object) -> bool:
        return type(value) is type(pto.f32)

    members = _public(pto.vmi)
    functions = {name: value for name, value in members.items() if not is_dtype(value)}
    functions.update({f"tile.{name}": getattr(pto.tile, name) for name in ("gather", "gatherb")})
    dtypes = [name for name, value in _public(pto).items() if is_dtype(value)]
    dtypes += [f"vmi.{name}" for name, value in members.items() if is_dtype(value)]
    tokens = {owner: [*_public(getattr(pto, owner, None))] for owner in surface.tokens}
    return _Inventory(functions, dtypes, tokens)


def _tilelang() -> _Inventory:
    import tilelang.ascend.language as language
    from tilelang import tvm

    from ptoas_check.frontends.tilelang.dtypes import split_dtype
    from ptoas_check.frontends.tilelang.guard import public_functions
    from ptoas_check.frontends.tilelang.tir.nodes import VMI_PREFIX

    ops = [str(name) for name in tvm.ir.Op.list_op_names() if name.startswith(VMI_PREFIX)]
    functions = dict.fromkeys(name.removeprefix(VMI_PREFIX) for name in ops)
    functions.update(public_functions())
    functions.update({f"simd.{name}": f for name, f in public_functions(language.simd).items()})
    names = (name for name, value in _public(language).items() if isinstance(value, language.dtype))
    return _Inventory(functions, sorted({split_dtype(name)[0] for name in names}), {})
