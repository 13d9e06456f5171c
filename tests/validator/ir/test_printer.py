"""What is printed reads back as the same program, whether it was read or built."""

import math
import shutil
import subprocess

import pytest

from ptoas_check import load_rules
from ptoas_check.validator.ir import I32, I64, INDEX, Value, ptr, scalar, vreg
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.ir.parser.comments import insert_comments
from ptoas_check.validator.ir.parser.reader import read_program
from ptoas_check.validator.ir.printer import print_ops, print_program
from ptoas_check.validator.source import Source
from tests.support import CHECKOUT, faults
from tests.validator.ir.test_reader import GENERIC
from tests.validator.ir.test_structure import BUILTIN, function

RULES = load_rules()
LEGAL_TEXTS = [function(body) for body, fault in BUILTIN if not fault]
needs_mlir = pytest.mark.skipif(not shutil.which("mlir-opt-19"), reason="needs mlir-opt-19")


def read(text):
    program = read_program(Source("", text), RULES)
    assert not program.diagnostics
    return program


def reprinted(text):
    insert_comments(program := read(text))
    return print_program(program, RULES)


def outline(program):
    ops = program.walk()
    place = {op: at for at, op in enumerate(ops)}
    return [
        (
            op.name,
            sorted(zip(op.roles, (place.get(v.producer, -1) for v in op.operands), strict=False)),
            [value.type for value in op.results],
        )
        for op in ops
    ]


def through_mlir(text, *flags):
    return subprocess.check_output(["mlir-opt-19", *flags], input=text, text=True)


@pytest.mark.parametrize(
    "text",
    [*LEGAL_TEXTS, GENERIC, *(path.read_text() for path in CHECKOUT.glob("examples/*/*.pto"))],
)
def test_round_trip(text):
    printed = reprinted(text)
    assert outline(read(printed)) == outline(read(text))
    assert reprinted(printed) == printed


@needs_mlir
@pytest.mark.parametrize("text", LEGAL_TEXTS)
@pytest.mark.slow
def test_mlir_reads_the_same_program(text):
    generic = through_mlir(text, "--mlir-print-op-generic")
    assert through_mlir(reprinted(text)) == through_mlir(reprinted(generic)) == through_mlir(text)


def test_comments_keep_their_lines():
    text = (
        "// head\nfunc.func @f() {\n  // why\n  %a = arith.constant 1 : i32  // one\n  return\n}\n"
    )
    assert reprinted(text) == text


def test_an_unmodelled_op_keeps_its_text_and_follows_its_operands():
    program = read(function("foo.region <x> %i, %new {a = 1 : i8} {\nfoo.use %new\n} : i32"))
    holder = program.walk()[1]
    holder.operands = [holder.parent.body.arguments[0]]
    expected = "  foo.region <x> %n, %new {a = 1 : i8} {\n    foo.use %new\n  } : i32\n"
    assert expected in print_program(program, RULES)


def test_a_built_kernel_prints_as_legal_text():
    builder = Builder()
    source, rows = Value(ptr("f32", "gm"), "输入 x"), Value(scalar("si32"), "rows")
    with builder.function("my kernel", [source, rows]):
        zero, one, size = builder.constant(0), builder.constant(1), builder.constant(256, I64)
        tile = builder.value("pto.castptr", [size], ptr("f32", "ub"))
        bursts = dict.fromkeys(("cache", "length", "bursts"), size)
        strides = dict.fromkeys(("source_stride", "destination_stride"), size)
        builder.create("pto.mte_gm_ub", {"source": source, "destination": tile} | bursts | strides)
        builder.create("pto.barrier", attributes={"pipe": "PIPE_ALL"})
        with builder.for_loop(zero, builder.cast(rows, INDEX), one):
            place = {"offset": zero}
            loaded = builder.value("pto.vmi.vload", {"source": tile} | place, vreg(64, "f32"))
            builder.create("pto.vmi.vstore", {"value": loaded, "destination": tile} | place)
            builder.create("pto.mem_bar", attributes={"kind": "VST_VLD"})
    text = print_ops(builder.top.operations, RULES)
    assert faults(text, stage="verifier") == []
    assert [op.name for op in read(text).walk()] == [
        op.name for op in builder.top.operations[0].walk()
    ]


@needs_mlir
@pytest.mark.parametrize(
    ("value", "element", "printed"),
    [
        (1e-7, "f32", "1.000000e-07"),
        (-math.inf, "f16", "0xFC00"),
        (math.inf, "bf16", "0x7F80"),
        (0x3C00, "f16", "1.000000e+00"),
        (-1, I32.element, "-1"),
    ],
)
def test_constants(value, element, printed):
    builder = Builder()
    builder.constant(value, scalar(element))
    assert f"{printed} : {element}" in through_mlir(print_ops(builder.top.operations, RULES))
