"""A TileLang kernel that TileLang accepts, though the hardware has no exponential of bfloat16."""

import tilelang
from tilelang.ascend import language as T
from tilelang.ascend.language import simd as S

ROWS, WIDTH, LANES = 8, 1024, 128


@tilelang.jit(out_idx=-1)
def get_decay_kernel():
    @T.prim_func
    def decay(gates: T.Tensor((ROWS, WIDTH), "bfloat16"), out: T.Tensor((ROWS, WIDTH), "bfloat16")):
        with T.Kernel(ROWS) as row:
            gates_ub = T.alloc_shared((WIDTH,), "bfloat16")
            out_ub = T.alloc_shared((WIDTH,), "bfloat16")
            T.copy(gates[row, :], gates_ub)
            with T.SimdVF():
                for chunk in T.serial(WIDTH // LANES):
                    gate = S.vld(gates_ub[chunk * LANES])
                    factor = S.vexp(gate)
                    S.vsts(out_ub[chunk * LANES], factor)
            T.copy(out_ub, out[row, :])

    return decay
