"""`ptoas-check lower`."""

from ptoas_check.backend.errors import ArgumentError
from ptoas_check.backend.lowering import FORMS, lowered
from ptoas_check.cli import common
from ptoas_check.cli.arguments import ENTRY_HELP, FILE_HELP, OUTPUT_HELP, CommandParser
from ptoas_check.cli.run import checked_of
from ptoas_check.validator.source import is_python


def main(argv: list[str]) -> int:
    parser = CommandParser("lower", "Checks a kernel, then lowers it.")
    add = parser.add_argument
    add("file", metavar="FILE", help=FILE_HELP)
    add("--entry", metavar="NAME", help=ENTRY_HELP)
    forms = "vpto for A5; ub (their default) or llvm for A2/A3 gathers; vmi for the IR itself"
    add("--emit", choices=FORMS, help=forms)
    add("-o", "--output", metavar="OUT", help=OUTPUT_HELP)
    options = parser.parse_args(argv)
    common.protect_inputs(options.output, options.file)
    if options.entry is not None and not is_python(options.file):
        raise ArgumentError("--entry is for a Python file; IR is lowered whole")
    kernel = checked_of(options)[0].kernel
    if not kernel.program.walk():
        raise ArgumentError(f"{options.file} is empty: there is nothing to lower")
    common.show(kernel.report)
    common.write_ir(options.output, lowered(kernel, options.emit))
    return 0
