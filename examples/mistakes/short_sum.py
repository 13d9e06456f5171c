"""A TileLang kernel whose ops are each legal, but which PTOAS 0.60 cannot lower."""

import tilelang
import tilelang.ascend.language as T

EXPERTS = 8


@T.prim_func
def gate_total(gates: T.Tensor((EXPERTS,), "float32"), total: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        gates_ub = T.alloc_shared((EXPERTS,), "float32")
        total_ub = T.alloc_shared((8,), "float32")
        T.copy(gates, gates_ub)
        with T.SimdVF():
            row = T.vmi.vload(gates_ub[0], size=EXPERTS)
            mask = T.vmi.create_mask(EXPERTS, size=EXPERTS)
            summed = T.vmi.vcadd(row, mask, reassoc=True)
            T.vmi.vstore(summed, total_ub[0])
        T.copy(total_ub, total)


if __name__ == "__main__":
    tilelang.lower(gate_total, target="pto")
