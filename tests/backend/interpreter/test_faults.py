"""What the backend refuses, and the faults of a running kernel."""

import numpy as np
import pytest

from ptoas_check import IllegalKernelError, Settings, check_text, lower, run
from tests.backend.harness import apply, fault, kernel

POINTER, VECTOR, MASK = "ptr<f32, ub>", "vreg<64xf32>", "mask<64xpred>"
LOAD = f"%x = vmi.vload %p[%c0] : {POINTER} -> {VECTOR}"
PINNED = Settings(ptoas="0.60", stage="verifier")
BUFFER = np.zeros(128, np.float32)


def of_buffer(*body):
    return kernel(f"%p: {POINTER}", *body)


def run_on_buffer(text, **options):
    return run(text, BUFFER, **options)


BOTH = pytest.mark.parametrize("action", [lower, run_on_buffer])


@BOTH
def test_it_gives_the_diagnostics_of_check(action):
    text = of_buffer(LOAD.replace("64x", "32x"), "%y = vmi.vexpp %x : vreg<32xf32> -> vreg<32xf32>")
    with pytest.raises(IllegalKernelError) as raised:
        action(text)
    assert raised.value.diagnostics == check_text(text).diagnostics
    assert [found.code for found in raised.value.diagnostics] == ["lane-count", "unknown-op"]


@BOTH
def test_it_takes_the_same_settings(action, monkeypatch):
    text = of_buffer(LOAD.replace("64x", "32x"))
    assert fault(action, text).code == "lane-count"
    assert len(action(text, settings=Settings(profile="internal")))
    monkeypatch.setenv("PTOAS_CHECK_PROFILE", "internal")
    assert len(action(text))


@BOTH
@pytest.mark.parametrize(
    ("settings", "code"),
    [
        (Settings(), "merge-mode"),
        (Settings(ignore=("merge-mode", "not-implemented")), "not-implemented"),
    ],
)
def test_merging_is_refused_even_when_the_rule_is_off(action, settings, code):
    text = of_buffer(
        LOAD,
        f'%y = vmi.vexp %x {{pmode = "merge"}} : {VECTOR} -> {VECTOR}',
        f"vmi.vstore %y, %p[%c0] : {VECTOR}, {POINTER}",
    )
    error = fault(action, text, settings=settings)
    assert (error.code, error.line) == (code, 4)


@BOTH
def test_a_huge_value_is_refused_at_once(action):
    text = of_buffer(LOAD.replace("64x", "1000000000000x"))
    assert "lanes" in fault(action, text, settings=Settings(profile="internal")).message


def gather_at(index):
    return [
        f"%n = arith.constant {index} : i32 %i = vmi.vbrc %n : i32 -> vreg<64xi32>",
        f"%m = vmi.create_mask %c1 : index -> {MASK} {LOAD}",
    ]


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        ([LOAD.replace("%c0", "%c72")], "out-of-bounds", "bytes 288 to 543 of argument 0"),
        ([LOAD.replace("%c0", "%c-8")], "out-of-bounds", "bytes -32 to"),
        ([LOAD.replace("%c0", "%c3")], "misaligned-access", "byte 12 "),
        (
            [LOAD, f"vmi.vstore %x, %p[%c0], %c9 {{group = 8}} : {VECTOR}, {POINTER}"],
            "misaligned-access",
            "byte 36 ",
        ),
        (
            [
                "%at = arith.constant 262112 : i64",
                f"%q = pto.castptr %at : i64 -> {POINTER}",
                LOAD.replace("%p", "%q"),
            ],
            "out-of-bounds",
            "of UB, which has 262144",
        ),
        (
            [
                *gather_at(128),
                f"%y = vmi.vgather %p, %i, %m : {POINTER}, vreg<64xi32>, {MASK} -> {VECTOR}",
            ],
            "index-range",
            "lane 0 has index 128",
        ),
        (
            [
                *gather_at(-1),
                f"vmi.vscatter %x, %p, %i, %m : {VECTOR}, {POINTER}, vreg<64xi32>, {MASK}",
            ],
            "index-range",
            "index 4294967295",
        ),
        (
            [f"%x = pto.vlds %p[%c4] : {POINTER} -> !pto.vreg<64xf32>"],
            "misaligned-access",
            "byte 16 ",
        ),
        (
            [
                "%n = arith.constant -1 : i64",
                f"pto.mte_ub_ub %p, %p, %n nburst(%n, %n, %n) : {POINTER}, {POINTER}{', i64' * 4}",
            ],
            "run-fault",
            "a count of -32",
        ),
        (["%q = arith.divui %c8, %c0 : index"], "run-fault", "divides by zero"),
        (["pto.unheard_of"], "not-implemented", "`pto.unheard_of`"),
        (
            ["%s = arith.subi %c1, %c1 : index", "scf.for %i = %c0 to %c1 step %s { scf.yield }"],
            "step-limit",
            "never ends",
        ),
        (
            [
                "%yes = arith.constant true",
                "scf.while : () -> () { scf.condition(%yes) } do { scf.yield }",
            ],
            "step-limit",
            "after 1000 steps",
        ),
        ([f"func.call @kernel(%p) : ({POINTER}) -> ()"], "step-limit", "deeper"),
    ],
)
def test_a_fault_is_reported_at_its_op(body, code, words):
    error = fault(run_on_buffer, of_buffer(*body), entry="kernel", max_steps=1000, settings=PINNED)
    assert (error.code, error.line) == (code, 2 + len(body))
    assert words in error.message


