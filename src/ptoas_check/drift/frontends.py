"""Compares the rules with the frontend that is installed."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ptoas_check.frontends.common.surface import Surface, surface_for
from ptoas_check.rules.table import Rules

#: The kind and the name of each thing that a frontend has and the rules lack.
_Lacking = Iterator[tuple[str, str]]


def differences(rules: Rules, language: str) -> list[str]:
    """Lists what an installed frontend has and the rules lack, except their known differences."""
    surface = surface_for(rules, language)
    return [
        f"{surface.title} has the {kind} `{name}`, which the rules lack"
        for kind, name in (_tilelang if language == "tilelang" else _ptodsl)(surface)
        if name not in surface.differences
    ]


def _compared(
    surface: Surface, functions: Mapping[str, Callable[..., Any] | None], dtypes: Iterable[str]
) -> _Lacking:
    """Yields the ops, arguments and dtypes that the rules lack. An op may have no function."""
    for name, function in sorted(functions.items()):
        if name not in surface.functions:
            yield "op", name
        elif function:
            known = [given.name for entry in surface.functions[name] for given in entry.parameters]
            known += surface.ignored
            for key, parameter in inspect.signature(function).parameters.items():
                if key not in known and parameter.kind != parameter.VAR_KEYWORD:
                    yield "argument", f"{name}.{key}"
    yield from (("dtype", name) for name in dtypes if name not in surface.dtypes)


def _public(namespace: object) -> dict[str, Any]:
    return {name: getattr(namespace, name) for name in dir(namespace) if not name.startswith("_")}


def _ptodsl(surface: Surface) -> _Lacking:
    from ptodsl import pto

    dtype, vmi = type(pto.f32), _public(pto.vmi)
    functions = {name: value for name, value in vmi.items() if type(value) is not dtype}
    for op in surface.rules.ops.values():
        if any(pattern.kind == "tile" for pattern in op.common.operands.values()):
            name = op.name.removeprefix("pto.t")  # `pto.tile.gather` builds `pto.tgather`
            functions[f"tile.{name}"] = getattr(pto.tile, name, None)
    dtypes = [name for name, value in _public(pto).items() if type(value) is dtype]
    dtypes += [f"vmi.{name}" for name in vmi if name not in functions]
    yield from _compared(surface, functions, dtypes)
    for owner, known in surface.tokens.items():
        names = _public(getattr(pto, owner, None))
        yield from (("token", f"{owner}.{name}") for name in names if name not in known)


def _tilelang(surface: Surface) -> _Lacking:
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
    return _compared(surface, functions, sorted({split_dtype(name)[0] for name in names}))
