"""`ptoas-check lower`."""

from __future__ import annotations

from ptoas_check.backend.extras import MissingExtraError
from ptoas_check.backend.kernel import checked_kernel
from ptoas_check.backend.lowering import FORMS, lowered
from ptoas_check.cli import common
from ptoas_check.validator.diagnostics.model import IllegalKernelError


def main(argv: list[str]) -> int:
    parser = common.new_parser("lower", "Checks a kernel, then lowers it.")
    add = parser.add_argument
    add("file", metavar="FILE", help="a .pto or .mlir file, or - for standard input")
    add("--emit", choices=FORMS, help="vpto for A5; ub (their default) or llvm for A2/A3 gathers")
    add("-o", "--output", metavar="OUT", help="the file to write, in place of standard output")
    options = parser.parse_args(argv)
    common.protect_inputs(options.output, options.file)
    settings = common.settings_from(options, options.file)
    try:
        kernel = checked_kernel(common.read_source(options.file), settings)
        common.show(kernel.report)
        common.write_output(options.output, lowered(kernel, options.emit))
    except IllegalKernelError as error:
        return common.refuse(error)
    except MissingExtraError as error:
        raise common.UsageError(str(error)) from None
    return 0
