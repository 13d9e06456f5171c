"""Under `any`, what every version refuses is an error, and what only some refuse is a warning."""

import pytest

from ptoas_check import check_text, load_rules
from tests.validator.kernels import Kernel


def unzip(k):
    for half in k.op("vunzip", k.load(64, "f32"), gives=[(64, "ui16")] * 2):
        k.store(half)


def subtract_with_carry(k):
    x = k.load(64, "ui32")
    k.store(k.op("vsubc", x, x, k.mask(64), gives=[(64, "ui32"), (64, "pred")])[0])


def half_to_brain_float(k):
    k.store(k.convert(k.load(128, "f16"), "bf16"))


def gather_bytes(k):
    operands = k.pointer("ui8"), k.load(128, "ui16"), k.mask(128)
    k.store(k.op("vgather", *operands, gives=[(128, "ui16")]))


def short_scatter(k):
    k.op("vscatter", k.load(8, "f32"), k.pointer("f32"), k.load(8, "ui32"), k.mask(8), gives=[])


def integer_multiply_accumulate(k):
    x = k.load(64, "si32")
    k.store(k.op("vmula", x, x, x, k.mask(64, 64)))


def repeat_stride(k):
    k.store(k.load(64, "f32"), k.mask(64), [k.number(2, "i16"), k.number(0, "i16")])


def removed_legacy_op(k):
    k.store(k.op("exp", k.load(64, "f32")))


def merge(k):
    k.store(k.op("vexp", k.load(64, "f32"), pmode="merge"))


def integer_to_half(k):
    k.store(k.convert(k.load(64, "si32"), "f16"))


def thirty_two_lanes(k):
    k.store(k.load(32, "f32"))


@pytest.mark.parametrize(
    ("build", "refused_by"),
    [
        (unzip, {"0.60"}),
        (subtract_with_carry, {"0.60"}),
        (half_to_brain_float, {"0.60"}),
        (gather_bytes, {"0.60"}),
        (short_scatter, {"0.60"}),
        (integer_multiply_accumulate, {"0.60"}),
        (repeat_stride, {"next"}),
        (removed_legacy_op, {"next"}),
        (merge, {"0.60", "next"}),
        (integer_to_half, {"0.60", "next"}),
        (thirty_two_lanes, {"0.60", "next"}),
    ],
)
def test_severity_follows_the_versions(build, refused_by):
    build(k := Kernel())
    for version in ("0.60", "next"):
        severities = {found.severity for found in k.found(version)}
        assert severities == ({"error"} if version in refused_by else set())
    everywhere = len(refused_by) == 2
    assert {(found.severity, found.versions) for found in k.found("any")} == {
        ("error", ()) if everywhere else ("warning", tuple(refused_by))
    }


def test_each_version_says_whether_it_was_run():
    evidence = {name: version.evidence for name, version in load_rules().versions.items()}
    assert evidence == {"0.60": "run", "next": "read"}


@pytest.mark.parametrize(("use", "severity"), [("foo.use %y : ", "error"), ("// ", "warning")])
def test_an_unused_op_that_one_version_drops_is_no_error(use, severity):
    """0.60 fails only while it lowers such a load, and the later verifier refuses it."""
    source, wide = "!pto.ptr<si8, ub>", "!pto.vmi.vreg<128xsi16>"
    report = check_text(
        f"func.func @f(%p: {source}, %i: index) {{\n"
        f'%y = pto.vmi.vload %p[%i] {{dist_mode = "unpack"}} : {source} -> {wide}\n'
        f"{use}{wide}\nreturn\n}}"
    )
    assert {found.severity for found in report.diagnostics} == {severity}
