"""The structural verifier. Where MLIR is installed, it is the oracle for its own dialects."""

import shutil
import subprocess

import pytest

from ptoas_check import check_text
from tests.support import LEGAL, diagnose, faults

V, W = "!pto.vmi.vreg<64xf32>", "!pto.vmi.vreg<128xf32>"
M = "!pto.vmi.mask<64xpred>"
GM, UB = "!pto.ptr<f32, gm>", "!pto.ptr<f32, ub>"
HELPER = "func.func private @half(i32) -> i32\n"


def function(body, arguments=""):
    """`body` starts on line 2."""
    scalars = "%n: index, %i: i32, %w: i64, %f: f32, %b: i1"
    return f"func.func @f({scalars}{arguments}) {{\n{body}\nreturn\n}}\n{HELPER}"


def loop(body, carried="%a = %i", types="i32"):
    return f"%r = scf.for %k = %n to %n step %n iter_args({carried}) -> ({types}) {{\n{body}\n}}"


def while_loop(condition, yielded):
    return (
        f"%r = scf.while (%a = %i) : (i32) -> i64 {{\n{condition}\n}} do {{\n"
        f"^next(%c: i64):\n{yielded}\n}}"
    )


BUILTIN = [
    (loop("scf.yield %a : i32"), None),
    (loop("scf.yield %w : i64"), ("type-mismatch", 3)),
    (loop("scf.yield %a, %a : i32, i32"), ("structure", 3)),
    (loop("%s = arith.addi %a, %a : i32"), ("structure", 2)),
    (loop("scf.yield %a : i32", "%a = %w"), ("type-mismatch", 2)),
    ("scf.for %k = %i to %i step %i : i32 {\n}", None),
    ("scf.for %k = %n to %i step %n {\n}", ("type-mismatch", 2)),
    ("scf.for %k = %n to %n {\n}", ("syntax", 2)),
    ("scf.for %k = %n to %n step %n {\nfunc.return\n}", ("structure", 3)),
    ("scf.if %b {\n}", None),
    ("scf.if %i {\n}", ("type-mismatch", 2)),
    ("%r = scf.if %b -> i32 {\nscf.yield %i : i32\n}", ("structure", 2)),
    ("%r = scf.if %b -> i32 {\nscf.yield %i : i32\n} else {\nscf.yield\n}", ("structure", 5)),
    (while_loop("scf.condition(%b) %w : i64", "scf.yield %i : i32"), None),
    (while_loop("scf.condition(%b) %i : i32", "scf.yield %i : i32"), ("type-mismatch", 3)),
    (while_loop("scf.condition(%b) %w : i64", "scf.yield %c : i64"), ("type-mismatch", 6)),
    (while_loop("scf.yield %w : i64", "scf.yield %i : i32"), ("structure", 3)),
    ("scf.index_switch %n\ncase 1 {\nscf.yield\n}\ndefault {\n}", None),
    ("%r = call @half(%i) : (i32) -> i32", None),
    ("%r = call @half(%w) : (i64) -> i32", ("type-mismatch", 2)),
    ("%r = call @half() : () -> i32", ("structure", 2)),
    ("call @half(%i) : (i32) -> ()", ("structure", 2)),
    ("call @missing() : () -> ()", ("undefined-value", 2)),
    ("return %i : i32\n^dead:", ("structure", 2)),
    ("return", ("structure", 2)),
    ("cf.cond_br %b, ^a(%i : i32), ^a(%i : i32)\n^a(%x: i32):", None),
    ("cf.br ^a(%w : i64)\n^a(%x: i32):", ("type-mismatch", 2)),
    ("cf.br ^a\n^a(%x: i32):", ("structure", 2)),
    ("cf.br ^nowhere\n^a:", ("undefined-value", 2)),
    ("cf.switch %i : i32, [default: ^a(%i : i32), 3: ^a(%i : i32)]\n^a(%x: i32):", None),
    ('cf.br ^a(%i : i32)\n^a(%x: i32 loc(callsite("f"("a":1:1) at "g"("b":2:1)))):', None),
    ("%s = arith.addi %i, %i overflow<nsw> : i32", None),
    ("%s = arith.addi %n, %w : index", ("type-mismatch", 2)),
    ("%s = arith.addi %f, %f : f32", ("operand-type", 2)),
    ("%s = arith.addf %i, %i : i32", ("operand-type", 2)),
    ("%s = arith.addi %n what ever %f %n : index", ("syntax", 2)),
    ('%s = "arith.addi"(%n, %w) : (index, i64) -> index', ("type-mismatch", 2)),
    ("%s = arith.cmpi slt, %i, %i : i32\n%t = arith.select %s, %f, %f : f32", None),
    ("%s = arith.cmpi lt, %i, %i : i32", ("syntax", 2)),
    ("%s = arith.select %b, %i, %i : i1, i32", None),
    ("%s = arith.select %i, %f, %f : f32", ("type-mismatch", 2)),
    ("%s = arith.extsi %i : i32 to i64", None),
    ("%s = arith.extsi %w : i64 to i32", ("structure", 2)),
    ("%s = arith.index_cast %i : i32 to i64", ("structure", 2)),
    ("%s = arith.constant 1 : si32", ("operand-type", 2)),
    ("%s = arith.constant 1 : f32", ("syntax", 2)),
    ("%s = arith.constant 1.5 : i32", ("syntax", 2)),
    ("%s = arith.constant 0x7F800000 : f32\n%t = arith.constant 1", None),
    ("%s = arith.constant dense_resource<blob> : tensor<4xf32>", None),
    (
        "%s = arith.constant dense<1.0> : vector<4xf32>\n%t = arith.addf %s, %s : vector<4xf32>",
        None,
    ),
    ("// -----\n%s = arith.addi %n, %n : index", None),
    ("%s = arith.addi %n, %n : indx", ("syntax", 2)),
    ("%s = arith.constant 1.0 : float32", ("syntax", 2)),
]


