"""What the static checker says of kernels, and how it says it."""

import ast
import sys

import pytest

from ptoas_check import Settings, check_text
from tests.frontends.kernels import (
    BUILDERS,
    brief,
    line_of,
    marked,
    ptodsl,
    static,
    tilelang,
    with_builder,
)
from tests.frontends.programs import PTODSL, TILELANG
from tests.support import run, spawn, write

languages = pytest.mark.parametrize("language", BUILDERS)


def labels(found):
    return {text: span.line for span, text in found.related}


@pytest.mark.parametrize(
    "text",
    [*PTODSL.values(), *TILELANG.values()],
    ids=[*(f"ptodsl {name}" for name in PTODSL), *(f"tilelang {name}" for name in TILELANG)],
)
def test_a_kernel_earns_what_it_is_marked_with(text):
    report = static(text)
    assert brief(report.diagnostics) == marked(text)
    assert report.diagnostics or report.unchecked == ()


@pytest.mark.parametrize(
    ("given", "returned", "at_fault"), [(64, 64, []), (128, 64, ["x"]), (64, 128, ["twice(...)"])]
)
def test_a_function_takes_and_returns_the_registers_that_it_declares(given, returned, at_fault):
    function = f"""
        @pto.func(returns=vmi.vreg({returned}, pto.f32))
        def twice(x: vmi.vreg({given}, pto.f32)):
            return vmi.vadd(x, x)
    """
    report = static(ptodsl("twice(vmi.vload(floats, 0, size=64))", function))
    assert [found.value for found in report.errors if found.code == "type-mismatch"] == at_fault


def test_nothing_is_run_and_no_frontend_is_imported(tmp_path):
    for language in BUILDERS:
        write(tmp_path / f"{language}_k.py", with_builder(language, "build(96)\nopen('ran', 'w')"))
    script = (
        "import sys, ptoas_check\n"
        "print([ptoas_check.check_file(f'{n}_k.py').ok for n in ('ptodsl', 'tilelang')])\n"
        "print({'ptodsl', 'tilelang', 'tvm', 'torch'} & set(sys.modules))"
    )
    assert spawn("-c", script, command=[sys.executable], cwd=tmp_path).out.split("\n")[:2] == [
        "[False, False]",
        "set()",
    ]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("language", "given", "legal"),
    [("ptodsl", "vreg<64xsi32>", ("f32", "f16")), ("tilelang", "int32x64", ("float32", "float16"))],
)
def test_a_diagnostic_speaks_the_authors_dialect(language, given, legal):
    (found,) = static(with_builder(language, "build(64, I32)")).diagnostics
    assert (found.code, found.value, found.given, found.expected) == (
        "element-type",
        "x",
        given,
        legal,
    )


@languages
def test_a_diagnostic_says_where_the_count_came_from(language):
    text = with_builder(language, "def rope(head_dim):\n    build(head_dim // 2)\nrope(64)")
    (found,) = static(text).diagnostics
    assert labels(found)["32 lanes from `head_dim // 2`"] == line_of(text, "head_dim // 2")
    assert line_of(text, "rope(64)") in [s.line for s, said in found.related if "called" in said]


def test_the_call_of_a_factory_is_shown_though_the_kernel_is_compiled_later():
    text = (
        BUILDERS["ptodsl"].replace("kernel.compile()", "kernel") + "k = build(2 * 48)\nk.compile()"
    )
    (found,) = static(text).diagnostics
    assert labels(found)["called here"] == line_of(text, "k = build")


def test_one_wrong_constant_is_one_error():
    body = "m = vmi.create_mask(VL, size=VL)\n" + "".join(
        f"vmi.vstore(vmi.vexp(vmi.vload(floats, {at}, size=VL), m), floats, {at}, m)\n"
        for at in range(0, 640, 64)
    )
    assert [found.code for found in static(ptodsl(body, "VL = 96")).diagnostics] == ["lane-count"]


@languages
def test_two_wrong_constants_are_two_errors(language):
    found = static(with_builder(language, "build(96)\nbuild(64, I32)")).diagnostics
    assert [each.code for each in found] == ["lane-count", "element-type"]


def test_an_added_default_is_owned_up_to():
    (found,) = static(ptodsl("y = vmi.vcvt(vmi.vload(ints, 0, size=64), pto.si8)")).diagnostics
    assert found.code == "saturate"
    assert 'PTODSL adds saturate="SAT" when none is given' in found.notes


def test_a_misspelt_op_gets_a_suggestion():
    (found,) = static(ptodsl("x = vmi.vlaod(floats, 0, size=64)")).diagnostics
    assert found.code == "unknown-op"
    assert "vload" in found.message


def test_a_loop_may_not_change_the_type_that_it_carries():
    text = ptodsl("""
        x = vmi.vload(halves, 0, size=64)
        for _ in range(4):
            x = vmi.vcvt(x, pto.f32)  # error: type-mismatch
    """)
    assert brief(static(text).diagnostics) == marked(text)


