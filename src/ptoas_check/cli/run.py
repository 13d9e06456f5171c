"""`ptoas-check run`."""

import argparse
import contextlib
from typing import Any

from ptoas_check.backend.errors import ArgumentError, importing_extra
from ptoas_check.backend.interpreter.options import MAX_STEPS
from ptoas_check.backend.kernel import argument_name, is_buffer
from ptoas_check.cli import common
from ptoas_check.cli.arguments import ENTRY_HELP, FILE_HELP, CommandParser
from ptoas_check.kernel_files import checked_entry
from ptoas_check.running import Checked, Executable, checked
from ptoas_check.validator.ir import Value
from ptoas_check.validator.source import is_python


def main(argv: list[str]) -> int:
    parser = run_parser("run", "Checks a kernel, then runs it on the CPU.")
    add = parser.add_argument
    add("-o", "--output", metavar="OUT.npz", required=True, help="gets their bytes as out<K>")
    fills = "fill fresh UB with NaN bytes, as by default, or with zeros"
    add("--poison", action=argparse.BooleanOptionalAction, default=True, help=fills)
    add("--trap-nan", action="store_true", help="stop where a NaN or an infinity is first made")
    options = parser.parse_args(argv)
    common.protect_inputs(options.output, options.file, options.inputs)
    kernel = Executable(*checked_of(options), common.show)
    with importing_extra("running a kernel"):
        from ptoas_check.backend.archives import as_archive

    arguments, buffers = given_arguments(options, kernel.parameters), _buffers(kernel.parameters)
    for at, parameter in enumerate(kernel.parameters):
        if at not in arguments:
            way = f"as `in{at}` in --inputs" if at in buffers else f"with --arg {at}=VALUE"
            raise ArgumentError(f"{argument_name(at, parameter)} is missing; give it {way}")
    arrays = kernel.run(
        *(arguments[at] for at in sorted(arguments)),
        cores=options.cores,
        max_steps=options.max_steps,
        poison=options.poison,
        trap_nan=options.trap_nan,
    )
    outputs = {f"out{at}": array for at, array in zip(buffers, arrays, strict=True)}
    common.write_output(options.output, as_archive(outputs))
    return 0


def run_parser(command: str, description: str) -> CommandParser:
    """A parser with the arguments of each command that runs a kernel."""
    add = (parser := CommandParser(command, description)).add_argument
    add("file", metavar="FILE", help=FILE_HELP)
    add("--inputs", metavar="IN.npz", help="holds in<K> for each pointer argument K, from 0")
    add("--entry", metavar="NAME", help=f"the function to run, if there are several; {ENTRY_HELP}")
    scalar = "a scalar argument, by its position or its name"
    add("--arg", metavar="K=VALUE", action="append", default=[], help=scalar)
    add("--cores", metavar="N", type=int, help="how many cores run it, if it has no grid")
    limit = "stop a `while` loop or a recursion after N steps (default: %(default)s)"
    add("--max-steps", metavar="N", type=int, default=MAX_STEPS, help=limit)
    return parser


def given_arguments(options: argparse.Namespace, declared: list[Value]) -> dict[int, Any]:
    """The arguments that `--arg` and `--inputs` give, by their positions."""
    with importing_extra("running a kernel"):
        from ptoas_check.backend.archives import read_arrays

    arguments: dict[int, Any] = dict(_scalars(options.arg, declared))
    if options.inputs is not None:
        names = {f"in{at}": at for at in _buffers(declared)}
        arrays = read_arrays(options.inputs, names)
        arguments |= {names[name]: array for name, array in arrays.items()}
    return arguments


def _buffers(declared: list[Value]) -> list[int]:
    return [at for at, parameter in enumerate(declared) if is_buffer(parameter.type)]


def checked_of(options: argparse.Namespace) -> tuple[Checked, str | None]:
    """The kernel that the options name, and the function of it to run."""
    settings = common.settings_from(options, options.file)
    if is_python(options.file):
        return checked_entry(options.file, options.entry, settings), None
    return checked(common.read_source(options.file), settings), options.entry


def _scalars(assignments: list[str], declared: list[Value]) -> dict[int, float]:
    scalars = {at: value for at, value in enumerate(declared) if not is_buffer(value.type)}
    positions = {value.name.removeprefix("%"): at for at, value in scalars.items() if value.name}
    positions |= {str(at): at for at in scalars}
    values: dict[int, float] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ArgumentError(f"--arg needs K=VALUE, not `{assignment}`")
        if (position := positions.get(key.removeprefix("%"))) is None:
            known = ", ".join(argument_name(at, value) for at, value in scalars.items()) or "none"
            raise ArgumentError(f"there is no scalar argument `{key}`; the kernel has {known}")
        if position in values:
            raise ArgumentError(f"argument {position} is given twice")
        values[position] = _number(text)
    return values


def _number(text: str) -> float:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text == "-0":  # only a float keeps the sign
        return -0.0
    with contextlib.suppress(ValueError):
        return int(text, 16 if "0x" in text.lower() else 10)
    with contextlib.suppress(ValueError):
        return float(text)
    raise ArgumentError(f"`{text}` is not a number; write it like 12, -0x1f or 0.5")
