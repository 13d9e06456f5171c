"""The guard: against the real PTODSL where it is installed, and otherwise against a stand-in."""

import gc
import json
import os
import sys
import threading
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import ptoas_check
from ptoas_check.frontends.ptodsl.compiled import translate
from ptoas_check.frontends.runtime.reporter import KernelWarning
from tests.frontends.kernels import (
    BUILDERS,
    JIT,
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
from tests.frontends.ptodsl.physical import PHYSICAL
from tests.support import CHECKOUT, spawn, write

ANY = ptoas_check.Settings(ptoas="any")
EXAMPLE = (CHECKOUT / "examples/ptodsl/scale_rows.py").read_text(encoding="utf-8")
STAND_IN = None if find_spec("ptodsl") else Path(__file__).with_name("stand_in")

#: Faults that show only in the kernel as a whole.
WHOLE = {
    "through a loop": ptodsl("""
        first = vmi.vload(floats, 0, size=8)
        loop = pto.for_(0, 4, step=1).carry(few=first)  # error: layout-conflict
        with loop:
            loop.update(few=vmi.vadd(loop.few, loop.few))
        few, eight = loop.final("few"), vmi.create_mask(8, size=8)
        total = vmi.vcadd(few, eight, reassoc=True)
        vmi.vstore(total, floats, 0)
    """),
    "through a rewritten loop in a branch": ptodsl(
        """
        few, eight = vmi.vload(floats, 0, size=8), vmi.create_mask(8, size=8)
        if count > 0:
            for row in range(2):
                vmi.vstore(vmi.vload(floats, row * 64, size=64), floats, 1024)
            for step in range(4):  # error: layout-conflict
                few = vmi.vadd(few, few)
            vmi.vstore(vmi.vcadd(few, eight, reassoc=True), floats, 0)
        """,
        parameters="count: pto.i32",
    ),
    "legal, with DMA and a branch": ptodsl(
        """
        pto.mte_gm_ub(source, floats, 0, 1024, nburst=(1, 0, 0))
        pto.set_flag("MTE2", "V", event_id=0)
        pto.wait_flag("MTE2", "V", event_id=0)
        with pto.for_(0, 4, step=1) as row:
            with pto.if_(count > 0) as branch:
                with branch.then_:
                    x = vmi.vload(floats, row * 64, size=64)
                    vmi.vstore(vmi.vcvt(x, pto.f16), halves, row * 64)
        """,
        parameters='source: pto.ptr(pto.f32, "gm"), count: pto.i32',
    ),
}
PROGRAMS = PTODSL | WHOLE | {f"physical {name}": text for name, text in PHYSICAL.items()}
#: Those that use no more of the language than the stand-in has.
PORTABLE = {
    *("size", "declared register", "64-bit register", "64-bit scalar", "element", "mask"),
    *("global memory", "pointer arithmetic", "scalar without a mask", "implicit saturate"),
    *("reassoc", "wrong keyword", "unrolled loop", "between ops", "tile gather"),
    *("physical event", "physical copy the wrong way"),
    *("through a loop", "legal, with DMA and a branch", "explicit branches of two types"),
}


def cases(names):
    return [pytest.param(name, marks=() if name in PORTABLE else needs_ptodsl) for name in names]


@pytest.fixture(scope="module", autouse=True)
def _ptodsl_or_its_stand_in():
    if not STAND_IN:
        yield
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(STAND_IN)
        patch.setenv("PYTHONPATH", str(STAND_IN), prepend=os.pathsep)
        yield
    users = [f"ptoas_check.frontends.ptodsl.{name}" for name in ("guard", "trace", "values")]
    for name in list(sys.modules):
        if name.partition(".")[0] in ("ptodsl", "ptoas") or name in users:
            del sys.modules[name]


def content(diagnostics):
    return [
        (d.code, d.span[1:4], d.message, d.value, d.given, d.expected, d.help) for d in diagnostics
    ]


@pytest.mark.parametrize("name", cases(PROGRAMS))
def test_the_guard_says_what_the_static_check_says(name, tmp_path):
    found = guarded(tmp_path, PROGRAMS[name])
    assert brief(found) == marked(PROGRAMS[name])
    assert content(found) == content(static(PROGRAMS[name]).diagnostics)


def test_it_sees_what_only_the_run_settles(tmp_path):
    text = ptodsl("x = vmi.vload(floats, 0, size=eval('96'))  # error: lane-count")
    assert static(text).diagnostics == ()
    assert brief(guarded(tmp_path, text)) == marked(text)


@needs_ptodsl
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


@pytest.mark.parametrize(
    "name", cases([*(n for n in PROGRAMS if not marked(PROGRAMS[n])), "example"])
)
def test_the_ir_of_a_legal_kernel_is_unchanged(name, tmp_path):
    def printed():
        names = execute(tmp_path, PROGRAMS.get(name, EXAMPLE))
        return names["scale_rows" if name == "example" else "kernel"].compile().mlir_text()

    stock = printed()
    with ptoas_check.install(settings=MEASURED):
        assert printed() == stock


@pytest.mark.parametrize("function", ["vcvt", "mte_gm_ub"])
def test_each_op_gets_its_python_location(tmp_path, function):
    text = WHOLE["legal, with DMA and a branch"]
    with ptoas_check.install(settings=MEASURED):
        module = execute(tmp_path, text)["kernel"].mlir_module()
    place = f'{tmp_path / "kernel.py"}":{line_of(text, function)}:'
    assert place in module.operation.get_asm(enable_debug_info=True)


@needs_ptodsl
def test_in_warn_mode_the_verifier_names_the_line(tmp_path):
    text = PTODSL["element"]
    ptoas_check.install("warn", settings=MEASURED)
    place = rf'kernel\.py"?:{line_of(text, "vexp")}:'
    with pytest.warns(KernelWarning, match="element-type"), pytest.raises(Exception, match=place):
        execute(tmp_path, text)


@pytest.mark.parametrize("name", ["legal, with DMA and a branch", "element", "through a loop"])
def test_no_mlir_object_outlives_a_trace(name, tmp_path):
    from ptoas.mlir.ir import Context

    def contexts():
        gc.collect()
        return Context._get_live_count()

    ptoas_check.install(settings=MEASURED)
    before = contexts()
    kept = raised_by(lambda: execute(tmp_path, PROGRAMS[name]))
    assert (contexts(), brief(kept)) == (before, marked(PROGRAMS[name]))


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


@needs_ptodsl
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


def traced(folder, *texts):
    paths = [write(folder / f"k{number}.py", text) for number, text in enumerate(texts)]
    done = spawn("--trace", "--ptoas", "0.60", "--format", "json", *paths)
    return done.status, json.loads(done.out)["files"]


@pytest.mark.slow
def test_trace_reports_faults_and_counts_simt_ops(tmp_path):
    threads = ptodsl("pto.get_clock32()")
    status, files = traced(
        tmp_path, WHOLE["through a loop"], WHOLE["legal, with DMA and a branch"], threads
    )
    assert [[each["code"] for each in file["diagnostics"]] for file in files] == [
        ["layout-conflict"],
        [],
        [],
    ]
    assert (status, [file["unchecked"] for file in files]) == (1, [0, 0, 1])


def test_a_function_that_was_bound_before_the_guard_is_checked_with_the_whole(tmp_path):
    from ptodsl import pto

    text = ptodsl("x = vmi.vload(ints, 0, size=64)\nvmi.vstore(pto.early(x), ints, 0)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pto, "early", pto.vmi.vexp, raising=False)
        assert brief(guarded(tmp_path, text)) == [("error", "element-type", line_of(text, "early"))]


def test_a_kernel_with_no_guarded_call_is_checked_where_it_is_compiled(tmp_path):
    text = f"""\
from ptodsl import pto
{JIT}
def kernel():
    pointer, load, exp, store = pto.early
    ints = pointer(pto.i64(0), pto.ptr(pto.si32, "ub"))
    store(exp(load(ints, 0, size=64)), ints, 0)
kernel.compile()  # error: element-type
"""
    pto = import_module("ptodsl.pto")
    early = pto.castptr, pto.vmi.vload, pto.vmi.vexp, pto.vmi.vstore
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pto, "early", early, raising=False)
        assert brief(guarded(tmp_path, text)) == marked(text)


def test_a_carried_value_keeps_its_type(tmp_path):
    text = ptodsl("""
        loop = pto.for_(0, 4, step=1).carry(total=vmi.vbrc(pto.f32(0), size=64))
        with loop:
            loop.update(total=vmi.vload(floats, 0, size=128))  # error: type-mismatch
        vmi.vstore(loop.final("total"), floats, 0)
    """)
    assert brief(guarded(tmp_path, text)) == marked(text)


@pytest.mark.slow
@pytest.mark.parametrize("function", ["trace.read_module", "trace.current_call"])
def test_a_bug_of_ours_is_called_ours_and_the_kernel_still_compiles(tmp_path, function):
    text = PTODSL["implicit saturate"]
    sabotage = f"from ptoas_check.frontends.ptodsl import trace\n{function} = None\n"
    status, (file,) = traced(tmp_path, "from ptodsl import pto\n" + sabotage + text)
    assert (status, {each["code"] for each in file["diagnostics"]}) == (2, {"internal-error"})
    with pytest.MonkeyPatch.context() as patch, pytest.warns(KernelWarning, match="internal error"):
        import_module("ptodsl.pto")
        patch.setattr(f"ptoas_check.frontends.ptodsl.{function}", None)
        assert guarded(tmp_path, text) == ()


def test_a_bug_of_ours_is_not_hidden_from_run(tmp_path, monkeypatch):
    kernel = execute(tmp_path, ptodsl("", after=""))["kernel"]
    monkeypatch.setattr("ptoas_check.frontends.ptodsl.trace.read_module", None)
    with pytest.raises(TypeError):
        translate(kernel, MEASURED)


@pytest.mark.slow
def test_memory_faults_have_the_authors_lines_and_names(tmp_path):
    text = ptodsl(
        """
        pto.mte_gm_ub(source, pto.addptr(floats, 1 << 20), 0, 1024, nburst=(1, 0, 0))
        with pto.for_(0, 4, step=1) as row:
            x = vmi.vload(floats, row * 100, size=64)
            vmi.vstore(vmi.vcvt(x, pto.f16), halves, row * 64)
        """,
        parameters='source: pto.ptr(pto.f32, "gm")',
    )
    transfer, load = traced(tmp_path, text)[1][0]["diagnostics"]
    assert (transfer["code"], transfer["line"]) == ("out-of-bounds", line_of(text, "mte_gm_ub"))
    assert (load["code"], load["line"]) == ("unaligned-offset", line_of(text, "vload"))
    assert "when `row` is 1" in load["detail"]


def test_translating_a_kernel_gives_its_ir_at_the_authors_lines(tmp_path):
    def kernel(text):
        return execute(tmp_path, text.replace("kernel.compile()", ""))["kernel"]

    text = ptodsl("for_all = vmi.vload(floats, 3, size=64)\nvmi.vstore(for_all, floats, 0)")
    program, report = translate(built := kernel(text), ANY)
    (load,) = (op for op in program.walk() if op.name == "pto.vmi.vload")
    assert (load.results[0].name, load.span.line) == ("for_all", line_of(text, "vload"))
    assert brief(report.diagnostics) == [("warning", "unaligned-offset", load.span.line)]
    (again,) = translate(built, ANY)[1].diagnostics  # by now PTODSL has cached the module
    assert (again.code, again.span) == ("unaligned-offset", load.span)
    illegal = kernel(PTODSL["element"])
    assert brief(raised_by(lambda: translate(illegal, MEASURED))) == marked(PTODSL["element"])


def test_a_kernel_that_was_compiled_without_the_guard_has_the_authors_lines(tmp_path):
    text = ptodsl("vmi.vstore(vmi.vload(floats, 0, size=96), floats, 0)  # error: lane-count")
    _, report = translate(execute(tmp_path, text)["kernel"], MEASURED)
    assert brief(report.diagnostics) == marked(text)


@pytest.mark.parametrize("change", ["[96]", "[]"])
def test_a_cached_kernel_is_judged_as_it_was_compiled(tmp_path, change):
    text = ptodsl(
        "vmi.vstore(vmi.vload(floats, 0, size=LANES[0]), floats, 0)",
        before="LANES = [64]",
        after=f"kernel.compile()\nLANES[:] = {change}",
    )
    program, report = translate(execute(tmp_path, text)["kernel"], MEASURED)
    (load,) = (op for op in program.walk() if op.name == "pto.vmi.vload")
    assert (load.results[0].type.lanes, report.diagnostics) == (64, ())
