"""TileLang kernels, lowered by the real TileLang and run against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import ptoas_check
from ptoas_check import IllegalKernelError, KernelWarning
from ptoas_check.running import load
from tests.frontends.kernels import execute, line_of
from tests.frontends.lowering import built, tl

pytestmark = pytest.mark.filterwarnings("error::ptoas_check.KernelWarning")

HEADER = """\
import tilelang
import tilelang.ascend.language as T
S = T.simd
n, pitch = T.dynamic("n"), T.dynamic("pitch")
@T.prim_func
"""

# The parameters are not in the order of their names, as they are once TileLang has lowered them.
ROWS = """\
def kernel(
    Z: T.StridedTensor((n, 64), (pitch, 1), "float32"),
    factor: T.float32,
    A: T.Tensor((n, 64), "float32"),
):
    with T.Kernel(T.min(n, 3)) as core:
        z = T.alloc_shared((64,), "float32")
        a = T.alloc_shared((64,), "float32")
        for row in T.Persistent([n], T.min(n, 3), core):
            T.copy(Z[row, :], z)
            with T.SimdVF(lanes=64):
                for i in T.Parallel(64):
                    a[i] = z[i] * factor + T.float32(1)
            T.copy(a, A[row, :])
"""

SCALARS = """\
def kernel(X: T.Tensor((16,), "int32"), Y: T.Tensor((8,), "int32"), F: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        x = T.alloc_shared((16,), "int32")
        T.copy(X, x)
        count = T.alloc_var("int32")
        total = T.alloc_var("int32")
        pair = T.alloc_local((2,), "int32")
        while x[count] != 0:
            total = total + x[count]
            count = count + 1
            if count == 16:
                break
        for i in T.serial(2):
            pair[i] = x[i] - i
        Y[0] = count
        Y[1] = total
        Y[2] = x[0] // x[1]
        Y[3] = x[0] % x[1]
        Y[4] = T.truncmod(x[0], x[1])
        Y[5] = T.cast(T.cast(x[0], "uint32") >> 28, "int32") ^ pair[1]
        Y[6] = T.if_then_else(count < 16, x[count], -1)
        for i in T.serial(16):
            if x[i] > 4:
                Y[7] = i
                break
        F[0] = T.sqrt(T.abs(T.cast(x[0], "float32")))
        F[1] = T.reinterpret(x[2], "float32")
"""

REGISTERS = """\
def kernel(X: T.Tensor((4, 64), "float32"), N: T.Tensor((8,), "int32"), Y: T.Tensor((2, 64), "float32")):
    with T.Kernel(1):
        x = T.alloc_shared((4, 64), "float32")
        y = T.alloc_shared((2, 64), "float32")
        T.copy(X, x)
        rows = N[0]
        with T.SimdVF():
            sums = T.vmi.alloc_local((2,), T.vmi.vreg(64, "float32"))
            for i in T.unroll(2, explicit=True):
                sums[i] = T.vmi.vbrc(T.float32(i), size=64)
            for row in T.serial(T.max(T.min(rows, 4), 0)):
                if row % 2 == 0:
                    sums[0] = T.vmi.vadd(sums[0], T.vmi.vload(x[row, 0], size=64))
                else:
                    sums[1] = T.vmi.vmul(sums[1], T.vmi.vload(x[row, 0], size=64))
            for i in T.unroll(2, explicit=True):
                T.vmi.vstore(sums[i], y[i, 0])
        T.copy(y, Y)
"""  # noqa: E501

SIMD = """\
def kernel(X: T.Tensor((128,), "float32"), Y: T.Tensor((4, 64), "float32"), H: T.Tensor((64,), "float16")):
    with T.Kernel(1):
        x = T.alloc_shared((128,), "float32")
        y = T.alloc_shared((4, 64), "float32")
        h = T.alloc_shared((64,), "float16")
        T.copy(X, x)
        T.fill(y, 7)
        with T.SimdVF():
            even, odd = S.vld2(x[0], "DINTLV_B32")
            kept = S.alloc_var("float32")
            kept = S.vdup(2.0, "float32")
            S.vmula(kept, even, odd)
            S.vsts(y[0, 0], kept)
            negative = S.vcmps(even, 0.0, op="lt")
            kept = S.vsub(even, odd, negative, mode="MODE_MERGING")
            S.vsts(y[1, 0], kept)
            S.vsts(y[2, 0], S.vdupv(S.vcmax(odd)), S.update_mask(10, 32))
            index = T.reinterpret(S.vshls(S.vci(0, "int32"), 1), "uint32x64")
            S.vsts(y[3, 0], S.vgather2(x[0], index))
            S.vsts(h[0], S.vcvt(odd, "float16"), dist="PK_B32")
        T.copy(y, Y)
        T.copy(h, H)
"""  # noqa: E501

COLUMNS = """\
def kernel(X: T.StridedTensor((n, 2), (1, 8), "bfloat16"), Y: T.Tensor((n, 3), "bool")):
    with T.Kernel(n) as row:
        Y[row, 0] = T.isnan(T.cast(X[row, 1], "float32"))
        Y[row, 1] = T.isinf(T.cast(X[row, 1], "float32"))
        Y[row, 2] = T.isfinite(T.cast(X[row, 1], "float32"))
"""

GATHER = """\
def kernel(X: T.Tensor((64,), "float32"), I: T.Tensor((64,), "uint32")):
    with T.Kernel(1):
        x = T.alloc_shared((64,), "float32")
        indices = T.alloc_shared((64,), "uint32")
        T.copy(X, x)
        T.copy(I, indices)
        with T.SimdVF():
            every = T.vmi.create_mask(64, size=64)
            picked = T.vmi.vgather(x[0], T.vmi.vload(indices[0], size=64), every)
            T.vmi.vstore(picked, x[0])
        T.copy(x, X)
"""


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return load(built(tmp_path_factory.mktemp("rows"), HEADER + ROWS))


def floats(*shape):
    return np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("count", [0, 1, 7])
def test_shapes_settle_the_sizes_and_the_grid(rows, count):
    z = floats(count, 64)
    _, a = rows.run(z, 3, np.zeros_like(z), poison=True)
    np.testing.assert_array_equal(a, z * 3 + 1)


@pytest.mark.slow
def test_a_strided_tensor_is_read_where_it_lies(rows):
    z, a = floats(5, 96)[:, 16:80], np.zeros((5, 64), np.float32)
    rows.run(z, 2, a, in_place=True)
    np.testing.assert_array_equal(a, z * 2 + 1)


@pytest.mark.parametrize("as_tensor", [False, True])
def test_a_copy_keeps_the_strides_that_a_kernel_declares(as_tensor, tmp_path):
    x = np.array([[0] * 8, [np.nan, -np.inf, 1, *[0] * 5]], ml_dtypes.bfloat16)
    if as_tensor:
        x = pytest.importorskip("torch").tensor(x.astype(np.float32)).bfloat16()
    _, y = ptoas_check.run(built(tmp_path, HEADER + COLUMNS), x.T[:3], np.zeros((3, 3), bool))
    np.testing.assert_array_equal(y, np.eye(3))


@pytest.mark.slow
def test_a_strided_argument_is_not_written(tmp_path):
    text = ROWS.replace("T.copy(a, A[row, :])", "T.copy(a, Z[row, :])")
    z = np.ones((2, 96), np.float32)[:, :64]
    written, _ = ptoas_check.run(built(tmp_path, HEADER + text), z, 2, floats(2, 64))
    assert (set(z.flat), set(written.flat)) == ({1}, {3})


@pytest.mark.slow
def test_a_kernel_is_for_a5_whatever_the_settings(tmp_path):
    kernel, settings = built(tmp_path, HEADER + SCALARS), ptoas_check.Settings(target="a3")
    with pytest.raises(IllegalKernelError, match="LLVM output for a5"):
        ptoas_check.lower(kernel, emit="ub", settings=settings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((floats(2, 64), 1, floats(3, 64)), "dimension 0 of `A` must be 2, but it is 3"),
        ((floats(2, 32), 1, floats(2, 64)), "dimension 1 of `Z` must be 64, but it is 32"),
        ((floats(128), 1, floats(2, 64)), "`Z` must have 2 dimensions, but it has 1"),
        ((floats(2, 64), 1, floats(2, 128)[:, :64]), "stride 0 of `A` must be 64, but it is 128"),
        ((1, 1, floats(2, 64)), "`Z` needs a tensor, not 1"),
        (([0] * 999, 1, floats(2, 64)), r"not \[0, 0, 0, 0, 0, 0, \.\.\.\]"),
        ((np.zeros((2, 64), np.uint8), 1, floats(2, 64)), "must hold float32, but it holds uint8"),
        ((floats(2, 64), floats(2, 64), 1), "`factor` needs a number, not a tensor"),
        ((floats(2, 64), 1), "`kernel` takes 3 arguments, not 2"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(rows, arguments, message):
    with pytest.raises(ValueError, match=message):
        rows.run(*arguments, in_place=True)


@pytest.mark.slow
def test_scalar_code_follows_loaded_data(tmp_path):
    kernel = load(built(tmp_path, HEADER + SCALARS))
    for count in (5, 16):
        x = np.array([-9, 4, 0x40400000, 6, 5, *[count - 5] * 11], np.int32)
        _, y, f = kernel.run(x, np.zeros(8, np.int32), np.zeros(8, np.float32))
        assert y.tolist() == [count, x.sum(), -3, 3, -1, 15 ^ 3, 0 if count < 16 else -1, 2]
        assert f[:2].tolist() == [3, 3]


@pytest.mark.slow
@pytest.mark.parametrize("form", [None, "vmi", "vpto"])
def test_registers_are_carried_through_loops_and_branches(form, tmp_path):
    kernel = built(tmp_path, HEADER + REGISTERS)
    kernel = load(ptoas_check.lower(kernel, emit=form) if form else kernel)
    x = floats(4, 64)
    for count in (0, 3, 4):
        *_, y = kernel.run(x, np.full(8, count, np.int32), np.zeros((2, 64), np.float32))
        np.testing.assert_array_equal(y, [x[:count:2].sum(0), x[1:count:2].prod(0)])


@pytest.mark.slow
def test_simd_runs_as_vpto(tmp_path):
    x = floats(128)
    even, odd = x[::2], x[1::2]
    outputs = np.zeros((4, 64), np.float32), np.zeros(64, np.float16)
    _, y, h = ptoas_check.run(built(tmp_path, HEADER + SIMD), x, *outputs)
    np.testing.assert_array_equal(y[0], 2 + even * odd)
    np.testing.assert_array_equal(y[1], np.where(even < 0, even - odd, y[0]))
    np.testing.assert_array_equal(y[2], np.where(np.arange(64) < 10, odd.max(), 7))
    np.testing.assert_array_equal([y[3], h], [even, odd])


def test_a_fault_is_reported_at_the_authors_line(tmp_path):
    text = HEADER + GATHER
    with pytest.raises(IllegalKernelError) as raised:
        ptoas_check.run(built(tmp_path, text), floats(64), np.full(64, 1 << 20, np.uint32))
    (found,) = raised.value.diagnostics
    assert (found.code, found.line) == ("index-range", line_of(text, "vgather"))
    assert "picked = T.vmi.vgather" in str(raised.value)


@pytest.mark.slow
def test_a_loop_that_tilelang_cannot_vectorise_is_refused_at_its_line(tmp_path):
    text = HEADER + ROWS.replace("z[i] * factor", "T.tanh(z[i])")
    with pytest.raises(IllegalKernelError) as raised:
        ptoas_check.lower(built(tmp_path, text))
    (found,) = raised.value.diagnostics
    assert (found.code, found.line) == ("frontend-refusal", line_of(text, "T.Parallel"))


def test_an_illegal_kernel_is_refused_before_it_is_lowered(tmp_path):
    with pytest.raises(IllegalKernelError, match="lane-count"):
        ptoas_check.lower(built(tmp_path, HEADER + GATHER.replace("size=64", "size=32")))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('X[0] = T.call_extern("int32", "mystery")', "call_extern"),
        ('T.call_extern("int32", "f", T.bind(T.StringImm("a")))', "StringImm"),
        ("X[0] = 1\n    with T.Kernel(2):\n        X[1] = 2", "exactly one kernel"),
    ],
)
def test_what_cannot_run_is_named(body, reason, tmp_path):
    text = f'def kernel(X: T.Tensor((32,), "int32")):\n    with T.Kernel(1):\n        {body}\n'
    with pytest.raises(IllegalKernelError, match=rf"not-implemented\].*{reason}"):
        load(built(tmp_path, HEADER + text))


def converting(source, result):
    return f"""\
def kernel(X: T.Tensor((64,), "{source}"), Y: T.Tensor((64,), "{result}")):
    with T.Kernel(1):
        x, y = T.alloc_shared((64,), "{source}"), T.alloc_shared((64,), "{result}")
        T.copy(X, x)
        with T.SimdVF():
            T.vmi.vstore(T.vmi.vcvt(T.vmi.vload(x[0], size=64), "{result}"), y[0])
        T.copy(y, Y)
"""


def test_a_conversion_between_integers_that_ptoas_cannot_lower_runs(tmp_path):
    kernel, x = built(tmp_path, HEADER + converting("uint8", "int32")), np.arange(192, 256)
    with pytest.warns(ptoas_check.KernelWarning, match="conversion-lowering"):
        _, y = ptoas_check.run(kernel, x.astype(np.uint8), np.zeros(64, np.int32))
    assert y.tolist() == x.tolist()
    with pytest.raises(IllegalKernelError, match="conversion-lowering"):
        ptoas_check.lower(kernel, settings=ptoas_check.Settings(ptoas="next"))


def test_a_conversion_that_a5_lacks_is_refused(tmp_path):
    with pytest.raises(IllegalKernelError, match="conversion-lowering"):
        ptoas_check.lower(built(tmp_path, HEADER + converting("int32", "bfloat16")))


def test_a_gather_of_elements_that_ptoas_cannot_lower_runs(tmp_path):
    kernel, x = built(tmp_path, HEADER + GATHER.replace("float32", "float16")), floats(64)
    with pytest.warns(ptoas_check.KernelWarning, match="(element|offset)-lowering"):
        y, _ = ptoas_check.run(kernel, x.astype(np.float16), np.arange(64, dtype=np.uint32)[::-1])
    assert y.tolist() == x[::-1].tolist()


ASSERTING = """\
import tilelang
import tilelang.ascend.language as T

def make():
    @T.prim_func
    def main(X: T.Tensor((1,), "int32")):
        with T.Kernel(1):
            T.device_assert(X[0] > 0)
            X[0] = 1
    return main
"""


@pytest.mark.slow
def test_an_assertion_is_checked_or_else_named(tmp_path):
    make, zero = execute(tmp_path, ASSERTING)["make"], np.zeros(1, np.int32)
    with pytest.raises(IllegalKernelError, match="failed-assertion"):
        ptoas_check.run(tl.jit(make), zero)
    with pytest.warns(KernelWarning, match="this assertion is not checked"):
        assert ptoas_check.run(make(), zero)[0] == 1