@pytest.mark.parametrize(("body", "fault"), BUILTIN)
def test_functions_control_flow_and_scalars(body, fault):
    assert faults(function(body)) == ([fault] if fault else [])


@pytest.mark.skipif(not shutil.which("mlir-opt-19"), reason="needs mlir-opt-19")
@pytest.mark.parametrize(("body", "fault"), BUILTIN)
@pytest.mark.slow
def test_mlir_agrees(body, fault):
    command = ["mlir-opt-19", "--mlir-print-op-generic"]
    done = subprocess.run(command, input=function(body), text=True, capture_output=True)
    assert (done.returncode != 0) == (fault is not None)
    assert faults(done.stdout) == []


COPY = "pto.mte_gm_ub %g, %u, %w, %w nburst(%w, %w, %w)"
COPY_TYPES = f"{GM}, {UB}, i64, i64, i64, i64, i64"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (f"{COPY} : {COPY_TYPES}", None),
        (f"{COPY} loop(%w, %w, %w) pad(%f) : {COPY_TYPES}, loop i64, i64, i64, pad f32", None),
        (f"{COPY} : {GM}, {UB}", "syntax"),
        (f"{COPY.replace('%w, %w, %w)', '%w, %w)')} : {COPY_TYPES}", "syntax"),
        (f"{COPY.replace('%w)', '%n)')} : {COPY_TYPES}", "type-mismatch"),
        (f"{COPY.replace('%w)', '%i)')} : {COPY_TYPES[:-3]}i32", "operand-type"),
        (f"{COPY} : {COPY_TYPES[:-3]}int64", "syntax"),
        (f"{COPY} : {COPY_TYPES.replace('pto.ptr', 'pto.prt', 1)}", "type-mismatch"),
        (f"%p = pto.addptr %u, %n : {UB} -> {UB}", None),
        (f"%p = pto.addptr %u, %i : {UB} -> {UB}", "type-mismatch"),
        (f"%p = pto.addptr %u, %n : {UB} -> {GM}", "result-type"),
        (f"%p = pto.castptr %w : i64 -> {UB}", None),
        (f"%p = pto.castptr %g : {GM} -> {UB}", "pointer-cast"),
        (f"%p = pto.castptr %f : f32 -> {UB}", "pointer-cast"),
        ('pto.set_flag["PIPE_V", "PIPE_MTE3", "EVENT_ID0"]', None),
        ('pto.set_flag["PIPE_V", "EVENT_ID0"]', "syntax"),
        ('pto.set_flag["PIPE_V", "PIPE_MTE3", "PIPE_MTE3"]', "attribute-value"),
        ("%s = pto.mini %i, %i signed : i32\n%t = pto.cmpi lt %s, %i unsigned : i32", None),
        ("%s = pto.addi %i, %w : i32", "type-mismatch"),
        (f"%y = vmi.vexp %x : {V} -> {V}", "unknown-op"),
        (f"%y = pto.vexp %x : {V} -> {V}", "unknown-op"),
        (f"%y = pto.vim.vexp %x : {V} -> {V}", "unknown-op"),
        (f"%y = arith.addf %x, %x : {V}", "operand-type"),
    ],
)
def test_pointers_transfers_and_flags(body, code):
    text = function(body, f", %g: {GM}, %u: {UB}, %x: {V}")
    assert [found for found, _ in faults(text, stage="verifier")] == ([code] if code else [])


