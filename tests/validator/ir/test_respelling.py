"""`lower` prints what the named release parses, and otherwise keeps the input's spelling."""

import pytest

from ptoas_check import Settings, check_text, lower

OLD = """\
module attributes {pto.target_arch = "a5"} {
  func.func @kernel(%p: !pto.ptr<f32, ub>) {
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %q = pto.addptr %p, %c64 : !pto.ptr<f32, ub> -> !pto.ptr<f32, ub>
    %x = pto.vmi.vload %p[%c0] : !pto.ptr<f32, ub> -> !pto.vmi.vreg<64xf32>
    pto.vmi.vstore %x, %q[%c0] : !pto.vmi.vreg<64xf32>, !pto.ptr<f32, ub>
    return
  }
}
"""
NEW = (
    OLD.replace("ub> ->", "ub>, index ->")
    .replace("64xf32>, !pto.ptr<f32, ub>", "64xf32>, !pto.ptr<f32, ub>, index")
    .replace("arith.constant", "pto.constant")
)


def typed_offsets(text):
    lines = [line for line in text.splitlines() if "ub>, index" in line]
    return [name for name in ("addptr", "vlds", "vsts") if any(name in line for line in lines)]


@pytest.mark.parametrize("source", [OLD, NEW], ids=["old", "new"])
@pytest.mark.parametrize(("release", "typed"), [("0.60", []), ("next", ["addptr", "vlds", "vsts"])])
def test_a_named_release_gets_its_own_spelling(source, release, typed):
    settings = Settings(ptoas=release)
    lowered = lower(source, settings=settings)
    assert typed_offsets(lowered) == typed
    assert "pto.constant" not in lowered
    assert check_text(lowered, settings=settings).diagnostics == ()


@pytest.mark.parametrize(
    ("source", "typed"), [(OLD, []), (NEW, ["addptr", "vlds", "vsts"])], ids=["old", "new"]
)
def test_without_a_release_the_input_decides(source, typed):
    assert typed_offsets(lower(source, settings=Settings(ptoas="any"))) == typed
