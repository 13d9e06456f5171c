"""A TileLang kernel that compiles, but whose last store passes the end of its buffer."""

import tilelang
import tilelang.ascend.language as T

ROWS, WIDTH = 8, 32


@T.prim_func
def fill(out: T.Tensor((ROWS, WIDTH), "float32")):
    with T.Kernel(1):
        rows = T.alloc_shared((ROWS, WIDTH), "float32")
        with T.SimdVF():
            ones = T.vmi.vbrc(T.float32(1), size=64)
            for row in T.serial(ROWS):
                T.vmi.vstore(ones, rows[row, 0])
        T.copy(rows, out)


if __name__ == "__main__":
    tilelang.lower(fill, target="pto")
