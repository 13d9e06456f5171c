"""Takes a kernel out of a Python file for a command, which means running that file."""

import ast
import contextlib
import inspect
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ptoas_check.backend.errors import ArgumentError
from ptoas_check.frontends.runtime.script import run_file
from ptoas_check.rules.errors import did_you_mean
from ptoas_check.running import Checked, NotAKernelError, checked
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import source_of


def checked_entry(path: str, entry: str | None, settings: Settings) -> Checked:
    """Runs a file, and checks the kernel that `entry` names. Raises `ArgumentError` on failure."""
    if entry is None:
        raise ArgumentError(f"{path} is Python: name its kernel with --entry, which runs the file")
    name, call = _parsed(entry)
    source_of(Path(path), path)  # a file that cannot be read is refused as by `check`
    with _running(path):
        names = run_file(path, as_main=False)
        if name not in names:
            raise ArgumentError(f"{path} defines no `{name}`{did_you_mean(name, names)}")
        kernel = names[name]
        if call or inspect.isfunction(kernel) or hasattr(kernel, "get_tir"):
            try:
                kernel = _made(kernel, *(call or ([], {})))
            except TypeError as error:
                if _lines_in(path, error):
                    raise
                raise ArgumentError(f"cannot call `{entry}`: {error}") from None
        if not isinstance(kernel, str | os.PathLike):
            with contextlib.suppress(NotAKernelError):
                return checked(kernel, settings)
    kind = type(kernel).__name__
    raise ArgumentError(f"`{entry}` is of the type `{kind}`, and not a TileLang or PTODSL kernel")


def _made(maker: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
    """Calls a factory, or specialises a jit kernel, which a plain call would compile or launch."""
    if hasattr(maker, "get_tir"):
        from ptoas_check.frontends.tilelang.compiled import specialised

        return specialised(maker, *arguments, **keywords)
    return getattr(maker, "compile", maker)(*arguments, **keywords)


def _parsed(entry: str) -> tuple[str, tuple[list[Any], dict[str, Any]] | None]:
    with contextlib.suppress(SyntaxError, ValueError, TypeError, RecursionError):
        match ast.parse(entry.strip(), mode="eval").body:
            case ast.Name(name):
                return name, None
            case ast.Call(ast.Name(name), arguments, keys) if all(key.arg for key in keys):
                named = {str(key.arg): ast.literal_eval(key.value) for key in keys}
                return name, ([ast.literal_eval(argument) for argument in arguments], named)
    raise ArgumentError(f"--entry needs a name, or a call with literal arguments, not `{entry}`")


@contextlib.contextmanager
def _running(path: str) -> Iterator[None]:
    """Sends the file's output to standard error, and turns its exceptions into `ArgumentError`."""
    saved = sys.argv, [*sys.path]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (ArgumentError, IllegalKernelError):
        raise
    except (Exception, SystemExit) as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        if frames[-1][0].f_globals.get("__name__", "").startswith("ptoas_check."):
            raise
        place = f"{path}:{lines[-1]}" if (lines := _lines_in(path, error)) else path
        raise ArgumentError(f"{place}: {type(error).__name__}: {error}") from None
    finally:
        sys.argv, sys.path[:] = saved


def _lines_in(path: str, error: BaseException) -> list[int]:
    names, frames = (path, os.path.abspath(path)), traceback.walk_tb(error.__traceback__)
    return [line for frame, line in frames if frame.f_code.co_filename in names]
