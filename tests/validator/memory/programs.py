"""Writes small kernels in IR, one statement to a line. Offsets are Python expressions."""

import ast
import itertools
import re

from ptoas_check import Settings, check_text
from ptoas_check.validator.ir.shorthand import spelt_out

END = "}"
SCOPE = "pto.vecscope {"
BARRIER = 'pto.mem_bar "VST_VLD"'
_OPERATORS = {
    ast.Add: "addi",
    ast.Sub: "subi",
    ast.Mult: "muli",
    ast.FloorDiv: "floordivsi",
    ast.Mod: "remsi",
    ast.Lt: "cmpi slt,",
    ast.Eq: "cmpi eq,",
}


def kernel(*statements, arguments="", target="a5", more=()):
    """The first statement is on line 1. `$(row * 8)` is computed just before its statement."""
    numbers = itertools.count()

    def expanded(statement):
        before = []

        def value(node):
            match node:
                case ast.Name(id=name):
                    return f"%{name}"
                case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                    text = f"{_OPERATORS[type(op)]} {value(left)}, {value(right)}"
                case ast.Call(ast.Name(id=name), [left, right]):
                    text = f"{name}si {value(left)}, {value(right)}"
                case _:
                    text = f"constant {ast.literal_eval(node)}"
            before.append(f"%t{next(numbers)} = arith.{text} : index")
            return before[-1].split()[0]

        pattern = r"\$\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)"
        text = re.sub(pattern, lambda found: value(ast.parse(found[1]).body[0].value), statement)
        return " ".join([*before, text])

    body, rest = ("\n".join(map(expanded, lines)) for lines in (statements, more))
    head = (
        f'module attributes {{pto.target_arch = "{target}"}} {{ func.func @kernel({arguments}) {{'
    )
    return spelt_out(f"{head} {body}\nreturn\n}}\n{rest}\n}}\n")


def at(name, address, element="f32"):
    constant = f"%{name}_at = arith.constant {address} : i64"
    return f"{constant} %{name} = pto.castptr %{name}_at : i64 -> ptr<{element}, ub>"


def buffer(name, *shape, element="f32", versions=1):
    sizes = ", ".join(map(str, shape))
    attributes = f"shape = array<i64: {sizes}>, versions = {versions}"
    return f"%{name} = tl.alloc {{{attributes}}} : ptr<{element}, ub>"


def loop(counter, stop, start=0, step=1):
    return f"scf.for %{counter} = $({start}) to $({stop}) step $({step}) {{"


def branch(condition):
    return f"scf.if $({condition}) {{"


def mask(name, active, lanes=64):
    return f"%{name} = pto.vmi.create_mask $({active}) : index -> mask<{lanes}xpred>"


def ones(name, lanes=64):
    one = f"%{name}_one = arith.constant 1.0 : f32"
    return f"{one} %{name} = pto.vmi.vbrc %{name}_one : f32 -> vreg<{lanes}xf32>"


def load(name, pointer, offset=0, lanes=64, element="f32", rest=""):
    types = f"ptr<{element}, ub> -> vreg<{lanes}x{element}>"
    return f"%{name} = pto.vmi.vload %{pointer}[$({offset})]{rest} : {types}"


def store(name, pointer, offset=0, lanes=64, element="f32", mask=None, rest=""):
    types = f"vreg<{lanes}x{element}>, ptr<{element}, ub>"
    if mask:
        rest, types = f"{rest}, %{mask}", f"{types}, mask<{lanes}xpred>"
    return f"pto.vmi.vstore %{name}, %{pointer}[$({offset})]{rest} : {types}"


def add(name, lhs, rhs, lanes=64):
    vector = f"vreg<{lanes}xf32>"
    return f"%{name} = pto.vmi.vadd %{lhs}, %{rhs} : {vector}, {vector} -> {vector}"


def copy_in(pointer, length, bursts=1, stride=0):
    """From the argument `%gm`."""
    sizes = {"zero": 0, "length": length, "bursts": bursts, "stride": stride}
    constants = [f"%{pointer}_{name} = arith.constant {n} : i64" for name, n in sizes.items()]
    zero, length, bursts, stride = (f"%{pointer}_{name}" for name in sizes)
    operands = f"%gm, %{pointer}, {zero}, {length} nburst({bursts}, {length}, {stride})"
    types = "ptr<f32, gm>, ptr<f32, ub>" + ", i64" * 5
    return " ".join([*constants, f"pto.mte_gm_ub {operands} : {types}"])


def report(*statements, ptoas="0.60", stage="lowering", **options):
    return check_text(kernel(*statements, **options), settings=Settings(ptoas=ptoas, stage=stage))


def findings(*statements, **options):
    """The code and the line of each diagnostic."""
    return [(found.code, found.line) for found in report(*statements, **options).diagnostics]


def only(*statements, **options):
    (found,) = report(*statements, **options).diagnostics
    return found
