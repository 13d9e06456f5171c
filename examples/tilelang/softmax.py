"""A legal TileLang kernel: the softmax of each row."""

import tilelang
import tilelang.ascend.language as T


@T.macro
def exponentials(row, mask, lanes):
    largest = T.vmi.vbrc(T.vmi.vcmax(row, mask), size=lanes)
    return T.vmi.vexp(T.vmi.vsub(row, largest))


def softmax(rows, width, dtype="float32"):
    @T.prim_func
    def main(X: T.Tensor((rows, width), dtype), Y: T.Tensor((rows, width), dtype)):
        with T.Kernel(1):
            x_ub = T.alloc_shared((rows, width), dtype)
            y_ub = T.alloc_shared((rows, width), dtype)
            T.copy(X, x_ub)
            with T.SimdVF():
                mask = T.vmi.create_mask(width, size=width)
                for r in T.serial(rows):
                    row = T.vmi.vload(x_ub[r, 0], size=width)
                    powers = exponentials(row, mask, width)
                    total = T.vmi.vcadd(powers, mask, reassoc=True)
                    T.vmi.vstore(T.vmi.vdiv(powers, T.vmi.vbrc(total, size=width)), y_ub[r, 0])
            T.copy(y_ub, Y)

    return main


if __name__ == "__main__":
    print(tilelang.lower(softmax(16, 128), target="pto").kernel_source)
