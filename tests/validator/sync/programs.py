"""Writes kernels with copies and flags in IR, one statement to a line, and applies repairs."""

import itertools
import re
import warnings
from unittest import mock

import numpy as np

import ptoas_check
from ptoas_check import IllegalKernelError, KernelWarning, Settings, check_text
from tests.validator.memory import programs as memory

SETTINGS = Settings(ptoas="0.60")
END, ALL = "}", "pto.barrier <PIPE_ALL>"
loop, branch = memory.loop, memory.branch
_GM, _UB = "ptr<f32, gm>", "ptr<f32, ub>"
_SIZES = " ".join(f"%w{n} = arith.constant {n} : i64" for n in (0, 1, 2, 128, 256, 512))
_SETUP = f"{_SIZES} {memory.at('x', 0)} {memory.at('y', 65536)}"
_names = itertools.count()


def kernel(*statements, more=(), is_entry=True):
    """The first statement is on line 1. `%x` and `%y` are in UB, and `%in` and `%out` in GM."""
    arguments = f"%in: {_GM}, %out: {_GM}, %n: index, %k: index"
    text = memory.kernel(
        f"{_SETUP} {statements[0]}", *statements[1:], arguments=arguments, more=more
    )
    return text.replace(") {", ") attributes {pto.kernel} {", 1) if is_entry else text


def flag(kind, pipes, id=0):
    """`pipes` is such as "MTE2_V", and `id` is a number or an expression."""
    source, destination = pipes.split("_")
    if isinstance(id, int):
        return f"pto.{kind}_flag[<PIPE_{source}>, <PIPE_{destination}>, <EVENT_ID{id}>]"
    return f"pto.{kind}_flag_dyn[<PIPE_{source}>, <PIPE_{destination}>, $({id})]"


def post(pipes, id=0):
    return flag("set", pipes, id)


def wait(pipes, id=0):
    return flag("wait", pipes, id)


def pair(pipes, id=0):
    return f"{post(pipes, id)} {wait(pipes, id)}"


def lock(kind, pipe, id=0, mode=0):
    return f'pto.{kind}_buf "PIPE_{pipe}", {id}, {mode}'


def _pointer(base, tile, type):
    name = f"%p{next(_names)}"
    return name, f"{name} = pto.addptr %{base}, $(({tile}) * 64) : {type} -> {type}"


def copy_in(slot=0, tile=0, source="in", to="x", bursts="%w256 nburst(%w1, %w256, %w256)"):
    """Slots and tiles count 64 floats."""
    (gm, first), (ub, second) = _pointer(source, tile, _GM), _pointer(to, slot, _UB)
    return f"{first} {second} pto.mte_gm_ub {gm}, {ub}, %w0, {bursts} : {_GM}, {_UB}" + ", i64" * 5


def copy_out(slot=0, tile=0, source="y", bursts="%w256 nburst(%w1, %w256, %w256)"):
    (ub, first), (gm, second) = _pointer(source, slot, _UB), _pointer("out", tile, _GM)
    return f"{first} {second} pto.mte_ub_gm {ub}, {gm}, {bursts} : {_UB}, {_GM}" + ", i64" * 4


def compute(slot=0, to=None):
    """Moves one slot of `%x` to `%y`."""
    name, to = f"v{next(_names)}", slot if to is None else to
    moved = memory.load(name, "x", f"({slot}) * 64"), memory.store(name, "y", f"({to}) * 64")
    return f"pto.vecscope {{ {' '.join(moved)} }}"


def peek(element=0):
    return f"%s{next(_names)} = pto.load_scalar %x[$({element})] : {_UB} -> f32"


def pipeline(count, slots=2):
    """A correct loop over `slots` buffers, as a dict from a name to each statement."""
    slot = f"i % {slots}" if slots > 1 else 0
    return {
        "prime in": " ".join(post("V_MTE2", id) for id in range(slots)),
        "prime out": " ".join(post("MTE3_V", id) for id in range(slots)),
        "loop": loop("i", count),
        "wait free": wait("V_MTE2", slot),
        "copy in": copy_in(slot, "i"),
        "set full": post("MTE2_V", slot),
        "wait full": wait("MTE2_V", slot),
        "wait sent": wait("MTE3_V", slot),
        "compute": compute(slot),
        "set free": post("V_MTE2", slot),
        "set ready": post("V_MTE3", slot),
        "wait ready": wait("V_MTE3", slot),
        "copy out": copy_out(slot, "i"),
        "set sent": post("MTE3_V", slot),
        "end": END,
        "drain in": " ".join(wait("V_MTE2", id) for id in range(slots)),
        "drain out": " ".join(wait("MTE3_V", id) for id in range(slots)),
    }


def without(statements, *names):
    """The statements keep their lines."""
    return ["" if name in names else statement for name, statement in statements.items()]


def check(text):
    return check_text(text, settings=SETTINGS)


def findings(*statements, **options):
    """The severity, the code and the line of each diagnostic."""
    report = check(kernel(*statements, **options))
    return [(found.severity, found.code, found.line) for found in report.diagnostics]


def only(*statements, **options):
    (found,) = check(kernel(*statements, **options)).diagnostics
    return found


def run(text, n=0, k=0, **options):
    """What a run alone finds, as diagnostics that stop it and as the texts of its warnings."""
    source = np.arange(1 << 14, dtype=np.float32)
    with (
        mock.patch("ptoas_check.validator.sync.check.order_faults", return_value=()),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", KernelWarning)
        try:
            ptoas_check.run(text, source, 0 * source, n, k, settings=SETTINGS, **options)
        except IllegalKernelError as error:
            return list(error.diagnostics), []
    return [], [str(warning.message) for warning in caught]


def repaired(text, help):
    """Follows the first way out that a help line offers. Python is kept in its indentation."""
    lines, inserted = text.split("\n"), []
    if moved := re.fullmatch(r"move the \w+ at line (\d+) to before line (\d+)", help):
        old, new = map(int, moved.groups())
        inserted, lines[old - 1] = [(new - 1, new, lines[old - 1].strip())], ""
    step = r"((?:`[^`]+`(?: and )?)+) (before|after) (the block at )?line (\d+)"
    for codes, side, is_block, number in re.findall(step, help):
        line = int(number)
        at = line - 1 if side == "before" else _end_of_block(lines, line) if is_block else line
        inserted += [(at, line, code) for code in re.findall(r"`([^`]+)`", codes)]
    assert inserted, help
    # What closes an inner block comes before what follows an outer one.
    inserted.sort(key=lambda step: (step[0], -_indent(lines[step[1] - 1])))
    for at, line, code in reversed(inserted):
        lines.insert(at, " " * _indent(text.split("\n")[line - 1]) + code)
    return "\n".join(lines)


def _indent(line):
    return len(line) - len(line.lstrip())


def _end_of_block(lines, first):
    """The number of the last line of the block that starts on line `first`."""
    if lines[first - 1].endswith(":"):
        outer = (
            at for at in range(first, len(lines)) if _indent(lines[at]) <= _indent(lines[first - 1])
        )
        return next(outer, len(lines))
    depths = itertools.accumulate(line.count("{") - line.count("}") for line in lines[first - 1 :])
    return first + next(at for at, depth in enumerate(depths) if depth == 0)
