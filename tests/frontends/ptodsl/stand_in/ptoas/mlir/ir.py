"""The few classes of MLIR's Python bindings that the guard reads. Nothing here verifies."""

import threading
import weakref
from types import SimpleNamespace
from typing import NamedTuple


class _Current(threading.local):
    context = block = None
    location = "loc(unknown)"


current = _Current()
InsertionPoint = SimpleNamespace(current=current)
_CONTEXTS = weakref.WeakSet()


class Context:
    """As in MLIR, it lives as long as any of its ops or values."""

    def __init__(self):
        _CONTEXTS.add(self)

    @staticmethod
    def _get_live_count():
        return len(_CONTEXTS)


class Location(str):
    @classmethod
    def file(cls, path, line, column):
        return cls(f'loc("{path}":{line}:{column})')

    def __enter__(self):
        self._outer, current.location = current.location, self

    def __exit__(self, *_):
        current.location = self._outer


class Type:
    """Values have their type's text instead, which prints the same."""


class IntegerAttr(NamedTuple):
    value: int


class Value:
    def __init__(self, type, owner):
        self.type, self.owner, self.context = type, owner, current.context


class Block:
    def __init__(self, *types):
        self.arguments, self.operations = [Value(type, self) for type in types], []
        self._outer = None

    def __enter__(self):
        self._outer, current.block = current.block, self

    def __exit__(self, *_):
        current.block = self._outer


class Operation:
    """`syntax` is its custom form, with `%` for each of `values`. It goes into the open block."""

    def __init__(self, name, syntax, values=(), types=(), blocks=(), **attributes):
        self.name, self._syntax, self.operands, self.attributes = name, syntax, values, attributes
        self.results = [Value(type, self) for type in types]
        self.regions = [SimpleNamespace(blocks=[block]) for block in blocks]
        self.operation, self.location = self, current.location
        for block in blocks:
            block.owner = self
        if current.block:
            current.block.operations.append(self)

    def get_asm(self, enable_debug_info=False, names=None):
        names = {} if names is None else names

        def name(value):
            return names.setdefault(value, f"%v{len(names)}")

        text = self._syntax.replace("%", "%s") % tuple(map(name, self.operands))
        text = f"{self.name.removeprefix('builtin.')} {text}"
        if self.results:
            text = f"{', '.join(map(name, self.results))} = {text}"
        bodies = (
            "".join(op.get_asm(enable_debug_info, names) for op in region.blocks[0].operations)
            for region in self.regions
        )
        text += " else".join(f" {{\n{body}}}" for body in bodies)
        return f"{text} {self.location}\n" if enable_debug_info else f"{text}\n"

    __str__ = get_asm
