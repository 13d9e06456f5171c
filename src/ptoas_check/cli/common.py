"""What the subcommands share: settings, input, output and error messages."""

import contextlib
import os
import sys
from argparse import Namespace

from ptoas_check.rules.cache import replace_file
from ptoas_check.rules.errors import RulesError, cause
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.diagnostics.render.terminal import print_lines
from ptoas_check.validator.diagnostics.render.text import printable, report_lines
from ptoas_check.validator.settings import USER_SETTINGS, Settings, SettingsError, resolve_settings
from ptoas_check.validator.source import (
    KEEP_BYTES,
    MAX_FILE_BYTES,
    Source,
    UnreadableError,
    decode,
    read_text,
)

STDIN = "-"
STDIN_NAME = "<stdin>"


class UsageError(Exception):
    """Wrong usage, or input that cannot be read. Its message is printed, and the status is 2."""


def user_errors() -> tuple[type[Exception], ...]:
    """The exceptions whose message is all that the user needs."""
    from ptoas_check.backend.errors import ArgumentError, MissingExtraError

    return ArgumentError, MissingExtraError, RulesError, SettingsError, UnreadableError, UsageError


def flags_of(options: Namespace) -> dict[str, object]:
    return {name: getattr(options, name, None) for name in USER_SETTINGS}


def settings_from(options: Namespace, path: str | None = None) -> Settings:
    """Resolves and validates the settings for the file at `path`."""
    settings = resolve_settings(None if path == STDIN else path, **flags_of(options))
    settings.load_rules()
    return settings


def read_standard_input(errors: str = "replace") -> str:
    if sys.stdin is None:
        raise UnreadableError("standard input is closed")
    return decode(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), errors=errors)


def read_source(path: str) -> Source:
    """Reads a file, or standard input for `-`."""
    try:
        if path == STDIN:
            return Source(STDIN_NAME, read_standard_input(KEEP_BYTES))
        return Source(path, read_text(path, KEEP_BYTES))
    except UnreadableError as error:
        raise UsageError(f"cannot read {path}: {error}") from None


def protect_inputs(output: str | None, *inputs: str | None) -> None:
    for path in filter(None, inputs):
        if output and all(map(os.path.isfile, (output, path))) and os.path.samefile(output, path):
            raise UsageError(f"the output would overwrite {path}; choose another file")


def write_output(path: str | None, content: str | bytes) -> None:
    """Writes a file whole or not at all; without a path, writes to standard output."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    if path is None or path == STDIN:
        if sys.__stdout__ is None:
            raise UsageError("cannot write the output: standard output is closed")
        sys.stdout.flush()
        rest = memoryview(data)
        while rest:  # an unbuffered stream may take only a part
            rest = rest[sys.stdout.buffer.write(rest) :]
        return
    try:
        if (descriptor := _descriptor_named(path)) is not None:
            with open(descriptor, "wb", closefd=False) as file:
                file.write(data)
        # A device or pipe cannot be replaced, and a folder's name gives its error here.
        elif not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path, "wb") as file:
                file.write(data)
        else:
            replace_file(os.path.realpath(path), data)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {cause(error)}") from None


def _descriptor_named(path: str) -> int | None:
    """Returns the open descriptor that a path such as `/dev/stdout` or `/dev/fd/3` stands for."""
    folder, name = os.path.split(path)
    if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
        return int(name)
    is_link = os.path.islink(path) and os.path.exists(path)
    return _descriptor_named(os.path.join(folder, os.readlink(path))) if is_link else None


def write_ir(path: str | None, text: str) -> None:
    """Writes UTF-8. Bytes of the input that were in another encoding pass through unchanged."""
    write_output(path, text.encode(errors=KEEP_BYTES))


def show(report: Report) -> None:
    """Prints diagnostics to standard error, which keeps them out of a command's own output."""
    print_lines(report_lines(report), sys.stderr)


def complain(message: str) -> None:
    with contextlib.suppress(OSError):  # the exit status still reports the failure
        for line in message.split("\n"):
            print(f"ptoas-check: {printable(line)}", file=sys.stderr)
