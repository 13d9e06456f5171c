"""The forms of MLIR text that the reader follows, and the ones that it must not pass over."""

import shutil
import subprocess

import pytest

from ptoas_check import check_file, load_rules
from ptoas_check.validator.ir.parser.reader import read_program
from ptoas_check.validator.source import Source
from tests.support import ILLEGAL, LEGAL, diagnose, faults, write

V, BAD = "!pto.vmi.vreg<64xf32>", "!pto.vmi.vreg<64xsi32>"

GENERIC = f"""\
"builtin.module"() ({{
  "func.func"() <{{function_type = (!pto.ptr<f32, ub>) -> (), sym_name = "kernel"}}> ({{
  ^bb0(%p: !pto.ptr<f32, ub>):
    %0 = "arith.constant"() <{{value = 0 : index}}> : () -> index
    %1 = "pto.vmi.vload"(%p, %0) <{{operandSegmentSizes = array<i32: 1, 1, 0, 0, 0>}}> \
: (!pto.ptr<f32, ub>, index) -> {V}
    %2 = "pto.vmi.vexp"(%1) : ({V}) -> {V}
    "pto.vmi.vstore"(%2, %p, %0) <{{operandSegmentSizes = array<i32: 1, 1, 1, 0, 0, 0, 0>}}> \
: ({V}, !pto.ptr<f32, ub>, index) -> ()
    "func.return"() : () -> ()
  }}) : () -> ()
}}) {{pto.target_arch = "a5"}} : () -> ()
"""


def function(*lines):
    """The first of `lines` is line 2."""
    body = "".join(f"  {line}\n" for line in lines)
    return f"func.func @f(%x: {V}, %i: {BAD}, %n: index, %b: i1) {{\n{body}  return\n}}\n"


def exp(result, operand, type=V):
    return f"{result} = pto.vmi.vexp {operand} : {type} -> {type}"


def verify(text):
    return faults(text, stage="verifier")


def test_program_links_uses_to_definitions():
    program = read_program(Source("k.pto", LEGAL), load_rules())
    module, func, constant, load, power, store, _ = program.walk()
    assert (module.name, func.symbol, power.target) == ("builtin.module", "kernel", "a5")
    assert list(load.operands) == [func.regions[0][0].arguments[0], constant.results[0]]
    assert store.operand("value").producer is power
    assert LEGAL[power.start : power.end] == exp("%y", "%x")


def test_generic_form():
    assert faults(GENERIC) == []
    assert faults(GENERIC.replace("f32", "si32")) == [("element-type", 6)]
    assert faults(GENERIC.replace("1, 1, 0, 0, 0>", "1, 1>")) == [("syntax", 5)]


@pytest.mark.skipif(not shutil.which("mlir-opt-19"), reason="needs mlir-opt-19")
@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--mlir-print-op-generic"],
        ["--mlir-print-debuginfo"],
        ["--mlir-print-debuginfo", "--mlir-print-local-scope"],
    ],
)
def test_text_that_mlir_itself_prints(flags):
    def printed(text):
        command = ["mlir-opt-19", "--allow-unregistered-dialect", *flags]
        return subprocess.check_output(command, input=text, text=True)

    assert faults(printed(GENERIC)) == []
    (found,) = diagnose(text := printed(GENERIC.replace("f32", "si32")))
    assert "vexp" in text.split("\n")[found.line - 1]


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda text: text.replace("\n", " "), id="one line"),
        pytest.param(lambda text: text.replace(" ", "\n"), id="a word a line"),
        pytest.param(lambda text: text.replace(" : ", ' // a } " {\n : '), id="comments inside"),
        pytest.param(lambda text: text.replace(" ", "\t"), id="tabs"),
        pytest.param(lambda text: text.replace("64x", " 64 x "), id="spaced types"),
        pytest.param(
            lambda text: text.replace(" = ", "=").replace(", ", ",").replace(" : ", ":"), id="tight"
        ),
        pytest.param(lambda text: f"module {{ module @inner {{\n{text}}} }}", id="nested modules"),
        pytest.param(
            lambda text: text + '{-#\n dialect_resources: { builtin: { a: "0x01" } }\n#-}',
            id="resources",
        ),
        pytest.param(lambda text: text.replace("%x", "%x.y-$1"), id="odd names"),
    ],
)
def test_layout_of_the_text_changes_nothing(change):
    assert faults(change(LEGAL)) == []
    assert [code for code, _ in faults(change(ILLEGAL))] == ["element-type"]


