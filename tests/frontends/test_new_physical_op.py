"""A physical op that a file adds by `extends` alone is refused alike in every layer."""

import json

import pytest

import ptoas_check
from ptoas_check import Settings
from tests.frontends.kernels import needs_tilelang, ptodsl, raised_by, static, tilelang
from tests.support import write

OVERLAY = {
    "format": 3,
    "extends": "builtin",
    "ops": {
        "pto.vcbrt": {
            "summary": "the cube root",
            "use": ["physical_unary"],
            "require": {"element-type": "T in ieee"},
        }
    },
    "surfaces": {
        "ptodsl": {"functions": {"pto.vcbrt": {"takes": "source, mask"}}},
        "tilelang": {"functions": {"simd.vcbrt": {"like": "simd.vabs"}}},
    },
}
IR = """\
func.func @k(%p: !pto.ptr<{0}, ub>, %i: index, %m: !pto.mask<b32>) {{
  %x = pto.vlds %p[%i] : !pto.ptr<{0}, ub> -> !pto.vreg<64x{0}>
  %y = pto.vcbrt %x, %m : !pto.vreg<64x{0}>, !pto.mask<b32> -> !pto.vreg<64x{0}>
  return
}}
"""
either = pytest.mark.parametrize(
    ("buffer", "element", "codes"), [("floats", "f32", []), ("ints", "si32", ["element-type"])]
)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("rules") / "rules.json", json.dumps(OVERLAY))
    return Settings(rules=str(path))


def in_tilelang(buffer):
    return tilelang(f"T.simd.vsts({buffer}[0], T.simd.vcbrt(T.simd.vld({buffer}[0])))")


@pytest.mark.slow
@either
def test_in_ir_and_in_source(buffer, element, codes, settings):
    call = f'y = pto.vcbrt(pto.vlds({buffer}, 0), pto.pset_b32("PAT_ALL"))'
    for report in (
        ptoas_check.check_text(IR.format(element), settings=settings),
        static(ptodsl(call), settings),
        static(in_tilelang(buffer), settings),
    ):
        assert [found.code for found in report.diagnostics] == codes
        assert report.unchecked == ()


@pytest.mark.slow
@needs_tilelang
@either
def test_in_the_tilelang_pass(buffer, element, codes, settings, tmp_path, monkeypatch):
    from ptoas_check.frontends.tilelang import VerifyVMI
    from tests.frontends.lowering import built, module_of, tl

    def vcbrt(src):
        mask = tl.ascend.language.simd.pset(32)
        return tl.tvm.tirx.call_intrin(src.dtype, op, src, mask, "MODE_ZEROING")

    effect = tl.tvm.ir.Op.get("tl.simd.vabs").get_attr("TCallEffectKind")
    tl.tvm.ir.register_op_attr("tl.simd.vcbrt", "TCallEffectKind", effect, level=10 + len(codes))
    op = tl.tvm.ir.Op.get("tl.simd.vcbrt")
    monkeypatch.setattr("tilelang.ascend.language.simd.vcbrt", vcbrt, raising=False)
    module = module_of(built(tmp_path, in_tilelang(buffer)))
    assert [found.code for found in raised_by(lambda: VerifyVMI(settings)(module))] == codes
