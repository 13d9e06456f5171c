"""RMSNorm of bfloat16 rows, written as production kernels are: with `T.simd`, and no target."""

import tilelang
import tilelang.ascend.language as T
import torch

LANES = 64  # a register holds this many float32 numbers


@tilelang.jit(out_idx=-1)
def rmsnorm_kernel(width, cores, eps):
    rows = T.dynamic("rows")

    @T.prim_func
    def main(
        X: T.Tensor((rows, width), "bfloat16"),
        W: T.Tensor((width,), "float32"),
        Y: T.Tensor((rows, width), "bfloat16"),
    ):
        with T.Kernel(cores) as core:
            x = T.alloc_shared((width,), "bfloat16")
            w = T.alloc_shared((width,), "float32")
            y = T.alloc_shared((width,), "bfloat16")
            T.copy(W, w)
            for row in T.Persistent([rows], cores, core, group_size=1, num_stages=2):
                T.copy(X[row, :], x)
                with T.SimdVF():
                    squares = T.simd.alloc_var("float32")
                    squares = T.simd.vdup(0.0, "float32")
                    for part in T.serial(width // LANES):
                        halves = T.simd.vld(x[part * LANES], dist="UNPK_B16")
                        values = T.simd.vcvt(halves, "float32", part=0)
                        squares = T.simd.vadd(squares, T.simd.vmul(values, values))
                    mean = T.simd.vmuls(T.simd.vdupv(T.simd.vcadd(squares)), 1 / width)
                    rms = T.simd.vsqrt(T.simd.vadds(mean, eps))
                    for part in T.serial(width // LANES):
                        halves = T.simd.vld(x[part * LANES], dist="UNPK_B16")
                        values = T.simd.vdiv(T.simd.vcvt(halves, "float32", part=0), rms)
                        scaled = T.simd.vmul(values, T.simd.vld(w[part * LANES]))
                        T.simd.vsts(y[part * LANES], T.simd.vcvt(scaled, "bfloat16"), dist="PK_B32")
                T.copy(y, Y[row, :])

    return main


def rmsnorm(x, weight, eps=1e-6):
    """Takes any number of rows, whose width is a multiple of 64."""
    if x.shape[1] % LANES:
        raise ValueError(f"the width must be a multiple of {LANES}, not {x.shape[1]}")
    cores = torch.npu.get_device_properties(x.device).vector_core_num
    return rmsnorm_kernel(x.shape[1], cores, eps)(x, weight)