def test_type_aliases():
    aliases = "!e = {}\n!v = !pto.vmi.vreg<64x!e>\n"
    text = "func.func @f(%x: !v) {\n" + exp("%y", "%x", "!v") + "\nreturn\n}"
    assert verify(aliases.format("f32") + text) == []
    assert verify(aliases.format("si32") + text) == [("element-type", 4)]


@pytest.mark.parametrize(
    ("memref", "expected"),
    [
        ("memref<256xf32, #pto.address_space<vec>>", []),
        ("memref<?xf32, strided<[1], offset: ?>, #pto.address_space<vec>>", []),
        ("memref<256xf16, #pto.address_space<vec>>", [("memory-element", 2)]),
    ],
)
def test_memrefs(memref, expected):
    load = f"%x = pto.vmi.vload %m[%n] : {memref} -> {V}"
    assert verify(f"func.func @f(%m: {memref}, %n: index) {{\n{load}\nreturn\n}}") == expected


def test_loops_and_branches():
    text = function(
        f"%r:2 = scf.for %k = %n to %n step %n iter_args(%a = %x, %c = %i) -> ({V}, {BAD}) {{",
        exp("%y", "%a"),
        exp("%z", "%c", BAD),
        f"scf.yield %y, %z : {V}, {BAD}",
        "}",
        f"%s = scf.if %b -> ({V}) {{ scf.yield %r#0 : {V} }} else {{ scf.yield %x : {V} }}",
        exp("%y", "%s"),
        exp("%z", "%r#1"),
        exp("%w", "%a"),
    )
    assert verify(text) == [("element-type", 4), ("type-mismatch", 9), ("undefined-value", 10)]


@pytest.mark.parametrize(
    "statement",
    [
        "scf.if %b -> (i1, index) { scf.yield } else { scf.yield }",
        "scf.while (%a = %b) : (i1) -> (i1, index) { scf.condition(%a) } do { scf.yield }",
        "scf.index_switch %n -> i1, index\ncase 0 { scf.yield }\ndefault { scf.yield }",
    ],
)
def test_result_types_of_an_op_with_several_regions(statement):
    program = read_program(Source("", function(f"%r, %s = {statement}")), load_rules())
    _, op, *_ = program.walk()
    assert [str(value.type) for value in op.results] == ["i1", "index"]


def test_a_later_block_may_define_a_value():
    text = function(
        "cf.br ^two",
        "^one:",
        exp("%z", "%y"),
        "return",
        "^two:",
        exp("%y", "%x"),
        "cf.br ^one",
        "^end:",
    )
    assert verify(text) == []


def test_functions_do_not_share_values():
    assert verify(function(exp("%y", "%x")) + function(exp("%z", "%y")).replace("@f", "@g")) == [
        ("undefined-value", 6)
    ]


def test_splits_are_read_apart():
    text = "// -----\n".join([LEGAL[:-3] + "\n", ILLEGAL, LEGAL])
    assert faults(text) == [("syntax", 1), ("element-type", 14)]