def test_a_loop_must_yield_the_lanes_that_it_carries():
    text = function(loop(f"scf.yield %y : {W}", "%a = %x", V), f", %x: {V}, %y: {W}")
    (found,) = diagnose(text)
    assert (found.code, found.line, found.value) == ("type-mismatch", 3, "%y")


def test_a_value_that_is_misused_alike_is_reported_once():
    uses = ["%s = arith.addi %w, %i : i32", "%t = arith.muli %w, %i : i32"]
    text = function("\n".join([*uses, "%u = arith.addi %w, %n : index"]))
    assert faults(text) == [("type-mismatch", 2), ("type-mismatch", 4)]
    assert [each.span.line for each in check_text(text).unchecked] == [3]


@pytest.mark.parametrize(
    ("body", "help"),
    [
        (loop("%s = arith.addi %a, %a : i32"), "add `scf.yield` as the last op of that block"),
        ("scf.for %k = %n to %n step %n {\nfunc.return\n}", "write `scf.yield`"),
        (while_loop("scf.yield %w : i64", "scf.yield %i : i32"), "write `scf.condition`"),
        ("pto.vecscope {\nscf.yield\n}", "remove it"),
    ],
)
def test_the_help_names_the_terminator(body, help):
    assert [found.help for found in diagnose(function(body))] == [help]


def test_a_misspelt_type_of_an_argument_is_named():
    (found,) = diagnose(function("", ", %count: int"))
    assert (found.code, found.line) == ("syntax", 1)
    assert "`int` is not a type" in found.message


@pytest.mark.parametrize("offset", ["", "index, "])
def test_a_mask_is_not_taken_for_the_stride_that_is_missing(offset):
    store = f"pto.vmi.vstore %x, %u[%n], %m {{group = 8}} : {V}, {UB}, {offset}{M}"
    found = diagnose(function(store, f", %u: {UB}, %x: {V}, %m: {M}"))
    assert found[0].message == "`vstore` needs `stride`"


def test_an_attribute_that_is_left_out_is_asked_for():
    convert = f"%y = pto.vmi.vcvt %x : {V} -> !pto.vmi.vreg<64xf16>"
    (found,) = diagnose(function(convert, f", %x: {V}"))
    assert (found.code, found.message) == ("saturate", "`vcvt` needs `saturate`")


