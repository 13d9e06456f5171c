"""A legal PTODSL kernel: it scales each row by its largest magnitude, and stores it as f16."""

from ptodsl import pto

ROWS = 16


def normalised(row, mask, lanes):
    largest = pto.vmi.vcmax(pto.vmi.vabs(row), mask)
    return pto.vmi.vdiv(row, pto.vmi.vbrc(largest, size=lanes))


@pto.jit(target="a5", mode="explicit", kernel_kind="vector")
def scale_rows(*, WIDTH: pto.const_expr = 64):
    source = pto.castptr(pto.i64(0), pto.ptr(pto.f32, "ub"))
    result = pto.castptr(pto.i64(ROWS * WIDTH * 4), pto.ptr(pto.f16, "ub"))
    mask = pto.vmi.create_mask(WIDTH, size=WIDTH)
    for r in range(ROWS):
        row = pto.vmi.vload(source, r * WIDTH, size=WIDTH)
        halves = pto.vmi.vcvt(normalised(row, mask, WIDTH), pto.f16)
        pto.vmi.vstore(halves, result, r * WIDTH)


if __name__ == "__main__":
    print(scale_rows.compile(WIDTH=128).mlir_text())