def test_other_dialects_pass():
    text = function(
        '%t = foo.bar <"}" [1, 2]> %x {a = {b = "pto.vmi.vexp"}} : !foo.t<(i32) -> i32>',
        "foo.region(%arg : i32) { foo.use %arg : i32 }",
        "%m = affine.apply affine_map<(d0) -> (d0 floordiv 2)>(%n)",
        exp("%y", "%i", BAD),
    )
    assert verify(text) == [("element-type", 5)]


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        ("%y = pto.vmi.vexp %x", "syntax"),
        (f"%y = pto.vmi.vexp %x : {V}", "syntax"),
        (f"%y = pto.vmi.vexp %x : {V} ->", "syntax"),
        (f"%y = pto.vmi.vexp %x : {V}, {V} -> {V}", "syntax"),
        (f"%y = pto.vmi.vexp %x {{pmode = }} : {V} -> {V}", "syntax"),
        (f"%y = pto.vmi.vexp %x : {V} -> !pto.vmi.vreg<f32>", "syntax"),
        (f"%y = pto.vmi.vexp %x : {V} -> !pto.vmi.reg<64xf32>", "syntax"),
        (f"%y = pto.vmi.vexp %x : {V} -> {V} junk", "syntax"),
        (f"%y, %z = pto.vmi.vexp %x : {V} -> {V}", "syntax"),
        (f'%y = "pto.vmi.vexp"(%x) : () -> {V}', "syntax"),
        (f"%y = pto.vmi.vexp % : {V} -> {V}", "syntax"),
        (f"%y = pto.vmi.vexp x : {V} -> {V}", "operand-count"),
        (f"%y = pto.vmi.vexpp %x : {V} -> {V}", "unknown-op"),
        (f'%y = "pto.vmi.vexpp"(%x) : ({V}) -> {V}', "unknown-op"),
        ("%y = pto.vmi.vexpp %x", "syntax"),
    ],
)
def test_vmi_statement_is_never_passed_over(statement, code):
    # Twice, because equal statements share one parse.
    again = statement.replace("%y", "%y2").replace("%z", "%z2")
    assert verify(function(statement, again, exp("%ok", "%x"))) == [(code, 2), (code, 3)]


@pytest.mark.parametrize(
    "arguments", ["%a:, i32", "%a: i32 %b: i32", "%a i32", "%a: i32, i32", "%a: {flag} i32"]
)
def test_malformed_arguments_are_one_syntax_error(arguments):
    assert verify(f"func.func @f({arguments}) {{\nreturn\n}}") == [("syntax", 1)]


@pytest.mark.parametrize(
    "argument",
    [
        "tensor<4xf32, #demo.encoding<{level = 1}>>",
        "!demo.type<{size = 1}> {demo.flag}",
        'i32 {demo.text = "%b: c"} loc("k.py":1:2)',
        "i32 {demo.flag}loc(unknown)",
    ],
)
def test_only_a_dictionary_after_the_type_holds_an_arguments_attributes(argument):
    assert verify(f"func.func @f(%a: {argument}, %n: index) {{\nreturn\n}}") == []
    assert verify(f"func.func private @f({argument}, index)") == []


def test_string_that_looks_like_an_op_starts_no_statement():
    assert verify(function('demo.op "arith.addi"', 'demo.print %n "k.py"')) == []


def test_quoted_attribute_names_may_hold_an_equals_sign():
    assert verify(function('demo.op {"a=b" = 1, "a=c" = 2}')) == []
    assert verify(function('demo.op {"a=b" = 1, "a=b" = 2}')) == [("syntax", 2)]


@pytest.mark.parametrize("count", [0, 10**8])
def test_impossible_number_of_results(count):
    assert verify(function(f"%r:{count} = arith.constant 1 : i32")) == [("syntax", 2)]


def test_illegal_type_outside_a_vmi_op():
    text = "func.func private @f(!pto.vmi.vreg<32xf32>)\n"
    (found,) = diagnose(text)
    assert (found.code, text[found.column - 1 : found.span.end_column - 1]) == (
        "lane-count",
        "!pto.vmi.vreg<32xf32>",
    )


@pytest.mark.parametrize(
    "location", ['"k.py":2:5', "#loc1", '"name"("k.py":2:5)', 'callsite(#loc1 at "main.py":9:1)']
)
def test_location_in_a_source_file_is_shown(tmp_path, location):
    source = write(tmp_path / "k.py", "def k():\n    y = vexp(x)\n")
    text = function(exp("%y", "%i", BAD) + f" loc({location})") + '#loc1 = loc("k.py":2:5)\n'
    (found,) = check_file(write(tmp_path / "k.pto", text)).errors
    assert found.line == 2
    assert found.related[-1].span[:3] == (str(source), 2, 5)
