"""However a file is divided, its shares add up to the report on the whole."""

import pytest

from benchmarks.workloads import generic_module
from ptoas_check import Settings, UnreadableError
from ptoas_check.validator.shares import Share, check_share, joined
from ptoas_check.validator.source import Source
from ptoas_check.validator.text import check_source

POINTERS = "%src: !pto.ptr<{element}, ub>, %dst: !pto.ptr<f16, ub>"


def function(name, element="f32", lanes=64, between=""):
    source, half = f"!pto.vmi.vreg<{lanes}x{element}>", f"!pto.vmi.vreg<{lanes}xf16>"
    saturate = '{saturate = "SAT"}' if element == "f32" else ""
    return f"""\
func.func @{name}({POINTERS.format(element=element)}) {{
  %c0 = arith.constant 0 : index
  %x = pto.vmi.vload %src[%c0] : !pto.ptr<{element}, ub> -> {source}
  {between}
  %y = pto.vmi.vcvt %x {saturate} : {source} -> {half} loc(#place)
  pto.vmi.vstore %y, %dst[%c0] : {half}, !pto.ptr<f16, ub>
  return
}}
"""


def module(*parts, target="a5"):
    return f'module attributes {{pto.target_arch = "{target}"}} {{\n{"".join(parts)}}}\n'


CLEAN = [function(f"clean{n}") for n in range(4)]
SHORT, NO_LOWERING = function("short", lanes=32), function("half", "si32", 128)
UNMODELLED = function("other", between='"my.op"(%x) : (!pto.vmi.vreg<64xf32>) -> ()')
HELPER = """\
func.func private @load(%src: !pto.ptr<f32, ub>, %at: index) {
  %x = pto.vmi.vload %src[%at] : !pto.ptr<f32, ub> -> !pto.vmi.vreg<64xf32>
  pto.vmi.vstore %x, %src[%at] : !pto.vmi.vreg<64xf32>, !pto.ptr<f32, ub>
  return
}
"""
CALLER = function(
    "caller",
    between="%c3 = arith.constant 3 : index\n"
    "call @load(%src, %c3) : (!pto.ptr<f32, ub>, index) -> ()",
)
BRACES = function(
    "braces", between='"my.note"() {text = "\\"}\\n"} : () -> ()  // }\n' * 3, lanes=32
)

FILES = {
    "modules": ("".join(map(module, [SHORT, *CLEAN, UNMODELLED, SHORT])), "lane-count"),
    "nested modules": (module(*map(module, [*CLEAN, SHORT]), target="a55"), "unknown-target"),
    "sections": ("// -----\n".join([SHORT, *CLEAN, SHORT]), "lane-count"),
    "an offer": (module(NO_LOWERING, *CLEAN), "conversion-lowering"),
    "an offer that a distant error ends": (module(NO_LOWERING, *CLEAN, SHORT), "lane-count"),
    "a distant call": (module(HELPER, *CLEAN, CALLER), "unaligned-offset"),
    "a name given twice": (module(*CLEAN, CLEAN[0]), "value-redefined"),
    "braces in strings and comments": (module(BRACES, *CLEAN), "lane-count"),
    "a location at the end": (module(SHORT, *CLEAN) + '#place = loc("k.py":7:1)\n', "lane-count"),
    "a syntax error": (module(SHORT, *CLEAN, function("cut", between="(")), "syntax"),
    "generic form": (generic_module(300).replace("<128x", "<96x"), "lane-count"),
}


def in_shares(source, total):
    shares = [check_share(source, Settings(), Share(n, total)) for n in range(total)]
    return joined(source, Settings(), shares)


@pytest.mark.parametrize("total", [2, 3, 7, 20])
@pytest.mark.parametrize(("text", "code"), FILES.values(), ids=FILES)
def test_shares_add_up_to_the_whole(text, code, total):
    source = Source("k.pto", text)
    whole = check_source(source, Settings())[1]
    assert code in {found.code for found in whole.diagnostics}
    assert in_shares(source, total) == whole


def test_a_share_does_not_read_the_functions_of_another():
    source = Source("k.pto", module(*CLEAN, function("unreadable", between="(")))
    first, second = (check_share(source, Settings(), Share(n, 2)) for n in range(2))
    assert (first.diagnostics, second) == ((), None)


def test_text_past_a_limit_is_refused():
    with pytest.raises(UnreadableError, match="nests deeper"):
        in_shares(Source("k.pto", "module {\n" * 300 + "}\n" * 300), 2)
