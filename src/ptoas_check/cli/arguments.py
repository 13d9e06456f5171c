"""The arguments that the commands share."""

import argparse
from functools import partial

PTOAS_HELP = (
    "auto (default), any, a release such as 0.76 or vmi-0.1.9, a range such as >=0.70, "
    "installed, or next"
)
RULES_HELP = "a rules file that replaces or extends the built-in one"
ENTRY_HELP = (
    "for a .py file, which is then run: a kernel's name, or a call with literal arguments that "
    "makes one, such as 'softmax(4, cols=128)'"
)
FILE_HELP = "a .pto, .mlir or .py file, or - for standard input"
OUTPUT_HELP = "the file to write, in place of standard output"


class CommandParser(argparse.ArgumentParser):
    """A parser that already has the settings flags."""

    def __init__(self, command: str, description: str) -> None:
        # Without a width, argparse imports `shutil` and its compressors at every start.
        formatter = partial(argparse.HelpFormatter, width=80)
        name = f"ptoas-check {command}"
        super().__init__(name, None, description, formatter_class=formatter, allow_abbrev=False)
        add = self.add_argument_group(
            "settings", "Each can also be a PTOAS_CHECK_* variable, or a key of [tool.ptoas-check]."
        ).add_argument
        add("--profile", help="public (default), or internal to allow any lane count")
        add("--ptoas", metavar="RELEASE", help=PTOAS_HELP)
        add("--stage", help="lowering (default), or verifier to leave out the faults found later")
        add("--target", help="a2, a3 or a5, for a program that names none")
        add("--rules", metavar="FILE", help=RULES_HELP)
        codes = partial(str.split, sep=",")
        for flag, verb in (("--select", "report only"), ("--ignore", "do not report")):
            add(flag, metavar="CODES", action="extend", type=codes, help=f"{verb} these rules")
        add("--warnings-as-errors", action=argparse.BooleanOptionalAction, help="fail on a warning")

    def parse_intermixed(self, argv: list[str]) -> argparse.Namespace:
        """Lets flags stand between the paths, which argparse cannot do together with `--`."""
        return (self.parse_args if "--" in argv else self.parse_intermixed_args)(argv)
