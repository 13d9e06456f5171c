"""Wraps a frontend's functions, in a way that can be undone."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from typing import Any

#: A wrapper gets the real function, bound to the call's `args` and `keywords`.
Wrapper = Callable[[partial[Any]], Any]

_ABSENT = object()


class Patches(ExitStack):
    """The attributes that a guard has replaced. Closing the stack restores them."""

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
        self.callback(undo)

    def wrap(self, owner: object, name: str, wrapper: Wrapper) -> None:
        real, active = getattr(owner, name), [wrapper]

        @wraps(real)
        def guarded(*arguments: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            call = partial(real, *arguments, **keywords)
            # `from ... import name` keeps this function after the patch is undone.
            return wrapper(call) if active else call()

        self.replace(owner, name, guarded)
        self.callback(active.clear)
