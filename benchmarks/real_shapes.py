"""The CPU time of a TileLang kernel at a real shape, over that of eager torch on one thread."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import tilelang
import tilelang.ascend.language as T
import torch

import ptoas_check

ROWS, COLUMNS, CORES, LANES = 4096, 7168, 64, 64
_EPSILON = 1e-6


def _rms_norm() -> Any:
    """Physical ops, in two passes over each row."""
    simd, row_type = T.simd, ((COLUMNS,), "bfloat16")

    def widened(element: Any) -> Any:
        return simd.vcvt(simd.vld(element, dist="UNPK_B16"), T.float32, part=0)

    @T.prim_func  # type: ignore[untyped-decorator]
    def kernel(x: T.Tensor((ROWS, COLUMNS), "bfloat16"), y: T.Tensor((ROWS, COLUMNS), "bfloat16")):  # type: ignore[no-untyped-def,valid-type]
        with T.Kernel(CORES) as core:
            given, scaled = T.alloc_shared(*row_type), T.alloc_shared(*row_type)
            for turn in T.serial(ROWS // CORES):
                T.copy(x[turn * CORES + core, :], given)
                with T.SimdVF():
                    squares = simd.alloc_var(T.float32)
                    squares = simd.vdup(0.0, T.float32)
                    for part in T.serial(COLUMNS // LANES):
                        lanes = widened(given[part * LANES])
                        squares = simd.vadd(squares, simd.vmul(lanes, lanes))
                    mean = simd.vmuls(simd.vdupv(simd.vcadd(squares)), 1 / COLUMNS)
                    root = simd.vsqrt(simd.vadds(mean, _EPSILON))
                    for part in T.serial(COLUMNS // LANES):
                        quotient = simd.vdiv(widened(given[part * LANES]), root)
                        simd.vsts(
                            scaled[part * LANES], simd.vcvt(quotient, T.bfloat16), dist="PK_B32"
                        )
                T.copy(scaled, y[turn * CORES + core, :])

    return tilelang.compile(kernel, out_idx=1)


def _timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = job()
    return time.process_time() - start, result


def main() -> None:
    torch.set_num_threads(1)
    x = torch.randn(ROWS, COLUMNS, generator=torch.Generator().manual_seed(0)).bfloat16()

    def eager() -> torch.Tensor:
        return torch.nn.functional.rms_norm(x.float(), (COLUMNS,), eps=_EPSILON).bfloat16()

    peer, want = min((_timed(eager) for _ in range(3)), key=lambda timing: timing[0])
    with ptoas_check.simulate():
        kernel, on_device = _rms_norm(), x.to("npu")
        ours, got = _timed(lambda: kernel(on_device))
        torch.testing.assert_close(got.cpu(), want)
        tracemalloc.start()
        kernel(on_device)
        extra = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    print(
        f"RMS norm of {ROWS} x {COLUMNS} with every default check: {ours:.2f} s, eager torch "
        f"{peer:.2f} s, ratio {ours / peer:.1f}; the run allocates {extra >> 20} MiB beside "
        f"{2 * x.nbytes >> 20} MiB of tensors"
    )


if __name__ == "__main__":
    main()
