"""The `ptoas-check` command. Each subcommand is a module here, imported only when it is run."""

import contextlib
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ptoas_check import __version__

_COMMANDS = {
    "check": "check .pto, .mlir and .py files and folders (the default)",
    "rules": "list, explain, validate, compare and export the rules",
    "run": "run a kernel on the CPU",
    "profile": "estimate where a kernel's cycles and UB go",
    "lower": "lower a kernel to VPTO, UB-level IR or LLVM IR",
    "merge": "join modules into one",
    "lsp": "serve diagnostics to an editor",
}
_INTERRUPTED, _PIPE_CLOSED = 130, 141
#: Imports leave no garbage, yet the default threshold would collect many times during them.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 for no error, 1 for an illegal program, and 2 if no verdict could be given."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    _prepare_streams()
    try:
        return _reporting_errors(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _PIPE_CLOSED
    finally:
        _release_streams()


def _reporting_errors(arguments: list[str]) -> int:
    from ptoas_check.cli.common import complain, show, user_errors
    from ptoas_check.rules.errors import cause
    from ptoas_check.validator.diagnostics.error import IllegalKernelError
    from ptoas_check.validator.diagnostics.model import Report, internal_error
    from ptoas_check.validator.diagnostics.render.text import full_message

    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        raise
    except IllegalKernelError as error:
        path = error.diagnostics[0].span.path if error.diagnostics else ""
        show(Report(path, error.diagnostics, source=error.source))
        return 1
    except user_errors() as error:
        complain(str(error))
    except OSError as error:  # such as a full disk behind standard output
        complain(f"{error.filename}: {cause(error)}" if error.filename else cause(error))
    except MemoryError:
        complain("out of memory")
    except Exception as error:
        complain(full_message(internal_error("", error)))
    return 2


def _dispatch(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_usage(), file=sys.stdout if arguments else sys.stderr)
        return 0 if arguments else 2
    if arguments[0] == "--version":
        print(f"ptoas-check {__version__}")
        return 0
    status: int = import_module(f"{__name__}.{_command(arguments)}").main(arguments)
    return status


def _command(arguments: list[str]) -> str:
    """Takes the name of the subcommand off `arguments`."""
    from ptoas_check.cli.common import UsageError
    from ptoas_check.rules.errors import did_you_mean

    word = arguments[0]
    if word in _COMMANDS:
        return arguments.pop(0)
    if word.isalpha() and not os.path.exists(word) and (close := did_you_mean(word, _COMMANDS)):
        raise UsageError(f"there is no command or file `{word}`{close}")
    return "check"


def _prepare_streams() -> None:
    """Replaces a closed standard stream by one that drops its output."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, stream := open(os.devnull, "w"))  # noqa: SIM115
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _release_streams() -> None:
    """Drops output that cannot be written, or Python's flush at exit would change the status."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(ValueError):
            try:
                stream.flush()
            except OSError:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _usage() -> str:
    commands = "".join(f"  {name:<9}{summary}\n" for name, summary in _COMMANDS.items())
    return (
        "usage: ptoas-check [COMMAND] ...\n\n"
        "Checks, runs and lowers Ascend vector kernels in TileLang, PTODSL and PTOAS IR.\n\n"
        f"commands:\n{commands}\n"
        "`ptoas-check COMMAND --help` lists a command's options."
    )
