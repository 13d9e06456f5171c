"""`merge`, as a function and as a command."""

import re

import pytest

from ptoas_check import UnreadableError, check_text, load_rules, lower, merge
from tests.frontends.kernels import raised_by
from tests.support import HAZARDOUS, ILLEGAL, LEGAL, run, write
from tests.validator.ir.test_reader import GENERIC

RULES = load_rules()
OTHER = LEGAL.replace("@kernel", "@other")
HELPER = "  func.func private @helper() {\n    return\n  }\n}\n"


def refusal(*modules):
    return [(each.code, each.span.path, each.line) for each in raised_by(lambda: merge(*modules))]


def test_each_input_becomes_a_child_module():
    text = merge(LEGAL, OTHER)
    assert text.startswith('module attributes {pto.target_arch = "a5"} {\n  module attributes')
    assert (text.count("module"), text.count("func.func")) == (3, 2)
    assert check_text(text)[1:3] == ((), ())


def test_merging_again_nests_no_deeper():
    third = LEGAL.replace("@kernel", "@third")
    assert merge(merge(LEGAL, OTHER), third) == merge(LEGAL, OTHER, third)


def test_an_input_is_text_a_path_or_a_kernel(tmp_path):
    class Kernel:
        def mlir_text(self):
            return OTHER

    path = write(tmp_path / "k.pto", OTHER.replace("\n", "\r\n"))
    assert {merge(LEGAL, each) for each in (OTHER, path, str(path), Kernel())} == {
        merge(LEGAL, OTHER)
    }


def test_an_illegal_input_is_refused():
    assert refusal(OTHER, ILLEGAL) == [("element-type", "<module 2>", 5)]


def test_an_entry_may_be_defined_once():
    (found,) = raised_by(lambda: merge(LEGAL, OTHER, LEGAL))
    assert (found.code, found.span[:2]) == ("merge-conflict", ("<module 3>", 2))
    assert found.related[0].span[:2] == ("<module 1>", 2)


@pytest.mark.parametrize("visibility", ["", ', sym_visibility = "public"'])
def test_a_generic_function_is_public_with_or_without_saying_so(visibility):
    text = GENERIC.replace('sym_name = "kernel"', f'sym_name = "kernel"{visibility}')
    assert refusal(text, text) == [("merge-conflict", "<module 2>", 2)]


def test_comments_and_unmodelled_ops_pass_through():
    extra = '// why\n    foo.note "a  b" {n = 1 : i8}  // how\n    return'
    text = merge(LEGAL.replace("return", extra), OTHER)
    assert '// why\n      foo.note "a  b" {n = 1 : i8}  // how\n' in text


def test_targets_must_agree():
    other = 'module attributes {pto.target_arch = "a3"} {\n func.func @other() { return }\n}'
    assert refusal(LEGAL, other) == [("merge-conflict", "<module 2>", 2)]


def test_private_functions_may_share_a_name():
    texts = [each.removesuffix("}\n") + HELPER for each in (LEGAL, OTHER)]
    assert merge(*texts).count("@helper") == 2


def test_the_aliases_of_the_inputs_stay_apart():
    def aliased(text, element):
        text = text.replace("f32", element).replace(f"!pto.vmi.vreg<64x{element}>", "!row")
        text = text.replace("return", "return loc(#loc1)")
        return f'!row = !pto.vmi.vreg<64x{element}>\n{text}#loc1 = loc("{element}.py":1:1)\n'

    text = merge(aliased(LEGAL, "f32"), aliased(OTHER, "f16"))
    assert check_text(text)[1:3] == ((), ())
    assert re.findall(r'return loc\("(\w+).py":1:1\)', text) == ["f32", "f16"]
    assert "!row" not in text


@pytest.mark.parametrize(
    ("modules", "error", "said"),
    [
        ((), ValueError, "nothing to merge"),
        ((LEGAL, 3), TypeError, "module 2 is a"),
        (("missing.pto",), UnreadableError, "cannot read missing.pto"),
    ],
)
def test_bad_arguments_are_named(modules, error, said):
    with pytest.raises(error, match=said):
        merge(*modules)


def test_an_input_without_a_function_is_refused():
    assert [code for code, *_ in refusal(LEGAL, "module {}")] == ["merge-conflict"]


@pytest.mark.parametrize("code", [c for c in RULES.codes if RULES.rule(c).stage == "merge"])
def test_the_examples_of_the_rules(code):
    rule = RULES.rule(code)
    assert refusal(*rule.passes) == []
    assert [found for found, *_ in refusal(*rule.fails)] == [code]


def test_the_command_writes_the_module_and_shows_warnings_apart(tmp_path):
    files = write(tmp_path / "a.pto", HAZARDOUS), write(tmp_path / "b.pto", OTHER)
    done = run("merge", *files)
    assert (done.status, done.out) == (0, merge(*files))
    assert "unaligned-offset" in done.err
    assert run("merge", *files, "-o", tmp_path / "out.pto")[:2] == (0, "")
    assert (tmp_path / "out.pto").read_text() == done.out


def test_the_command_writes_nothing_after_a_conflict(tmp_path):
    path = write(tmp_path / "a.pto", LEGAL)
    done = run("merge", path, write(tmp_path / "b.pto", LEGAL), "-o", tmp_path / "out.pto")
    assert (done.status, "merge-conflict" in done.err) == (1, True)
    assert not (tmp_path / "out.pto").exists()


@pytest.mark.parametrize("arguments", [["missing.pto"], ["k.py"], ["a.pto", "-o", "a.pto"]])
def test_wrong_usage_leaves_the_inputs_alone(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write(tmp_path / "a.pto", LEGAL)
    write(tmp_path / "k.py", "")
    done = run("merge", *arguments)
    assert (done.status, arguments[0] in done.err, path.read_text()) == (2, True, LEGAL)


def test_a_generic_function_keeps_the_attributes_of_its_arguments():
    text = """"func.func"() <{sym_name = "f", function_type = (TYPE) -> (), arg_attrs = [{a.b}]}> ({
    ^bb0(%x: TYPE):
      "func.return"() : () -> ()
    }) : () -> ()"""
    for through in (merge, lower):
        assert "attributes {arg_attrs = [{a.b}]}" in through(text.replace("TYPE", "i32"))
    assert "arg_attrs" not in lower(text.replace("TYPE", "!pto.vmi.vreg<128xf32>"))


@pytest.mark.parametrize("through", [merge, lower])
def test_a_declaration_keeps_the_attributes_of_its_signature(through):
    declaration = "func.func private @e(i64, i32 {llvm.signext}) -> (i32 {a.b = 1 : i32})\n"
    kept = "{arg_attrs = [{}, {llvm.signext}], res_attrs = [{a.b = 1 : i32}]}"
    assert f"@e(i64, i32) -> i32 attributes {kept}" in through(declaration + LEGAL)
