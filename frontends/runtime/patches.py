"""Wraps a frontend's functions, in a way that can be undone."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

#: A wrapper gets the real function, bound to the call's `args` and `keywords`.
Wrapper = Callable[[partial[Any]], Any]

_ABSENT = object()


class Patches:
    """The attributes that a guard has replaced, and how to restore them."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []
        self._is_active = True

    def __enter__(self) -> Patches:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def replace(self, owner: object, name: str, value: object) -> None:
        previous = vars(owner).get(name, _ABSENT)

        def undo() -> None:
            if vars(owner).get(name) is not value:
                return  # other code has replaced the attribute since
            if previous is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, previous)

        setattr(owner, name, value)
        self._undo.append(undo)

    def wrap(self, owner: object, name: str, wrapper: Wrapper) -> None:
        real = getattr(owner, name)

        @wraps(real)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            call = partial(real, *arguments, **keywords)
            # `from ... import name` keeps this function after the patch is undone.
            return wrapper(call) if self._is_active else call()

        self.replace(owner, name, guarded)

    def on_undo(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def undo(self) -> None:
        self._is_active = False
        while self._undo:
            self._undo.pop()()
