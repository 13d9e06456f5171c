"""SIMT code, prints, assertions, pointer tables and cores that wait, with the real TileLang."""

import random

import numpy as np
import pytest

import ptoas_check
from ptoas_check import IllegalKernelError
from ptoas_check.backend.interpreter.ops.simt_random import philox
from tests.frontends.kernels import line_of
from tests.frontends.lowering import built, tl

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::ptoas_check.KernelWarning")]


def source(body, x='(128,), "float32"', y='(128,), "float32"', cores=1):
    return f"""\
import tilelang.ascend.language as T
@T.prim_func
def kernel(X: T.Tensor({x}), Y: T.Tensor({y})):
    with T.Kernel({cores}) as core:{body}"""


@pytest.fixture
def launch(tmp_path):
    """Runs a kernel on `X`, and returns `Y`, which starts as zeros unless it is given."""

    def run(text, x, y=None):
        kernel = tl.compile(built(tmp_path, text))
        dtype, shape = kernel.params[1].torch_dtype(), [int(it) for it in kernel.params[1].shape]
        kernel(x.npu(), y := (torch.zeros(shape, dtype=dtype) if y is None else y).npu())
        return y.cpu()

    with ptoas_check.simulate():
        torch.manual_seed(0)
        yield run


def test_threads_loop_and_branch_apart_with_their_own_arrays(launch):
    body = """
        with T.SimtVF(threads=64):
            i = core * 64 + T.get_thread_binding()
            powers = T.alloc_local((4,), "int32")
            powers[0] = 1
            for k in T.serial(X[i]):
                powers[k + 1] = powers[k] * (i + 2)
            if i % 5 != 0:
                Y[i] = powers[X[i]]
"""
    x, i = torch.randint(0, 4, (128,), dtype=torch.int32), torch.arange(128)
    y = launch(source(body, '(128,), "int32"', '(128,), "int32"', cores=2), x)
    assert y.tolist() == ((i + 2) ** x * (i % 5 != 0)).tolist()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn"])
def test_short_vectors_are_converted_lane_by_lane(launch, dtype):
    body = """
        with T.SimtVF(threads=32):
            for i in T.Parallel(128):
                Y[i] = X[i] * 300
"""
    x = torch.randn(128)
    limit = torch.finfo(wanted := getattr(torch, dtype)).max
    y = launch(source(body, y=f'(128,), "{dtype}"'), x)
    assert y.float().tolist() == (x * 300).clamp(-limit, limit).to(wanted).float().tolist()


def test_a_word_is_reinterpreted_as_two_halves(launch):
    body = """
        with T.SimtVF(threads=64):
            i = T.get_thread_binding()
            Y[T.Ramp(2 * i, 1, 2)] = T.reinterpret(X[i], "float16x2")
"""
    halves = torch.randn(128).half()
    text = source(body, '(64,), "int32"', '(128,), "float16"')
    assert torch.equal(launch(text, halves.view(torch.int32)), halves)


@pytest.mark.parametrize(("name", "axis"), [("sum", 0), ("max", 1)])
def test_a_reduction_across_warps(launch, name, axis):
    body = f"""
        with T.SimtVF(threads=128):
            part = T.alloc_fragment((16, 16), "float32")
            total = T.alloc_fragment((16,), "float32")
            T.copy(X, part)
            T.reduce_{name}(part, total, dim={axis})
            T.copy(total, Y)
"""
    x = torch.randn(16, 16)
    y = launch(source(body, '(16, 16), "float32"', '(16,), "float32"'), x)
    torch.testing.assert_close(y, x.sum(axis) if name == "sum" else x.amax(axis))


