"""RMSNorm of bfloat16 rows with FP8 output. The cores take turns at tiles of rows."""

import tilelang
import tilelang.ascend.language as T

LANES = 256
TILE_ROWS = 4


@T.macro
def normalise(x, w, y, row, width, scale, eps):
    every = T.vmi.create_mask(LANES, size=LANES)
    squares = T.vmi.alloc_var("float32", size=LANES)
    squares = T.vmi.vbrc(T.float32(0), size=LANES)
    for part in T.serial(width // LANES):
        values = T.vmi.vcvt(T.vmi.vload(x[row, part * LANES], size=LANES), "float32")
        squares = T.vmi.vmula(squares, values, values, every)
    total = T.vmi.vbrc(T.vmi.vcadd(squares, every, reassoc=True), size=LANES)
    rms = T.vmi.vsqrt(T.vmi.vadds(T.vmi.vmuls(total, 1 / width, every), eps, every))
    for part in T.serial(width // LANES):
        values = T.vmi.vcvt(T.vmi.vload(x[row, part * LANES], size=LANES), "float32")
        weights = T.vmi.vload(w[part * LANES], size=LANES)
        scaled = T.vmi.vmuls(T.vmi.vmul(T.vmi.vdiv(values, rms), weights), scale, every)
        T.vmi.vstore(T.vmi.vcvt(scaled, "float8_e4m3fn"), y[row, part * LANES])


@tilelang.jit(target="pto", out_idx=-1)
def rmsnorm(width, cores=4, eps=1e-6):
    """Gives `kernel(x, weight, scale)`, for any number of rows. `width` is a multiple of 256."""
    rows = T.dynamic("rows")

    @T.prim_func
    def main(
        X: T.Tensor((rows, width), "bfloat16"),
        W: T.Tensor((width,), "float32"),
        scale: T.float32,
        Y: T.Tensor((rows, width), "float8_e4m3fn"),
    ):
        with T.Kernel(cores) as core:
            x = T.alloc_shared((TILE_ROWS, width), "bfloat16")
            w = T.alloc_shared((width,), "float32")
            y = T.alloc_shared((TILE_ROWS, width), "float8_e4m3fn")
            T.copy(W, w)
            for turn in T.Pipelined(T.ceildiv(rows, cores * TILE_ROWS), num_stages=2):
                first = (turn * cores + core) * TILE_ROWS
                if first < rows:
                    T.copy(X[first : first + TILE_ROWS, :], x)
                    with T.SimdVF():
                        for row in T.serial(T.min(TILE_ROWS, rows - first)):
                            normalise(x, w, y, row, width, scale, eps)
                    T.copy(y, Y[first : first + TILE_ROWS, :])

    return main