@pytest.mark.parametrize(
    ("step", "found"), [(1, []), (0, [("structure", 3)]), (-1, [("structure", 3)])]
)
def test_the_step_of_a_loop_is_positive(step, found):
    body = f"%step = arith.constant {step} : index\nscf.for %k = %n to %n step %step {{\n}}"
    assert faults(function(body)) == found


@pytest.mark.parametrize("type", ["tensor<4xf32>", "!pto.tensor_view<?xf32>"])
def test_a_type_that_is_not_modelled_is_no_index(type):
    load = f"%x = pto.vmi.vload %u[%view] : {UB} -> {V}"
    assert faults(function(load, f", %u: {UB}, %view: {type}")) == [("type-mismatch", 2)]


def test_a_function_must_return():
    assert faults(LEGAL.replace("    return\n", "")) == [("structure", 2)]


def test_a_count_is_an_i64_attribute():
    text = f"%y = pto.vmi.vbrc %x {{group = 1 : TYPE}} : !pto.vmi.vreg<1xf32> -> {V}"
    text = function(text, ", %x: !pto.vmi.vreg<1xf32>")
    assert faults(text.replace("TYPE", "i64"), stage="verifier") == []
    assert faults(text.replace("TYPE", "i32"), stage="verifier") == [("syntax", 2)]


def test_conflict_markers_are_named():
    (found,) = diagnose(LEGAL.replace("    return", "<<<<<<< HEAD\n=======\n>>>>>>> b\n    return"))
    assert (found.code, found.line, "merge conflict" in found.message) == ("syntax", 7, True)


def test_an_unknown_target_is_noticed():
    (found,) = diagnose(LEGAL.replace('"a5"', '"a55"'))
    assert (found.code, found.severity) == ("unknown-target", "warning")


@pytest.mark.parametrize(
    "body",
    [
        f"foo.consume %x : {V}",
        "%c = arit.constant 1 : i32",
        "%t = pto.get_tid_x : i32",
        "%buffer = memref.alloc() : memref<4xf32>",
        "pto.mte_gm_l1 %g, %g : !pto.ptr<f32, gm>, !pto.ptr<f32, gm>",
        f"{COPY} prefetch(%w) : {COPY_TYPES}, i64",
    ],
)
def test_what_is_not_modelled_is_counted(body):
    report = check_text(function(body, f", %g: {GM}, %u: {UB}, %x: {V}"))
    assert (report.errors, [each.span.line for each in report.unchecked][:1]) == ((), [2])


@pytest.mark.parametrize(
    "body",
    [
        'pto.set_flag["PIPE_MET2", "PIPE_V", "EVENT_ID0"]',
        "pto.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID8>]",
        'pto.mem_bar "VST_VDL"',
    ],
)
def test_a_pipe_or_event_that_does_not_exist_is_refused(body):
    assert faults(function(body), ptoas="0.60") == [("attribute-value", 2)]


def test_only_later_releases_take_an_integer_offset():
    text = function("%p = pto.addptr %u, %i : <f32, ub>, i32 -> <f32, ub>", f", %u: {UB}")
    assert faults(text, ptoas="0.60") == [("operand-type", 2)]
    assert faults(text, ptoas="0.76") == []


def test_a_symbol_may_be_quoted():
    assert faults(LEGAL.replace("@kernel", '@"my.kernel"')) == []


def test_each_part_of_a_dump_has_its_own_aliases():
    part = (
        "// -----// IR Dump After Pass (pass) //----- //\n"
        f"func.func @f(%x: {V}) {{\n%y = pto.vmi.vexp %x : {V} -> {W} loc(#loc1)\n"
        'call @elsewhere() : () -> ()\nreturn\n}\n#loc1 = loc("k.py":LINE:1)\n'
    )
    found = diagnose(part.replace("LINE", "3") + part.replace("LINE", "9"), stage="verifier")
    assert [each.related[-1].span.line for each in found] == [3, 9]