def test_warps_reduce_and_vote_over_their_active_threads(launch):
    body = """
        with T.SimtVF(threads=64):
            i = T.get_thread_binding()
            if i % 2 == 0:
                Y[i] = T.warp_reduce_min(X[i])
                Y[i + 1] = T.cast(T.ballot(X[i] < 0), "int32")
"""
    x = torch.randint(-99, 99, (64,), dtype=torch.int32)
    y = launch(source(body, '(64,), "int32"', '(64,), "int32"'), x).view(2, 16, 2)
    for warp, active in zip(y, x.view(2, 32)[:, ::2].tolist(), strict=True):
        votes = sum(4**lane for lane, number in enumerate(active) if number < 0)
        assert warp.tolist() == [[min(active), votes]] * 16


def test_atomics_of_all_threads_and_cores_add_up(launch):
    body = """
        with T.SimtVF(threads=64):
            i = core * 64 + T.get_thread_binding()
            T.atomic_add(Y[X[i] % 4], 1)
            T.atomic_max(Y[4], X[i] - 50)
"""
    x = torch.randint(0, 100, (128,), dtype=torch.int32)
    y = launch(source(body, '(128,), "int32"', '(5,), "int32"', cores=2), x)
    assert y.tolist() == [*(x % 4).bincount().tolist(), x.max() - 50]


def test_an_unsigned_atomic_compares_all_64_bits(launch):
    body = """
        with T.SimtVF(threads=2):
            T.atomic_max(Y[0], X[T.get_thread_binding()])
"""
    x = torch.tensor([2**63 + 1, 7], dtype=torch.uint64)
    assert launch(source(body, '(2,), "uint64"', '(1,), "uint64"'), x).item() == 2**63 + 1


def test_a_ramp_indexes_an_array_of_short_vectors(launch):
    body = """
        with T.SimtVF(threads=1):
            pairs = T.alloc_local((3,), "float32x2")
            for k in T.serial(3):
                pairs[k] = X[T.Ramp(2 * k, 1, 2)]
            Y[T.Ramp(0, 1, 4)] = pairs[T.Ramp(1, 1, 2)]
"""
    assert launch(source(body, y='(4,), "float32"'), torch.arange(128.0)).tolist() == [2, 3, 4, 5]


def test_philox_gives_the_published_answer():
    """The known answer of Random123 for a counter and a key of zeros."""
    zero = np.zeros(1, np.uint64)
    words = [int(word[0]) for word in philox([zero] * 4, [zero] * 2)]
    assert words == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_a_thread_draws_from_its_own_sequence_after_the_offset(launch):
    body = """
        with T.SimtVF(threads=32):
            i = T.get_thread_binding()
            T.rng_init(7, i, 3)
            for k in T.serial(6):
                Y[i, k] = T.rng_rand()
"""
    y = launch(source(body, y='(32, 6), "uint32"'), torch.zeros(128)).numpy()
    threads = np.arange(32, dtype=np.uint64)
    zero = threads * 0
    blocks = [philox([zero + block, zero, threads, zero], [zero + 7, zero]) for block in (1, 2)]
    assert (y == np.stack([*blocks[0], *blocks[1]], axis=1)[:, :6]).all()


def test_normal_numbers_have_their_moments(launch):
    body = """
        with T.SimtVF(threads=128):
            T.rng_init(1, T.get_thread_binding(), 0)
            for k in T.serial(33):
                Y[k, T.get_thread_binding()] = T.rng_rand_float(dist="normal")
"""
    y = launch(source(body, y='(33, 128), "float32"'), torch.zeros(128))
    assert abs(y.mean()) < 0.05 and abs(y.std() - 1) < 0.05 and len(y.unique()) > 4200


