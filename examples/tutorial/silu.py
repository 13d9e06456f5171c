"""SiLU over two tiles of UB, with flags placed by hand. docs/tutorial.md builds it up."""

import tilelang
import tilelang.ascend.language as T
from tilelang.ascend.language import simd as S

TILE = 4096


@tilelang.jit(out_idx=[1], pass_configs={tilelang.PassConfigKey.TL_ENABLE_AUTO_SCHEDULE: False})
def silu(tiles, cores=8):
    shape = (cores, tiles, TILE)

    @T.prim_func
    def main(X: T.Tensor(shape, "float32"), Y: T.Tensor(shape, "float32")):
        with T.Kernel(cores) as core:
            ub = T.alloc_shared((2, TILE), "float32")
            for i in T.serial(tiles):
                slot = i % 2
                if i >= 2:
                    T.ascend_wait_flag("MTE3_MTE2", slot)
                T.copy(X[core, i, :], ub[slot, :])
                T.ascend_set_flag("MTE2_V", slot)
                T.ascend_wait_flag("MTE2_V", slot)
                with T.SimdVF():
                    for j in T.serial(TILE // 64):
                        x = S.vld(ub[slot, j * 64])
                        e = S.vexp(S.vmuls(x, -1.0))
                        y = S.vdiv(x, S.vadds(e, 1.0), precision="ftz_true")
                        S.vsts(ub[slot, j * 64], y)
                T.ascend_set_flag("V_MTE3", slot)
                T.ascend_wait_flag("V_MTE3", slot)
                T.copy(ub[slot, :], Y[core, i, :])
                if i + 2 < tiles:
                    T.ascend_set_flag("MTE3_MTE2", slot)

    return main


if __name__ == "__main__":
    silu(8)
