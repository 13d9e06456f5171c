"""The plugin and the guard, in the real TileLang's own compilations."""

import warnings

import pytest

import ptoas_check
from ptoas_check import IllegalKernelError
from ptoas_check.frontends.runtime import call_sites
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Collector, GuardError, KernelWarning
from ptoas_check.frontends.tilelang import plugin
from ptoas_check.frontends.tilelang.lowered import Lowered
from ptoas_check.frontends.tilelang.verify import KernelCheck
from tests.frontends.kernels import (
    MEASURED,
    brief,
    execute,
    guarded,
    line_of,
    marked,
    raised_by,
    static,
    tilelang,
)
from tests.frontends.lowering import built, lowered, tl
from tests.frontends.programs import TILELANG
from tests.support import CHECKOUT, changed_rules

LEGAL = [name for name, text in TILELANG.items() if not marked(text)]
# Only the pass can find this fault, since each op is legal.
LATE = TILELANG["between ops"]
LATE_BODY = """
            few = T.vmi.vload(data[0], size=8)
            mask = T.vmi.create_mask(8, size=8)
            total = T.vmi.vcadd(few, mask, reassoc=True)  # error: layout-conflict
            T.vmi.vstore(total, data[0])
"""
EAGER = f"""\
import tilelang
import tilelang.ascend.language as T
@tilelang.jit(target="pto")
def kernel(X):
    n = T.const("n")
    X: T.Tensor[[n], "float32"]
    with T.Kernel(1):
        data = T.alloc_shared((n,), "float32")
        with T.SimdVF():{LATE_BODY}
kernel.compile(n=64)
"""
LAZY = f"""\
import tilelang
import tilelang.ascend.language as T
@tilelang.jit(target="pto")
def make(n):
  @T.prim_func
  def kernel():
    with T.Kernel(1):
        data = T.alloc_shared((n,), "float32")
        with T.SimdVF():{LATE_BODY}
  return kernel
make(64)
"""