def test_arrays_keep_their_type_and_shape_and_are_not_written():
    text = of_buffer(LOAD, f"vmi.vstore %x, %p[%c64] : {VECTOR}, {POINTER}")
    given = np.asfortranarray(np.arange(128, dtype=np.float32).reshape(2, 64))
    (got,) = run(text, given)
    assert (got.dtype, got.tolist()) == (np.float32, [list(range(64))] * 2)
    assert given[1, 0] == 64


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((BUFFER,), "takes 2 arguments, not 1"),
        ((np.zeros(64), 1), "points to f32, but its array holds float64"),
        ((np.zeros(64, np.int32), 1), "holds int32"),
        ((np.zeros(64, object), 1), "holds object"),
        (([0.0], 1), "needs a NumPy array"),
        ((BUFFER, 256), "from -128 to 255, not 256"),
        ((BUFFER, 0.5), "not 0.5"),
    ],
)
def test_arguments_that_do_not_fit(arguments, words):
    with pytest.raises(ValueError, match=words):
        run(kernel(f"%p: {POINTER}, %n: i8"), *arguments)


def test_a_scalar_may_be_an_array_of_no_dimensions():
    text = kernel(f"%p: {POINTER}, %s: f32", f"pto.store_scalar %s, %p[%c0] : {POINTER}, f32")
    assert run(text, BUFFER, np.array(2.5))[0][0] == 2.5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_a_tensor_must_be_dense_and_have_data():
    torch = pytest.importorskip("torch")
    dense = torch.ones(4)
    quantized = torch.quantize_per_tensor(dense, 1.0, 0, torch.quint8)
    for tensor in (quantized, dense.to_sparse(), dense.to("meta")):
        with pytest.raises(ValueError, match="not sparse, nested, quantized or meta"):
            run(of_buffer(), tensor)


def test_one_of_several_functions_must_be_named():
    text = of_buffer() + kernel("").replace("@kernel", "@other")
    with pytest.raises(ValueError, match="`kernel`, `other`"):
        run(text)
    assert run(text, entry="other") == ()


