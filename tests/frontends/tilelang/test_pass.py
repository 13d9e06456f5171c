"""`VerifyVMI` by itself, on TIR that the real TileLang built without the guard."""

import subprocess
import sys

import pytest

from ptoas_check import IllegalKernelError, Settings, load_rules
from ptoas_check.frontends import tilelang as frontend
from ptoas_check.frontends.runtime.reporter import KernelWarning
from tests.frontends.kernels import MEASURED, brief, line_of, marked, raised_by, static, tilelang
from tests.frontends.lowering import built, module_of, tl
from tests.frontends.programs import TILELANG

# TileLang refuses these as it builds them.
WITHOUT_TIR = {"global memory", "another scope", "variable of another type"}


def verified(folder, text, settings=MEASURED):
    return raised_by(lambda: frontend.VerifyVMI(settings)(module_of(built(folder, text))))


@pytest.mark.parametrize("name", sorted(TILELANG.keys() - WITHOUT_TIR))
@pytest.mark.slow
def test_the_pass_says_what_the_static_check_says(name, tmp_path):
    text = TILELANG[name]
    found = verified(tmp_path, text)
    assert brief(found) == marked(text)
    assert [(each.span.path, each.given) for each in found] == [
        (str(tmp_path / "kernel.py"), each.given) for each in static(text).diagnostics
    ]


def test_it_is_a_tvm_pass_that_changes_nothing(tmp_path):
    module = module_of(built(tmp_path, TILELANG["carried variable"]))
    verify = frontend.VerifyVMI()
    assert isinstance(verify, tl.tvm.ir.transform.Pass)
    assert verify(module).same_as(module)
    assert tl.tvm.transform.Sequential([verify])(module).script() == module.script()


def test_in_a_sequence_the_text_of_the_error_survives(tmp_path):
    sequence = tl.tvm.transform.Sequential([frontend.VerifyVMI()])
    with pytest.raises(Exception, match=r"error\[lane-count\]"):
        sequence(module_of(built(tmp_path, TILELANG["size"])))


def test_it_reports_every_fault_by_its_variable(tmp_path):
    text = tilelang("""
        short = T.vmi.vload(floats[0], size=32)
        counts = T.vmi.vload(ints[0], size=64)
        T.vmi.vstore(T.vmi.vexp(counts), ints[0])
    """)
    assert [(found.value, found.given) for found in verified(tmp_path, text)] == [
        ("short", "float32x32"),
        ("counts", "int32x64"),
    ]


def test_it_can_be_used_again_after_an_error(tmp_path):
    verify = frontend.VerifyVMI()
    with pytest.raises(IllegalKernelError):
        verify(module_of(built(tmp_path / "a", TILELANG["size"])))
    legal = module_of(built(tmp_path / "b", TILELANG["one lane"]))
    assert verify(legal).same_as(legal)


def test_it_takes_settings(tmp_path):
    assert verified(tmp_path, TILELANG["size"], Settings(ignore=("lane-count",))) == ()


def test_the_rules_know_every_vmi_op_of_tir():
    names = {n.removeprefix("tl.vmi.") for n in tl.tvm.ir.Op.list_op_names() if "tl.vmi." in n}
    surface = load_rules().surfaces["tilelang"]
    assert len(names) > 50
    assert names - {*surface.functions, *surface.differences} == set()


def test_it_names_the_loops_whose_ops_it_cannot_see(tmp_path):
    text = tilelang("for i in T.Parallel(64):\n    floats[i] *= 2", block="T.SimdVF(lanes=64)")
    with pytest.warns(KernelWarning, match=f":{line_of(text, 'T.Parallel')}: .* is not checked"):
        assert verified(tmp_path, text) == ()


@pytest.mark.slow
def test_it_can_be_imported_under_the_hook_before_tilelang():
    script = "import ptoas_check.auto; from ptoas_check.frontends.tilelang import VerifyVMI"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, "ptoas-check" in done.stderr) == (0, False), done.stderr