@pytest.fixture(autouse=True)
def private_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(tl.env, "TILELANG_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture(params=[True, False], ids=["cache", "no cache"])
def either_cache(request, monkeypatch):
    monkeypatch.setattr(type(tl.env), "is_cache_enabled", lambda _: request.param)


def compiled(folder, text):
    with ptoas_check.install(settings=MEASURED):
        return raised_by(lambda: lowered(built(folder, text)))


def parallel(statement, dtype):
    return tilelang(
        f"for i in T.Parallel(256):\n    {statement}",
        buffers=f'a = T.alloc_shared((256,), "{dtype}")\nb = T.alloc_shared((256,), "{dtype}")',
        block="T.SimdVF(lanes=64)",
    )


@pytest.mark.parametrize("name", TILELANG)
@pytest.mark.slow
def test_lower_says_what_the_static_check_says(name, tmp_path):
    def content(diagnostics):
        return [(d.code, d.line, d.message, d.value, d.given, d.expected) for d in diagnostics]

    found = compiled(tmp_path, TILELANG[name])
    assert brief(found) == marked(TILELANG[name])
    assert content(found) == content(static(TILELANG[name]).diagnostics)


@pytest.mark.parametrize("name", [*LEGAL, "parallel"])
@pytest.mark.slow
def test_the_generated_source_is_unchanged(name, tmp_path):
    text = TILELANG.get(name) or parallel("b[i] = T.exp(a[i]) * 2", "float32")
    stock = lowered(built(tmp_path, text))
    with ptoas_check.install(settings=MEASURED):
        assert lowered(built(tmp_path, text)) == stock
    assert "pto.vmi." in stock


def test_compile_is_checked(tmp_path, either_cache):
    text = LATE + "tilelang.compile(kernel, target='pto')"
    assert brief(guarded(tmp_path, text)) == marked(text)


@pytest.mark.parametrize("text", [LAZY, EAGER], ids=["lazy", "eager"])
def test_jit_is_checked(text, tmp_path, either_cache):
    assert brief(guarded(tmp_path, text)) == marked(text) == brief(static(text).diagnostics)


@pytest.fixture
def hit(monkeypatch):
    from tilelang.backend.module import BackendContext
    from tilelang.cache.kernel_cache import KernelCache

    # No toolchain is at hand to fill the cache, so every look-up on disk is made to hit.
    hit = object()
    monkeypatch.setattr(type(tl.env), "is_cache_enabled", lambda _: True)
    monkeypatch.setattr(BackendContext, "toolchain_stamp", lambda *_: {})
    monkeypatch.setattr(KernelCache, "_load_kernel_from_disk", lambda *_: hit)
    return hit


def test_a_cache_hit_is_checked(tmp_path, hit):
    illegal = built(tmp_path / "a", TILELANG["size"])
    legal = built(tmp_path / "b", TILELANG["one lane"])
    assert tl.compile(illegal, target="pto") is hit
    ptoas_check.install(settings=MEASURED)
    assert tl.compile(legal, target="pto") is hit
    with pytest.raises(IllegalKernelError, match="lane-count"):
        tl.compile(illegal, target="pto")


@pytest.mark.slow
@pytest.mark.parametrize("code", ["lane-count", "pipe-race"])
def test_each_cache_gives_the_diagnostics_of_the_first_run(code, tmp_path, hit, monkeypatch):
    from tests.frontends.tilelang.test_pipes import MUTANTS

    def verdict(action):
        collector = Collector(MEASURED._replace(rules=rules))
        collector.mode = "warn"
        with Patches() as patches:
            plugin.install_hooks(patches, collector)
            action()
        return set(brief(collector.faults)), set(collector.report().unchecked)

    def load():
        loads.append(Lowered(function, "pto", configs).load())

    monkeypatch.setattr(type(tl.env), "is_cache_globally_disabled", lambda _: False)
    rules = changed_rules(tmp_path, lambda document: document["sets"]["lanes"].remove(64))
    function = built(tmp_path, MUTANTS.get(code) or parallel("b[i] = T.exp(a[i])", "float32"))
    configs, loads = {"tl.enable_auto_schedule": code not in MUTANTS}, []
    first = verdict(load)
    assert {found[1] for found in first[0]} == {code}
    assert verdict(load) == first
    assert loads == [False, True]
    assert verdict(lambda: tl.compile(function, target="pto", pass_configs=configs)) == first


@pytest.mark.slow
def test_flags_written_by_hand_are_judged_and_not_counted(tmp_path):
    from tests.frontends.tilelang.test_pipes import DOUBLE_BUFFERED

    collector, configs = Collector(MEASURED), {"tl.enable_auto_schedule": False}
    with Patches() as patches:
        plugin.install_hooks(patches, collector)
        Lowered(built(tmp_path, DOUBLE_BUFFERED), "ascend", configs).load()
    assert (collector.report().diagnostics, collector.report().unchecked) == ((), ())


def test_an_order_that_the_last_look_cannot_follow_is_counted(tmp_path):
    external = 'T.call_extern("int32", "elsewhere")'
    text = tilelang("T.simd.vsts(floats[0], T.simd.vld(floats[64]))", buffers=external)
    collector = Collector(MEASURED)
    with Patches() as patches:
        plugin.install_hooks(patches, collector)
        Lowered(built(tmp_path, text), "ascend").load()
    assert any("order is not checked" in gap.reason for gap in collector.report().unchecked)


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ('alloc_var("int64", size=64)', "register-element"),
        ('alloc_var("float32", size=48)', "lane-count"),
        ('alloc_local((2,), T.vmi.vreg(64, "float64"))', "register-element"),
    ],
)
def test_an_unused_register_is_a_warning_in_every_layer(call, code, tmp_path):
    text = tilelang(f"""
        spare = T.vmi.{call}  # warning: {code}
        T.vmi.vstore(T.vmi.vload(floats[0], size=64), floats[64])
    """)
    assert brief(static(text).diagnostics) == marked(text)
    with pytest.warns(KernelWarning, match="nothing uses this register"):
        assert compiled(tmp_path / "guarded", text) == ()
    function = built(tmp_path, text)
    assert brief(KernelCheck(function, MEASURED).written().diagnostics) == marked(text)
    source = lowered(function)
    assert "spare" not in source


def test_the_guard_shows_the_declaration_of_a_register_that_is_used(tmp_path):
    text = tilelang("""
        rows = T.vmi.alloc_local((2,), T.vmi.vreg(64, "float64"))  # error: register-element
        rows[0] = T.vmi.vbrc(T.float64(0), size=64)  # error: register-element
    """)
    assert brief(guarded(tmp_path, text)) == marked(text) == brief(static(text).diagnostics)


def test_another_target_is_left_alone(tmp_path):
    def outcome():
        try:
            with tl.tvm.target.Target("c"):
                return tl.lower(function, target="c").kernel_source
        except Exception as error:
            return type(error)

    function = built(tmp_path, TILELANG["size"])
    stock = outcome()
    ptoas_check.install(settings=MEASURED)
    assert outcome() == stock != IllegalKernelError


def test_a_kernel_that_was_built_before_the_plugin_is_checked(tmp_path):
    function = built(tmp_path, TILELANG["size"])
    with ptoas_check.install(settings=MEASURED):
        assert brief(raised_by(lambda: lowered(function))) == marked(TILELANG["size"])
    assert "size=32" in lowered(function)


def test_the_call_of_a_macro_is_shown(tmp_path):
    text = TILELANG["macro"]
    (found,) = compiled(tmp_path, text)
    assert line_of(text, "vstore(root") in [s.line for s, said in found.related if "called" in said]


