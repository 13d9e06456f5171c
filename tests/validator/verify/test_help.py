"""Help for the first mistakes that people make, in words that the author's language has."""

import re

import pytest

from ptoas_check import Settings, check_text, load_rules
from ptoas_check.validator.diagnostics.model import ReplaceCall, WrapOperand
from tests.support import LEGAL, TILELANG, diagnose, kernel

RULES = load_rules()


def tilelang(call, ptoas="any", text=TILELANG):
    lines = f"m = T.vmi.create_mask(64, size=64); y = T.vmi.{call}"
    text = text.replace("y = T.vmi.vexp(x)", lines)
    return check_text(text, language="python", settings=Settings(ptoas=ptoas)).diagnostics


@pytest.mark.parametrize(
    ("call", "help", "repair"),
    [
        ("vmul(x, 2.0, m)", "use `vmuls`, which takes a scalar", ReplaceCall("vmuls")),
        ("vmul(x, 2.0)", "use `vmuls`, which takes a scalar and then a mask", None),
        (
            "vdiv(x, 2.0)",
            "broadcast it to 64 lanes with `vbrc`",
            WrapOperand("rhs", "vbrc", "size=64"),
        ),
        ("vdiv(x, 2)", "make it float32, and broadcast it with `vbrc`", None),
        (
            "vsub(x, T.vmi.vcmax(x, m))",
            "to 64 lanes with `vbrc`",
            WrapOperand("rhs", "vbrc", "size=64"),
        ),
        ("vsub(x, T.vmi.vcmax(x, m, group=8))", "with `vbrc` and `group=8`", None),
        ("vload(source[0], size=32)", "to hold the whole load; `vload` takes no mask", None),
    ],
)
def test_first_mistakes(call, help, repair):
    (found,) = tilelang(call)
    assert found.help.endswith(help)
    assert found.repair == repair


def test_an_op_that_people_expect_gets_its_recipe_and_no_lookalike():
    (found,) = diagnose(LEGAL.replace("vexp", "vrsqrt"))
    assert found.message == "there is no op `vrsqrt`"
    assert found.help.startswith("divide by `vsqrt`")
    assert diagnose(LEGAL.replace("vexp", "vlog"))[0].help == "use `vln`"


def test_a_mode_that_no_conversion_takes_is_refused_whatever_the_types():
    text = TILELANG.replace("(source[0]", "(elsewhere()")
    (found,) = tilelang('vcvt(x, "float16", rounding="Q")', text=text)
    assert (found.code, found.severity) == ("rounding", "error")
    assert tilelang('vcvt(x, "float32", rounding="Z")', text=text) == ()


def test_f32_reaches_fp4_by_way_of_bf16():
    found = tilelang('vcvt(x, "float4_e2m1fn")')[0]
    assert found.help.startswith("pad to 128 lanes, then convert to bfloat16")
    assert found.help.endswith("then convert to float4_e2m1fn; this can lose precision")
    wide = TILELANG.replace("size=64", "size=128").replace(
        'result = T.alloc_shared((1024,), "float32")',
        'result = T.alloc_shared((1024,), "float4_e2m1fn")',
    )
    assert tilelang('vcvt(T.vmi.vcvt(x, "bfloat16"), "float4_e2m1fn")', text=wide) == ()
    (found,) = diagnose(kernel("%y = vcvt %x : vreg<128xf32> -> vreg<128x!pto.f4E2M1x2>"))
    assert "then view as !pto.bf16x2 with `vinterpret_cast`, then convert" in found.help


def test_tilelang_is_not_told_to_give_a_repeat_stride():
    (found,) = tilelang("vload(source[0], size=64, block_stride=2)", "0.60")
    assert "repeat_stride" not in f"{found.message} {found.detail} {found.help}"


@pytest.mark.parametrize("language", RULES.surfaces)
def test_advice_names_only_what_the_frontend_has(language):
    functions = RULES.surfaces[language].functions
    entries = [entry for listed in functions.values() for entry in listed]
    keywords = {parameter.name for entry in entries for parameter in entry.parameters}
    for entry in filter(lambda entry: entry.op, entries):
        roles = {role for parameter in entry.parameters for role in parameter.roles}
        rule = RULES.op(entry.op)
        lacking = {*rule.operands, *rule.common.attributes} - roles
        for check in (check for each in rule.signatures for check in each.checks):
            if language in (check.surfaces or [language]) and lacking.isdisjoint(check.reads):
                help = check.help or RULES.rule(check.code).help_template
                words = re.findall(
                    r"`(\w+(?:\.\w+)?)", "".join(each for each in help if type(each) is str)
                )
                physical = set() if rule.is_logical else {w for w in words if RULES.op(f"pto.{w}")}
                known = {*functions, *keywords, *physical, "o", "pred", "index"}
                assert set(words) <= known, check.text


@pytest.mark.parametrize(("ptoas", "offered"), [("any", True), ("0.60", False), ("next", False)])
def test_lower_is_offered_only_where_it_would_not_refuse(ptoas, offered):
    text = kernel("%z = vselr %x, %y : vreg<128xf32>, vreg<128xui32> -> vreg<128xf32>")
    (found,) = diagnose(text, ptoas=ptoas)
    assert any("ptoas-check lower" in note for note in found.notes) == offered