@languages
@pytest.mark.parametrize(
    "script",
    [
        "import other\nlanes = 96\nif other.takes(lanes):\n    build(lanes)",
        "def make(lanes=96):\n    build(lanes)",
    ],
)
def test_a_fault_that_may_never_happen_is_a_warning(language, script):
    found = static(with_builder(language, script)).diagnostics
    assert [(each.severity, each.code) for each in found] == [("warning", "lane-count")]


@languages
def test_a_fault_under_a_catch_all_is_still_an_error(language):
    script = "try:\n    n = 96\n    build(n)\nexcept Exception as error:\n    print(error)"
    assert not static(with_builder(language, script)).ok


@languages
def test_a_branch_that_raises_does_not_hide_the_rest(language):
    script = """
        import os
        def fail():
            raise ValueError
        def main():
            dtype = I32 if os.sep else fail()
            os.sep or fail()
            build(64, dtype)
        main()
    """
    assert [found.code for found in static(with_builder(language, script)).errors] == [
        "element-type"
    ]


@pytest.mark.parametrize(
    "condition", ["T.int32(3) > 5", "not T.min(T.int32(8) // 2, 9) == 4", "T.float32(1) < 0 < 1"]
)
def test_a_branch_that_tilelang_folds_away_is_no_error(condition):
    assert static(tilelang(f"if {condition}:\n    T.vmi.vload(floats[0], size=96)")).ok


def test_a_literal_is_named_by_its_keyword():
    (found,) = static(ptodsl("x = vmi.vload(floats, 0, size=64, stride=8)")).diagnostics
    assert found.value == "stride"


def test_a_kernel_that_is_never_compiled_is_checked():
    text = ptodsl("x = vmi.vload(floats, 0, size=96)  # error: lane-count", after="")
    assert brief(static(text).diagnostics) == marked(text)


@languages
def test_what_is_unknown_is_counted_and_explained(language, tmp_path):
    text = with_builder(language, "build(int(input()))")
    path = write(tmp_path / "k.py", text)
    quiet, verbose = run(path), run("--verbose", path)
    assert quiet.status == 0
    assert quiet.out.startswith("1 file checked: no errors, 3 ops unchecked")
    assert f"k.py:{line_of(text, 'vload')}:" in verbose.out
    assert "the lane count of `x` is not known" in verbose.out


@languages
def test_the_known_part_of_a_type_is_still_checked(language):
    report = static(with_builder(language, "build(int(input()), I32)"))
    assert [found.code for found in report.errors] == ["element-type"]


@pytest.mark.parametrize(("size", "ok"), [(512, True), (16, True), (32, False), (96, False)])
def test_an_unknown_dtype_may_pack_two_numbers_in_a_lane(size, ok):
    assert static(with_builder("tilelang", f"build({size}, input())")).ok is ok


LEGAL = [text for text in (*PTODSL.values(), *TILELANG.values()) if not marked(text)]


@pytest.mark.slow
@pytest.mark.parametrize("text", LEGAL, ids=range(len(LEGAL)))
def test_hiding_any_argument_of_a_legal_kernel_causes_no_error(text):
    tree = ast.parse(text)
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        for arguments in (call.args, call.keywords):
            for at, shown in enumerate(arguments):
                is_named = arguments is call.keywords
                hidden = ast.Call(ast.Name("opaque"), [shown.value if is_named else shown], [])
                arguments[at] = ast.keyword(shown.arg, hidden) if is_named else hidden
                assert static(changed := ast.unparse(tree)).errors == (), changed
                arguments[at] = shown


def test_a_parallel_loop_is_left_to_the_plugin():
    report = static(tilelang("for i in T.Parallel(64):\n    floats[i] = floats[i] * 2"))
    assert report.diagnostics == ()
    assert ["--trace" in each.reason for each in report.unchecked] == [True]


@languages
def test_settings_and_suppressions_hold(language):
    text = with_builder(language, "build(96)")
    assert static(text, Settings(profile="internal", stage="verifier")).ok
    assert static(text.replace("=lanes)", "=lanes)  # ptoas-check: ignore[lane-count]")).ok


def test_a_syntax_error_is_a_diagnostic():
    text = "from ptodsl import pto\ndef kernel(:  # error: syntax\n"
    assert brief(static(text).diagnostics) == marked(text)


def test_columns_count_characters():
    text = ptodsl("名字 = vmi.vload(floats, 0, size=96)")
    (found,) = static(text).diagnostics
    assert (found.value, found.column) == ("名字", len("    名字 = ") + 1)


@pytest.mark.parametrize(("dtype", "found"), [("f8e4m3", []), ("hif8", ["element-type"])])
def test_ptodsl_reinterprets_only_to_types_whose_width_it_knows(dtype, found):
    text = ptodsl(f"y = vmi.vinterpret_cast(vmi.vload(floats, 0, size=64), pto.{dtype})")
    report = check_text(text, language="python", settings=Settings(ptoas="0.60"))
    assert [each.code for each in report.errors] == found
