"""`ptoas-check merge`."""

from ptoas_check.api import language_of
from ptoas_check.cli import common
from ptoas_check.cli.arguments import OUTPUT_HELP, CommandParser
from ptoas_check.validator.link import merged


def main(argv: list[str]) -> int:
    parser = CommandParser("merge", "Checks modules, then joins them into one.")
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a .pto or .mlir file, or - for standard input")
    add("-o", "--output", metavar="OUT", help=OUTPUT_HELP)
    options = parser.parse_intermixed(argv)
    for path in options.files:
        if language_of(path) == "python":
            raise common.UsageError(f"{path} is Python; merge its kernels with `ptoas_check.merge`")
    common.protect_inputs(options.output, *options.files)
    settings = common.settings_from(options, options.files[0])
    text, reports = merged([common.read_source(path) for path in options.files], settings)
    for report in reports:
        common.show(report)
    common.write_ir(options.output, text)
    return 0
