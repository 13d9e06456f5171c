"""The text that `lower` gives, and VMI values that cross regions and calls."""

import re

import numpy as np
import pytest

from ptoas_check import IllegalKernelError, Settings, lower
from ptoas_check.backend.kernel import Kernel
from ptoas_check.backend.lowering import lowered as lower_kernel
from ptoas_check.validator.ir import Program, Value, ptr, vreg
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.source import Source
from tests.backend.harness import assert_same, fault, kernel, run_vmi
from tests.support import changed_rules, check_program
from tests.support import kernel as whole_kernel

POINTER, VECTOR, MASK = "ptr<f32, ub>", "vreg<128xf32>", "mask<128xpred>"
LOAD = f"%x = vmi.vload %p[%c0] : {POINTER} -> {VECTOR}"
DOUBLE = f"vmi.vadd %x, %x : {VECTOR}, {VECTOR} -> {VECTOR}"
X = np.arange(128, dtype=np.float32)


def storing_y(*body):
    store = f"vmi.vstore %y, %p[%c0] : {VECTOR}, {POINTER}"
    return kernel(f"%p: {POINTER}, %n: index", LOAD, *body, store)


def test_other_ops_and_comments_pass_through():
    kept = [
        'pto.unheard_of %n {note = "%x: 100%"} : index  // 注释 %x',
        "%k = arith.muli %n, %n : index",
    ]
    lines = map(str.strip, lower(storing_y(*kept, f"%y = {DOUBLE}")).split("\n"))
    assert [line for line in lines if line in kept] == kept


def test_masks_and_constants_are_made_once_outside_the_loop():
    body = [f"%y = {DOUBLE}", f"vmi.vstore %y, %p[%c0] : {VECTOR}, {POINTER}"]
    loop = ["scf.for %i = %c0 to %n step %c1 {", LOAD, *body, "}"]
    lowered = lower(kernel(f"%p: {POINTER}, %n: index", *loop, *loop))
    before, _, rest = lowered.partition("scf.for")
    assert (before.count("pset_b32"), before.count("constant 64 : index")) == (1, 1)
    assert not re.search("pset|constant", rest)


def test_block_store_has_its_mask_and_no_repeat_stride():
    lowered = lower(
        kernel(
            f"%p: {POINTER}, %stride: i16",
            LOAD.replace("128", "64"),
            "%m = vmi.create_mask %c16 : index -> mask<64xpred>",
            f"vmi.vsstb %x, %p[%c0], %stride, %m : vreg<64xf32>, {POINTER}, mask<64xpred>",
        )
    )
    ((repeat, mask),) = re.findall(r"pto.vsstb %\w+, %p, %stride, (%\w+), (%\w+)", lowered)
    assert f"{repeat} = arith.constant 0 : i16" in lowered
    assert f'{mask} = pto.pset_b32 "PAT_VL16"' in lowered


def test_aliases_of_vmi_types_go():
    text = storing_y("%y = scf.execute_region -> !row {", "scf.yield %x : !row", "}")
    lowered = lower(f"!row = !pto.vmi.vreg<128xf32>\n{text}")
    assert "-> (!pto.vreg<64xf32>, !pto.vreg<64xf32>) {" in lowered
    assert not re.search(r"pto\.vmi|!row", lowered)


@pytest.mark.parametrize(("core", "marked"), [("vector", True), ("cube", False)])
@pytest.mark.parametrize("attributes", ["", "attributes {} ", "attributes {pto.entry} "])
def test_vmi_beside_a_vector_section_marks_its_function(attributes, core, marked):
    """Without the mark, `ptoas` puts the VPTO ops into several sections and then refuses them."""
    section = f"pto.section.{core} {{ pto.barrier <PIPE_ALL> }}"
    text = storing_y(f"%y = {DOUBLE}").replace("%x = ", f"{section}\n%x = ")
    header = lower(text.replace(") {", f") {attributes}{{", 1)).split("\n")[0]
    kind = re.escape("pto.kernel_kind = #pto.kernel_kind<vector>")
    assert bool(re.search(rf"\) attributes {{{kind}(, pto.entry)?}} {{$", header)) == marked


def test_a_loop_carries_registers_beside_scalars(run):
    text = storing_y(
        "%r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%k = %c0, %sum = %x)",
        f"  -> (index, {VECTOR}) {{",
        f"%next = vmi.vadd %sum, %x : {VECTOR}, {VECTOR} -> {VECTOR}",
        "%more = arith.addi %k, %c30 : index",
        f"scf.yield %more, %next : index, {VECTOR}",
        "}",
        f"%m = vmi.create_mask %r#0 : index -> {MASK}",
        f"%y = vmi.vsel %m, %r#1, %x : {MASK}, {VECTOR}, {VECTOR} -> {VECTOR}",
    )
    assert_same(run(text, X, 3)[0], np.where(X < 90, 4 * X, X))


@pytest.mark.parametrize("n", [0, 1])
@pytest.mark.parametrize(
    "choice",
    [
        f"%y = scf.if %test -> {VECTOR} {{ scf.yield %twice : {VECTOR} }}"
        f" else {{ scf.yield %x : {VECTOR} }}",
        f"%y = arith.select %test, %twice, %x : {VECTOR}",
    ],
)
def test_a_scalar_chooses_a_vector(run, choice, n):
    text = storing_y(f"%twice = {DOUBLE}", "%test = arith.cmpi eq, %n, %c1 : index", choice)
    assert_same(run(text, X, n)[0], X * (1 + n))


