"""`ptoas-check lower`."""

from ptoas_check.backend.errors import ArgumentError
from ptoas_check.backend.lowering import FORMS, lowered
from ptoas_check.cli import common
from ptoas_check.cli.arguments import OUTPUT_HELP, CommandParser
from ptoas_check.kernel_files import ENTRY_HELP, checked_entry
from ptoas_check.running import checked
from ptoas_check.validator.source import is_python


def main(argv: list[str]) -> int:
    parser = CommandParser("lower", "Checks a kernel, then lowers it.")
    add = parser.add_argument
    add("file", metavar="FILE", help="a .pto, .mlir or .py file, or - for standard input")
    add("--entry", metavar="NAME", help=ENTRY_HELP)
    add(
        "--emit",
        choices=FORMS,
        help="vpto for A5; ub (their default) or llvm for A2/A3 gathers; vmi for the IR itself",
    )
    add("-o", "--output", metavar="OUT", help=OUTPUT_HELP)
    options = parser.parse_args(argv)
    common.protect_inputs(options.output, options.file)
    settings = common.settings_from(options, options.file)
    if is_python(options.file):
        kernel, _ = checked_entry(options.file, options.entry, settings)
    elif options.entry is None:
        kernel, _ = checked(common.read_source(options.file), settings)
    else:
        raise ArgumentError("--entry is for a Python file; IR is lowered whole")
    if not kernel.program.walk():
        raise ArgumentError(f"{options.file} is empty: there is nothing to lower")
    common.show(kernel.report)
    common.write_ir(options.output, lowered(kernel, options.emit))
    return 0