@BOTH
def test_a_limit_of_ptoas_alone_stops_only_under_a_named_version(action):
    text = of_buffer(
        f"%x = vmi.vload %p[%c0] : {POINTER} -> vreg<128xf32>",
        "%zero = arith.constant 0 : i32 %i = vmi.vbrc %zero : i32 -> vreg<128xi32>",
        "%y = vmi.vselr %x, %i : vreg<128xf32>, vreg<128xi32> -> vreg<128xf32>",
        f"vmi.vstore %y, %p[%c0] : vreg<128xf32>, {POINTER}",
    )
    (error,) = check_text(text).errors
    assert len(action(text))
    assert fault(action, text, settings=Settings(ptoas="next")).code == error.code


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "operands", "result", "attributes", "want"),
    [
        ("vcvt", [("si8", [-3] * 64)], ("ui32", 64), "", [2**32 - 3] * 64),
        ("vcvt", [("ui8", [200] * 64)], ("si16", 64), "", [200] * 64),
        ("vcvt", [("si16", [300] * 64)], ("si8", 64), 'saturate = "SAT"', [127] * 64),
        # 0.60 verifies this one and cannot lower it, and the later verifier refuses it.
        ("vcmax", [("ui8", [1, 9, 4, 2]), np.ones(4, bool)], ("ui8", 1), "group = 1", [9]),
    ],
)
def test_what_no_version_compiles_may_still_run(run, name, operands, result, attributes, want):
    def run_refused(text, *arguments, settings):
        assert not check_text(text, settings=settings).ok
        return run(text, *arguments, settings=settings)

    assert apply(run_refused, name, operands, [result], attributes, Settings()).tolist() == want


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_gather_moves_any_element_type(run):
    pointer, indices, vector = "ptr<f8E5M2, ub>", "vreg<64xui32>", "vreg<64xf8E5M2>"
    text = kernel(
        f"%p: {pointer}, %i: ptr<ui32, ub>",
        f"%at = vmi.vload %i[%c0] : ptr<ui32, ub> -> {indices}",
        f"%m = vmi.create_mask %c64 : index -> {MASK}",
        f"%x = vmi.vgather %p, %at, %m : {pointer}, {indices}, {MASK} -> {vector}",
        f"vmi.vstore %x, %p[%c0] : {vector}, {pointer}",
    )
    data, backwards = np.arange(64, dtype="u1"), np.arange(64, dtype="u4")[::-1]
    assert [found.code for found in check_text(text).errors] == ["element-lowering"]
    assert run(text, data, backwards, settings=Settings())[0].tolist() == backwards.tolist()


@BOTH
def test_a_conversion_that_a5_lacks_is_refused_as_check_refuses_it(action):
    text = of_buffer(
        LOAD,
        f"%i = vmi.vinterpret_cast %x : {VECTOR} -> vreg<64xsi32>",
        "%y = vmi.vcvt %i : vreg<64xsi32> -> vreg<64xbf16>",
        f"%q = pto.castptr %p : {POINTER} -> ptr<bf16, ub>",
        "vmi.vstore %y, %q[%c0] : vreg<64xbf16>, ptr<bf16, ub>",
    )
    assert fault(action, text).code == "conversion-lowering"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_only_compact_bursts_may_start_within_a_block():
    def copying(stride):
        types = f"ptr<f32, gm>, {POINTER}, i64, i64, i64, i64, i64"
        return kernel(
            f"%g: ptr<f32, gm>, %p: {POINTER}",
            *(f"%i{number} = arith.constant {number} : i64" for number in (0, 4, 8, 64)),
            f"pto.mte_gm_ub %g, %p, %i0, %i4 nburst(%i4, %i64, %i{stride}) : {types}",
        )

    numbers = np.arange(64, dtype=np.float32)
    want = [0, 16, 32, 48, *[np.nan] * 4, 0]  # the rest of the last block is overwritten
    np.testing.assert_array_equal(run(copying(4), numbers, BUFFER)[1][:9], want)
    assert fault(run, copying(8), numbers, BUFFER).code == "misaligned-access"


@BOTH
def test_a_physical_op_that_check_refuses_is_refused(action):
    register = "!pto.vreg<64xsi32>"
    text = of_buffer(
        '%m = pto.pset_b32 "PAT_ALL" : !pto.mask<b32>',
        f"%x = pto.vlds %p[%c0] : {POINTER} -> {register}",
        f"%y = pto.vexp %x, %m : {register}, !pto.mask<b32> -> {register}",
        f"pto.vsts %y, %p[%c0], %m : {register}, {POINTER}, !pto.mask<b32>",
    )
    assert [fault(action, text)] == list(check_text(text).errors)
