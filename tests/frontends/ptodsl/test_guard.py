"""The guard, against the real PTODSL."""

import gc
import threading

import pytest

import ptoas_check
from ptoas_check.frontends.runtime.reporter import KernelWarning
from tests.frontends.kernels import (
    BUILDERS,
    MEASURED,
    brief,
    execute,
    guarded,
    line_of,
    marked,
    needs_ptodsl,
    ptodsl,
    raised_by,
    static,
)
from tests.frontends.programs import PTODSL
from tests.support import CHECKOUT

pytestmark = needs_ptodsl

EXAMPLE = (CHECKOUT / "examples/ptodsl/scale_rows.py").read_text(encoding="utf-8")
LEGAL = {name: text for name, text in PTODSL.items() if not marked(text)}


def content(diagnostics):
    return [
        (d.code, d.span[1:], d.message, d.value, d.given, d.expected, d.help) for d in diagnostics
    ]


@pytest.mark.parametrize("name", PTODSL)
def test_the_guard_says_what_the_static_check_says(name, tmp_path):
    found = guarded(tmp_path, PTODSL[name])
    assert brief(found) == marked(PTODSL[name])
    assert content(found) == content(static(PTODSL[name]).diagnostics)


def test_it_sees_what_only_the_run_settles(tmp_path):
    text = ptodsl("x = vmi.vload(floats, 0, size=eval('96'))  # error: lane-count")
    assert static(text).diagnostics == ()
    assert brief(guarded(tmp_path, text)) == marked(text)


def test_a_source_with_a_layout_cannot_change_its_lanes(tmp_path):
    text = ptodsl(
        """
        type = Type.parse("!pto.vmi.vreg<64xf32, #pto.vmi.layout<contiguous>>")
        laid_out = dialect.vmi_vload([type], floats.value, pto.const(0).value)
        y = vmi.vinterpret_cast(laid_out, pto.ui8)
        """,
        "from ptoas.mlir.dialects import pto as dialect\nfrom ptoas.mlir.ir import Type",
    )
    (found,) = guarded(tmp_path, text)
    assert found.line == line_of(text, "vinterpret_cast")
    assert "layout" in found.code


@pytest.mark.parametrize("name", [*LEGAL, "example"])
def test_the_ir_of_a_legal_kernel_is_unchanged(name, tmp_path):
    def printed():
        names = execute(tmp_path, LEGAL.get(name, EXAMPLE))
        return names["scale_rows" if name == "example" else "kernel"].compile().mlir_text()

    stock = printed()
    with ptoas_check.install(settings=MEASURED):
        assert printed() == stock


def test_each_op_gets_its_python_location(tmp_path):
    text = PTODSL["implicit saturate"]
    with ptoas_check.install(settings=MEASURED):
        module = execute(tmp_path, text)["kernel"].mlir_module()
    place = f'{tmp_path / "kernel.py"}":{line_of(text, "vcvt")}:'
    assert place in module.operation.get_asm(enable_debug_info=True)


def test_in_warn_mode_the_verifier_names_the_line(tmp_path):
    text = PTODSL["element"]
    ptoas_check.install("warn", settings=MEASURED)
    place = rf'kernel\.py"?:{line_of(text, "vexp")}:'
    with pytest.warns(KernelWarning, match="element-type"), pytest.raises(Exception, match=place):
        execute(tmp_path, text)


@pytest.mark.parametrize("name", ["carried value", "element", "between ops"])
def test_no_mlir_object_outlives_a_trace(name, tmp_path):
    from ptoas.mlir.ir import Context

    def contexts():
        gc.collect()
        return Context._get_live_count()

    ptoas_check.install(settings=MEASURED)
    before = contexts()
    kept = raised_by(lambda: execute(tmp_path, PTODSL[name]))
    assert (contexts(), brief(kept)) == (before, marked(PTODSL[name]))


def test_it_works_after_an_error_and_in_other_threads(tmp_path):
    ptoas_check.install(settings=MEASURED)
    build, verdicts = execute(tmp_path, BUILDERS["ptodsl"])["build"], []

    def work():
        verdicts.extend(len(raised_by(lambda n=n: build(n))) for n in (96, 64, 96))

    work()
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert verdicts == [1, 0, 1] * 2


def test_uninstalling_restores_ptodsl():
    from ptodsl import pto

    before = pto.vmi.vload, pto.tile.gather
    with ptoas_check.install():
        assert pto.vmi.vload != before[0]
    assert (pto.vmi.vload, pto.tile.gather) == before


def test_merging_kernels_leaves_them_as_they_were(tmp_path):
    first = execute(tmp_path / "a", PTODSL["implicit saturate"])["kernel"]
    second = execute(tmp_path / "b", EXAMPLE)["scale_rows"].compile(WIDTH=128)
    before = first.mlir_text(), second.mlir_text()
    text = ptoas_check.merge(first, second)
    assert (first.mlir_text(), second.mlir_text()) == before
    module = first.mlir_module()
    assert type(module).parse(text, module.context).operation.verify()
    assert text.count("func.func") == 2
    assert [found.code for found in raised_by(lambda: ptoas_check.merge(first, first))] == [
        "merge-conflict"
    ]