@pytest.mark.parametrize("seed", range(3))
def test_random_integer_programs_agree_with_numpy(launch, seed):
    chance = random.Random(seed)

    def term(depth):
        if not depth:
            return chance.choice(["x", "i", str(chance.randint(1, 9))])
        if (operator := chance.choice("+-*^&/%")) in "/%":
            return f"({term(depth - 1)} {operator.replace('/', '//')} {chance.randint(2, 9)})"
        return f"({term(depth - 1)} {operator} {term(depth - 1)})"

    test, chosen, other = (f"(x + {term(3)})" for _ in range(3))
    body = f"""
        with T.SimtVF(threads=64):
            i = core * 64 + T.get_thread_binding()
            x = X[i]
            if {test} % 3 == 0:
                Y[i] = {chosen}
            else:
                Y[i] = {other}
"""
    x = torch.randint(-9, 9, (128,), dtype=torch.int32)
    y = launch(source(body, '(128,), "int32"', '(128,), "int32"', cores=2), x)
    names = {"x": x.numpy(), "i": np.arange(128, dtype=np.int32), "np": np}
    assert (y.numpy() == eval(f"np.where({test} % 3 == 0, {chosen}, {other})", names)).all()


def test_print_shows_its_core_and_line(launch, capsys):
    body = """
        x = T.alloc_shared((2,), "float32")
        T.copy(X[2 * core : 2 * core + 2], x)
        T.print(x)
        T.print(core - 1, "before\\x1b")
"""
    launch(text := source(body, cores=2), torch.arange(128) / 2)
    printed = capsys.readouterr().out
    assert f".py:{line_of(text, 'T.print(x)')}: core 1: x[1] = 1.5\n" in printed
    assert f".py:{line_of(text, 'before')}: core 0: before\\x1b = -1\n" in printed


def test_an_assertion_stops_the_run_only_if_it_is_false(launch):
    body = """
        T.device_assert(X[core] >= 0, "no negative input")
        Y[core * 32] = X[core]
"""
    text, x = source(body, cores=3), torch.ones(128)
    assert launch(text, x).sum() == 3
    x[2] = -1
    with pytest.raises(IllegalKernelError, match=r"no negative input \(on core 2\)") as raised:
        launch(text, x)
    assert raised.value.diagnostics[0].line == line_of(text, "device_assert")


def test_a_table_of_addresses_reaches_live_tensors(launch):
    body = """
        row = T.alloc_shared((64,), "float32")
        T.copy(T.make_tensor(X[core], (64,), "float32"), row)
        T.copy(row, Y[core, :])
"""
    text = source(body, "(2,), T.ptr", '(2, 64), "float32"', cores=2)
    rows = torch.randn(64).npu(), torch.randn(96).npu()[32:]
    table = torch.tensor([row.data_ptr() for row in rows])
    assert torch.equal(launch(text, table), torch.stack(rows).cpu())
    table[1] = table.data_ptr()  # host memory
    with pytest.raises(IllegalKernelError, match="out-of-bounds"):
        launch(text, table)


def test_cores_wait_for_each_other(launch):
    body = """
        row = T.alloc_shared((64,), "float32")
        T.copy(X[core * 64], row)
        T.copy(row, Y[0, core * 64])
        T.ascend_sync_inter_arrive("PIPE_MTE3", 0)
        T.ascend_sync_inter_wait("PIPE_MTE2", 0)
        T.copy(Y[0, 64 - core * 64], row)
        T.copy(row, Y[1, core * 64])
"""
    x = torch.randn(128)
    assert torch.equal(launch(source(body, y='(2, 128), "float32"', cores=2), x)[1], x.roll(64))


def test_a_store_past_a_buffer_names_the_buffer(launch):
    body = """
        small = T.alloc_shared((64,), "float32")
        large = T.alloc_shared((256,), "float32")
        count = X[0]
        with T.SimdVF():
            for i in T.serial(count):
                T.simd.vsts(small[i * 64], T.simd.vdup(1.0, "float32"))
                T.simd.vsts(large[i * 64], T.simd.vdup(2.0, "float32"))
        T.copy(small, Y[:64])
        T.copy(large[:64], Y[64:])
"""
    text = source(body, '(1,), "int32"')
    assert launch(text, torch.tensor([1], dtype=torch.int32)).sum() == 192
    with pytest.raises(IllegalKernelError, match="of `small`, which has 256"):
        launch(text, torch.tensor([2], dtype=torch.int32))