def test_a_while_loop_carries_registers(run):
    types = f"index, {VECTOR}"
    text = storing_y(
        f"%count, %y = scf.while (%k = %c0, %v = %x) : ({types}) -> ({types}) {{",
        "%more = arith.cmpi slt, %k, %n : index",
        f"scf.condition(%more) %k, %v : {types}",
        "} do {",
        f"^bb0(%j: index, %w: {VECTOR}):",
        f"%twice = {DOUBLE.replace('%x', '%w')}",
        "%next = arith.addi %j, %c1 : index",
        f"scf.yield %next, %twice : {types}",
        "}",
    )
    assert_same(run(text, X, 3)[0], 8 * X)


def test_a_call_passes_registers_and_masks(run):
    callee = kernel(
        f"%x: {VECTOR}, %m: {MASK}", f"%y = vmi.vneg %x, %m : {VECTOR}, {MASK} -> {VECTOR}"
    )
    result = "!pto.vmi.vreg<128xf32>"
    callee = callee.replace("@kernel", "@negate").replace(") {", f") -> {result} {{")
    text = callee.replace("return", f"return %y : {result}") + storing_y(
        f"%m = vmi.create_mask %n : index -> {MASK}",
        f"%y = func.call @negate(%x, %m) : ({VECTOR}, {MASK}) -> {VECTOR}",
    )
    assert_same(run(text, X, 70)[0], np.where(X < 70, -X, 0))


def test_an_op_of_another_dialect_cannot_take_a_vmi_value():
    error = fault(lower, storing_y(f"%y = {DOUBLE}", f'"other.use"(%x) : ({VECTOR}) -> ()'))
    assert (error.code, error.line) == ("not-implemented", 5)


@pytest.mark.slow
def test_the_rules_file_lists_the_conversion_instructions(tmp_path):
    text = whole_kernel("%y = vcvt %x : vreg<64xf16> -> vreg<64xf32>")
    assert "pto.vcvt" in lower(text)
    path = changed_rules(tmp_path, lambda rules: rules["vpto"]["instructions"].update(vcvt=["f32"]))
    with pytest.raises(IllegalKernelError, match="which A5 lacks"):
        lower(text, settings=Settings(rules=path))


def test_a_comment_that_names_a_vmi_op_goes():
    lowered = lower(storing_y("// twice", "// with pto.vmi.vadd", f"%y = {DOUBLE}"))
    assert re.findall("//.*", lowered) == ["// twice"]


def test_branches_pass_registers_between_blocks():
    text = storing_y(
        "%test = arith.cmpi eq, %n, %c1 : index",
        f"cf.cond_br %test, ^double(%x : {VECTOR}), ^done(%x, %n : {VECTOR}, index)",
        f"^double(%a: {VECTOR}):",
        f"%twice = {DOUBLE.replace('%x', '%a')}",
        f"cf.br ^done(%twice, %c0 : {VECTOR}, index)",
        f"^done(%y: {VECTOR}, %k: index):",
    )
    passed = re.findall(r"\^(\w+)\((%[^:]*) :", lower(text))
    assert passed == [
        ("double", "%x, %x_1"),
        ("done", "%x, %x_1, %n"),
        ("done", "%twice, %twice_1, %c0"),
    ]


def test_a_declared_function_takes_registers():
    declaration = "func.func private @f(!pto.vmi.vreg<128xf32>, index) -> !pto.vmi.vreg<128xf32>\n"
    pair = "!pto.vreg<64xf32>, !pto.vreg<64xf32>"
    assert f"@f({pair}, index) -> ({pair})\n" in lower(declaration)
    # PTOAS cannot inline such a call, so it ends the vector scope.
    call = f"%y = func.call @f(%x, %n) : ({VECTOR}, index) -> {VECTOR}"
    with pytest.raises(IllegalKernelError, match="scope-crossing"):
        lower(declaration + storing_y(call))


def test_a_program_that_was_built_without_text():
    builder, vector, pointer = Builder(), vreg(128, "f32"), Value(ptr("f32", "ub"), "p")
    with builder.function("kernel", [pointer]):
        zero, one = builder.constant(0), builder.constant(1)
        x = builder.value("pto.vmi.vload", {"source": pointer, "offset": zero}, vector)
        with builder.for_loop(zero, builder.constant(3), one, [x]) as loop:
            total = {"lhs": loop.body.arguments[1], "rhs": x}
            builder.create("scf.yield", [builder.value("pto.vmi.vadd", total, vector)])
        stored = {"value": loop.results[0], "destination": pointer, "offset": zero}
        builder.create("pto.vmi.vstore", stored)
    program = Program(Source("built", ""), [builder.top.operations])
    report = check_program(program, Settings())
    assert_same(run_vmi(lower_kernel(Kernel(program, report, Settings()), "vpto"), X)[0], 4 * X)


@pytest.mark.slow
def test_rules_with_no_broadcast_for_a_type_refuse_to_lower_one(tmp_path):
    rules = changed_rules(tmp_path, lambda document: document["vpto"].update(elements=["f16"]))
    text = kernel("%s: f32", "%x = vmi.vbrc %s : f32 -> vreg<64xf32>")
    error = fault(lower, text, settings=Settings(rules=str(rules)))
    assert (error.code, "a broadcast of `f32`" in error.message) == ("not-implemented", True)
