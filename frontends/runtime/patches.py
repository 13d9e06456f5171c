"""Wraps a frontend's functions, in a way that can be undone."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

#: Gets the real function, and then the call's arguments and keywords.
Wrapper = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

_INHERITED = object()


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], None]] = []
        self._is_active = True

    def wrap(self, owner: object, name: str, wrapper: Wrapper) -> None:
        real, own = getattr(owner, name), vars(owner).get(name, _INHERITED)

        @wraps(real)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            # `from ... import name` keeps this function after it is undone.
            if not self._is_active:
                return real(*arguments, **keywords)
            return wrapper(real, arguments, keywords)

        def undo() -> None:
            if vars(owner).get(name) is not guarded:
                return  # someone has wrapped it in turn
            if own is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, own)

        setattr(owner, name, guarded)
        self._undo.append(undo)

    def on_undo(self, action: Callable[[], None]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        self._is_active = False
        while self._undo:
            self._undo.pop()()
