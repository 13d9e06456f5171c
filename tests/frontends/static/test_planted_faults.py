"""The benchmark of planted faults plants what it says, and tells a miss from an error."""

from benchmarks.planted_faults import measure
from tests.frontends.kernels import tilelang, with_builder
from tests.support import write


def test_each_kind_of_fault_is_planted_and_found(tmp_path):
    body = """
        mask = T.vmi.create_mask(64, size=64)
        x = T.vmi.vload(floats[0], size=LANES)
        T.vmi.vstore(T.vmi.vcvt(x, "float16"), halves[0], mask)
    """
    write(tmp_path / "kernel.py", tilelang(body, "LANES = 64"))
    counts = measure(tmp_path, sample=99, show=False)
    assert (counts["calls"], counts["checked"], counts["errors unchanged"]) == (4, 4, 0)
    assert {key: count for key, count in counts.items() if ": " in key} == {
        "size, inline: error": 1,
        "size, constant: error": 1,
        "mask width, inline: error": 1,
        "rounding, inline: error": 1,
        "dtype, inline: error": 2,
    }


def test_faults_are_planted_in_simd_too(tmp_path):
    body = """
        wide = T.simd.vcvt(T.simd.vld(halves[0], dist="UNPK_B16"), T.float32, part=0)
        T.simd.vsts(floats[0], T.simd.vadd(wide, T.simd.vdup(1.0, T.float32)))
    """
    write(tmp_path / "kernel.py", tilelang(body))
    counts = measure(tmp_path, sample=99, show=False)
    assert (counts["calls"], counts["checked"], counts["errors unchanged"]) == (5, 5, 0)
    assert {key: count for key, count in counts.items() if ": " in key} == {
        "dtype, inline: error": 3,
        "dist name, inline: error": 1,
        "dist width, inline: nothing": 1,
        "part, another half, inline: nothing": 1,
        "part, a quarter, inline: error": 1,
        "offset, inline: error": 2,
    }


def test_a_fault_that_gives_no_error_is_a_miss_unless_it_is_meant_to_be_refused(tmp_path):
    script = "if False:\n    build(64)\nwith raises():\n    build(128)"
    write(tmp_path / "test_it.py", with_builder("tilelang", script))
    counts = measure(tmp_path, sample=99, show=False)
    assert (counts["error"], counts["nothing"], counts["expected"]) == (0, 1, 1)
