"""The public functions."""

import pickle

import pytest

import ptoas_check
from ptoas_check import (
    IllegalKernelError,
    Settings,
    SettingsError,
    check_file,
    check_op,
    check_text,
    check_type,
)
from tests.support import HAZARDOUS, ILLEGAL, LEGAL, write

V = "vreg<64xf32>"


def test_every_public_name_exists():
    assert all(callable(getattr(ptoas_check, name)) for name in ptoas_check.__all__)
    assert not hasattr(ptoas_check, "check_nothing")


def test_check_file(tmp_path):
    report = check_file(write(tmp_path / "k.pto", ILLEGAL))
    (found,) = report.errors
    assert not report.ok
    assert (found.span.path, found.line, found.column) == (str(tmp_path / "k.pto"), 5, 5)
    assert (found.value, found.given, found.expected) == ("%x", "vreg<64xsi32>", ("f32", "f16"))


@pytest.mark.parametrize("name", ["missing.pto", ".", "nul\0.pto"])
def test_file_that_cannot_be_read_is_a_diagnostic(tmp_path, name):
    assert [found.code for found in check_file(tmp_path / name).errors] == ["unreadable"]


def test_warnings_leave_a_report_ok():
    report = check_text(HAZARDOUS)
    assert report.ok
    assert [found.line for found in report.warnings] == [4, 6]


def test_wrong_arguments_raise():
    with pytest.raises(ValueError, match="language"):
        check_text(LEGAL, language="c")
    with pytest.raises(SettingsError, match="profile"):
        check_text(LEGAL, settings=Settings(profile="private"))
    with pytest.raises(ValueError, match="not a type"):
        check_type("vreg<64")


@pytest.mark.parametrize(
    ("type", "expected"),
    [
        (V, []),
        ("!pto.vmi.vreg<64 x f32>", []),
        ("vreg<?xf32>", []),
        ("vreg<64x?>", []),
        ("mask<64x?>", []),
        ("ptr<f32, vec>", []),
        ("ptr<?, ?>", []),
        ("vreg<32x?>", ["lane-count"]),
        ("vreg<?xf64>", ["register-element"]),
        ("vreg<32xf64>", ["lane-count", "register-element"]),
        ("mask<64xb64>", ["mask-granularity"]),
    ],
)
def test_check_type(type, expected):
    assert sorted(found.code for found in check_type(type)) == expected


@pytest.mark.parametrize(
    ("op", "operands", "attributes", "results"),
    [
        ("vadd", [V, V], {}, ["vreg<64xf32>"]),
        ("pto.vmi.vadd", {"rhs": V, "lhs": None}, {}, ["vreg<64xf32>"]),
        ("vadd", ["vreg<?xf32>", "vreg<64x?>"], {}, ["vreg<64xf32>"]),
        ("vcmax", [V, "mask<64xpred>"], {"group": 8}, ["vreg<8xf32>"]),
        ("vload", ["ptr<f16, ub>", "index"], {}, ["vreg<?xf16>"]),
        ("vaddc", ["vreg<64xui32>", None, "mask<64xpred>"], {}, ["vreg<64xui32>", "mask<64xpred>"]),
        ("vstore", [V, "ptr<f32, ub>", "index", "mask<64xpred>"], {}, []),
        ("vstore", [V, "ptr<f32, ub>", "index", "index"], {"group": 8}, []),
    ],
)
def test_check_op_infers_results(op, operands, attributes, results):
    inferred = tuple(f"!pto.vmi.{type}" for type in results)
    assert check_op(op, operands, attributes=attributes) == ((), inferred)


@pytest.mark.parametrize(
    ("op", "operands", "code"),
    [
        ("vadd", [V, "vreg<64xf16>"], "element-mismatch"),
        ("vadd", [V], "missing-argument"),
        ("vadd", [V] * 4, "operand-count"),
        ("vadd", {"lhs": V, "rhs": V, "third": V}, "argument-conflict"),
        ("vaad", [V, V], "unknown-op"),
    ],
)
def test_check_op_finds_faults(op, operands, code):
    found = check_op(op, operands)
    assert [each.code for each in found.diagnostics] == [code]
    assert not any(found.results)


def test_exception_shows_the_source_and_crosses_processes():
    error = IllegalKernelError(check_text(ILLEGAL).diagnostics, ILLEGAL)
    assert "5 |     %y = pto.vmi.vexp %x" in str(error)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize("version", ["any", "0.60", "next"])
def test_a_fault_of_lowering_leaves_the_inferred_type(version):
    settings = Settings(ptoas=version)
    outcome = check_op("vbrc", ["i64"], results=["vreg<64x?>"], settings=settings)
    assert [found.code for found in outcome.diagnostics] == ["register-element"]