def test_warn_mode_warns_once_and_compiles(tmp_path):
    ptoas_check.install("warn", settings=MEASURED)
    with pytest.warns(KernelWarning) as said:
        source = lowered(built(tmp_path, TILELANG["pair"]))
    assert ["element-type" in str(w.message) for w in said if w.category is KernelWarning] == [True]
    assert "vnot" in source


def test_a_short_load_of_fp4_is_only_a_warning(tmp_path):
    with pytest.warns(KernelWarning, match="2 numbers share a lane"):
        assert compiled(tmp_path, TILELANG["FP4 in"].replace("size=128", "size=64")) == ()


@pytest.mark.parametrize(
    ("statement", "dtype"),
    [
        ("b[i] = a[i] * a[i]  # error: element-type", "int8"),
        ("b[i] = T.exp(a[i])  # error: element-type", "bfloat16"),
        ("b[i] = a[i] + a[i]  # error: register-element", "float64"),
    ],
)
def test_a_parallel_loop_is_refused_at_its_statement(statement, dtype, tmp_path):
    text = parallel(statement, dtype)
    assert brief(compiled(tmp_path, text)) == marked(text)


@pytest.mark.slow
def test_the_ops_that_tilelang_generates_are_checked(tmp_path):
    def without_64(document):
        document["sets"]["lanes"].remove(64)

    text = parallel("b[i] = T.exp(a[i])  # error: lane-count", "float32")
    settings = MEASURED._replace(rules=changed_rules(tmp_path, without_64))
    with ptoas_check.install(settings=settings):
        assert set(brief(raised_by(lambda: lowered(built(tmp_path, text))))) == set(marked(text))


def test_a_loop_that_cannot_be_vectorised_gets_its_line(tmp_path):
    text = parallel("b[i] = T.sin(a[i])", "float32")
    (found,) = compiled(tmp_path, text)
    assert (found.code, found.line) == ("frontend-refusal", line_of(text, "T.Parallel"))


def test_an_untested_version_is_named_once_and_still_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(tl, "__version__", "0.9.0+local")
    with pytest.warns(KernelWarning) as said:
        ptoas_check.install(settings=MEASURED)
        assert lowered(built(tmp_path / "a", TILELANG["one lane"]))
        assert brief(raised_by(lambda: lowered(built(tmp_path / "b", LATE)))) == marked(LATE)
    assert [str(each.message) for each in said if each.category is KernelWarning] == [
        "ptoas-check: TileLang 0.9.0 is untested (tested: 0.1.16)"
    ]


@pytest.mark.parametrize(
    "part",
    [
        "tilelang.ascend.language.vmi._wrap_pair",
        "tilelang.cache.kernel_cache.KernelCache.lookup",
    ],
)
def test_a_missing_part_of_tilelang_breaks_no_compile(part, tmp_path, monkeypatch):
    monkeypatch.delattr(part)
    with pytest.warns(KernelWarning, match="some checks are left out"):
        assert compiled(tmp_path / "a", TILELANG["one lane"]) == ()
        assert brief(compiled(tmp_path / "b", TILELANG["size"])) == marked(TILELANG["size"])


def test_a_tilelang_that_cannot_run_the_pass_is_an_error(monkeypatch):
    monkeypatch.delattr("tilelang.instrumentation.register_pass_instrumentation_tool")
    with pytest.raises(GuardError, match="no kernel is checked"):
        ptoas_check.install(settings=MEASURED)


def test_an_argument_that_the_rules_lack_is_no_error(tmp_path, monkeypatch):
    from tilelang.ascend.language import vmi

    real = vmi.vexp

    def vexp(source, *, fast):
        return real(source)

    vexp.__module__ = vmi.__name__
    monkeypatch.setattr(vmi, "vexp", vexp)
    text = tilelang("T.vmi.vstore(T.vmi.vexp(T.vmi.vload(floats[0], size=64), fast=1), floats[0])")
    with warnings.catch_warnings():
        warnings.simplefilter("error", KernelWarning)
        assert compiled(tmp_path, text) == ()


def test_the_example_lowers_under_the_plugin(tmp_path, capsys):
    with ptoas_check.install(settings=MEASURED), warnings.catch_warnings():
        warnings.simplefilter("error", KernelWarning)
        execute(tmp_path, (CHECKOUT / "examples/tilelang/softmax.py").read_text(encoding="utf-8"))
    assert "pto.vmi.vexp" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["size", "macro", "op round a macro", "pair", "array"])
def test_a_python_without_columns_gives_the_same_lines_and_names(name, tmp_path, monkeypatch):
    monkeypatch.setattr(call_sites, "_positions", lambda code: {})
    found, expected = compiled(tmp_path, TILELANG[name]), static(TILELANG[name]).diagnostics
    assert [(d.span[1:], d.value) for d in found] == [(d.span[1:], d.value) for d in expected]
