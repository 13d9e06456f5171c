"""`ptoas-check profile`."""

import sys

from ptoas_check.backend.profile.render import as_json, profile_lines
from ptoas_check.cli import common
from ptoas_check.cli.run import checked_of, given_arguments, run_parser
from ptoas_check.profiling import Profiler
from ptoas_check.validator.diagnostics.render.terminal import print_lines
from ptoas_check.validator.source import Sources


def main(argv: list[str]) -> int:
    parser = run_parser(
        "profile",
        "Runs a kernel on the CPU, and estimates where its cycles and its UB go. Inputs that are "
        "not given are made up; --arg also gives a dynamic size.",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text")
    options = parser.parse_args(argv)
    checked, entry = checked_of(options)
    profiler = Profiler(checked, entry, common.show)
    given = given_arguments(options, profiler.declared)
    limits = {"cores": options.cores, "max_steps": options.max_steps}
    profile = profiler.run_made_up(given, "--arg {}=VALUE", **limits)
    if options.format == "json":
        common.write_output(None, as_json(profile))
    else:
        print_lines(profile_lines(profile, Sources(checked.kernel.program.source)), sys.stdout)
    return 0
