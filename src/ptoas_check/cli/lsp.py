"""`ptoas-check lsp`: serves diagnostics to an editor."""

import argparse
import sys
from functools import partial
from importlib.util import find_spec

from ptoas_check.cli import common
from ptoas_check.cli.arguments import CommandParser


def main(argv: list[str]) -> int:
    parser = CommandParser("lsp", "Runs a language server on standard input and output.")
    # Some editors add this flag on their own.
    parser.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args(argv)
    if find_spec("pygls") is None:
        raise common.UsageError("the language server needs the `lsp` extra: pip install 'pygls>=2'")
    from ptoas_check.lsp.server import serve

    if sys.stdin is None:
        raise common.UsageError("standard input is closed")
    # The protocol asks for status 1 if the editor leaves without `shutdown`.
    return 0 if serve(partial(common.settings_from, options)) else 1
