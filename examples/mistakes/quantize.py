"""A PTODSL kernel with an error: eight scales, viewed as bytes, make a register of 32 lanes."""

from ptodsl import pto


@pto.jit(target="a5", mode="explicit", kernel_kind="vector")
def pack_scales():
    values = pto.castptr(pto.i64(0), pto.ptr(pto.f32, "ub"))
    out = pto.castptr(pto.i64(4096), pto.ptr(pto.si8, "ub"))
    mask = pto.vmi.create_mask(64, size=64)
    x = pto.vmi.vload(values, 0, size=64)
    scale = pto.vmi.vcmax(x, mask, group=8)
    packed = pto.vmi.vinterpret_cast(scale, pto.si8)
    pto.vmi.vstore(packed, out, 0)


if __name__ == "__main__":
    pack_scales.compile()
