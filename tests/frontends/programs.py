"""Kernels with their expected diagnostics, for the static checker and the guards alike."""

from tests.frontends.kernels import JIT, ptodsl, tilelang

PTODSL = {
    "size": ptodsl("x = vmi.vload(floats, 0, size=96)  # error: lane-count"),
    "declared register": ptodsl("pass", "Row = vmi.vreg(32, pto.f32)  # error: lane-count"),
    "declared mask": ptodsl("pass", "Live = vmi.mask(48)  # error: lane-count"),
    "64-bit register": ptodsl("""
        longs = pto.castptr(pto.i64(0), pto.ptr(pto.i64, "ub"))
        x = vmi.vload(longs, 0, size=64)  # error: register-element
    """),
    "64-bit scalar": ptodsl("x = vmi.vbrc(pto.i64(1), size=64)  # error: register-element"),
    "derived lanes": ptodsl("""
        scale = vmi.vcmax(vmi.vload(floats, 0, size=64), full, group=8)
        packed = vmi.vinterpret_cast(scale, pto.si8)  # error: lane-count
    """),
    "element": ptodsl("y = vmi.vexp(vmi.vload(ints, 0, size=64))  # error: element-type"),
    "mask": ptodsl("y = vmi.vexp(vmi.vload(floats, 0, size=128), full)  # error: mask-lanes"),
    "aliases": ptodsl(
        "y = P.vmi.vcvt(ops.vload(floats, 0, size=64), half)\nops.vnot(y)  # error: element-type",
        "import ptodsl.pto as P\nfrom ptodsl.pto import f16 as half, vmi as ops",
    ),
    "global memory": ptodsl(
        "x = vmi.vload(source, 0, size=64)  # error: memory-space",
        parameters='source: pto.ptr(pto.f32, "gm")',
    ),
    "pointer arithmetic": ptodsl("""
        x = vmi.vload(pto.addptr(halves, 128), 0, size=64)
        vmi.vstore(x, floats, 0)  # error: memory-element
    """),
    "tile": ptodsl("""
        tile = pto.alloc_tile(shape=[1, 64], dtype=pto.si32, addr=pto.const(0, dtype=pto.i64))
        y = vmi.vsqrt(vmi.vload(tile.as_ptr(), 0, size=64))  # error: element-type
    """),
    "scalar on either side": ptodsl("""
        x = vmi.vload(floats, 0, size=64)
        vmi.vstore(vmi.vmul(2.0, vmi.vadd(x, 1, full), full), floats, 0)
    """),
    "scalar without a mask": ptodsl("""
        x = vmi.vload(floats, 0, size=64)
        y = vmi.vadd(x, 1.0)  # error: missing-argument
    """),
    "implicit saturate": ptodsl("""
        vmi.vstore(vmi.vcvt(vmi.vload(floats, 0, size=64), pto.f16), halves, 0)
    """),
    "reassoc": ptodsl("y = vmi.vcadd(vmi.vload(floats, 0, size=64), full)  # error: reassoc"),
    "pair": ptodsl("""
        even, odd = vmi.vload(halves, 0, size=128, dist_mode="dintlv")
        y = vmi.vnot(odd)  # error: element-type
    """),
    "wrong keyword": ptodsl("x = vmi.vload(floats, 0, lanes=64)  # error: argument-conflict"),
    "constexpr branch": ptodsl(
        """
        x = vmi.vload(floats, 0, size=64)
        if pto.const_expr(MODE == "bits"):
            x = vmi.vnot(x)
        elif MODE == "sum":
            x = vmi.vcadd(x, full)  # error: reassoc
        """,
        parameters='*, MODE: pto.const_expr = "bits"',
        after='kernel.compile(MODE="sum")',
    ),
    "run-time branch": ptodsl(
        """
        if count > 0:
            y = vmi.vexp(vmi.vload(ints, 0, size=64))  # error: element-type
        """,
        parameters="count: pto.i32",
    ),
    "explicit branch": ptodsl(
        """
        with pto.if_(count > 0) as branch:
            with branch.then_:
                branch.assign(x=vmi.vload(ints, 0, size=64))
            with branch.else_:
                branch.assign(x=vmi.vload(ints, 64, size=64))
        y = vmi.vexp(branch.x)  # error: element-type
        """,
        parameters="count: pto.i32",
    ),
    "branches of two types": ptodsl(
        """
        if count > 0:
            x = vmi.vload(floats, 0, size=64)
        else:
            x = vmi.vload(floats, 0, size=128)  # error: type-mismatch
            vmi.vstore(x, floats, 256)
        vmi.vstore(x, floats, 0)
        """,
        parameters="count: pto.i32",
    ),
    "name that is used again for another type": ptodsl(
        """
        x = vmi.vload(halves, 0, size=128)
        vmi.vstore(x, halves, 128)
        for row in range(4):
            x = vmi.vload(floats, row * 64, size=64)
            vmi.vstore(x, floats, 1024)
        if count > 0:
            x = vmi.vload(ints, 0, size=64)
            vmi.vstore(x, ints, 64)
        """,
        parameters="count: pto.i32",
    ),
    "branch that changes a type": ptodsl(
        """
        x = vmi.vload(floats, 0, size=64)
        if count > 0:
            x = vmi.vload(floats, 0, size=128)  # error: type-mismatch
        vmi.vstore(x, floats, 0)
        """,
        parameters="count: pto.i32",
    ),
    "explicit branches of two types": ptodsl(
        """
        with pto.if_(count > 0) as branch:
            with branch.then_:
                branch.assign(x=vmi.vload(floats, 0, size=64))
            with branch.else_:
                branch.assign(x=vmi.vload(halves, 0, size=64))  # error: type-mismatch
        """,
        parameters="count: pto.i32",
    ),
    "fewer indices than lanes": ptodsl("""
        x, at = vmi.vload(floats, 0, size=128), vmi.vload(ints, 0, size=64)
        y = vmi.vselr(x, at)  # error: op-lanes
    """),
    "computed scalar": ptodsl(
        """
        x = vmi.vload(floats, 0, size=64)
        y = vmi.vadd(x, scalar.sqrt(bias))  # error: missing-argument
        """,
        "from ptodsl import scalar",
        "bias: pto.f32",
    ),
    "unrolled loop": ptodsl("""
        for step in pto.static_range(3):
            x = vmi.vload(floats, 0, size=128 >> step)  # error: lane-count
    """),
    "carried value": ptodsl(
        """
        total = vmi.vbrc(pto.f32(0), size=64)
        for row in range(count):
            total = vmi.vadd(total, vmi.vload(floats, row * 64, size=64))
        vmi.vstore(total, floats, 0)
        """,
        parameters="count: pto.i32",
    ),
    "carried value of another size": ptodsl(
        """
        total = vmi.vbrc(pto.f32(0), size=128)
        for row in range(count):
            total = vmi.vadd(total, vmi.vload(floats, row * 64, size=64))  # error: lane-mismatch
        """,
        parameters="count: pto.i32",
    ),
    "explicit loop": ptodsl("""
        loop = pto.for_(0, 4, step=1).carry(total=vmi.vbrc(pto.si32(0), size=64))
        with loop:
            loop.update(total=vmi.vadd(loop.total, loop.total))
        y = vmi.vln(loop.final("total"))  # error: element-type
    """),
    "function of the IR": ptodsl(
        "store(vmi.vload(ints, 0, size=64), ints)",
        """
        @pto.func
        def store(x: vmi.vreg(64, pto.si32), where) -> None:
            vmi.vstore(vmi.vexp(x), where, 0)  # error: element-type
        """,
    ),
    "between ops": ptodsl("""
        few = vmi.vload(floats, 0, size=8)
        total = vmi.vcadd(few, vmi.create_mask(8, size=8), reassoc=True)  # error: layout-conflict
        vmi.vstore(total, floats, 0)
    """),
    "tile gather": f"""\
from ptodsl import pto
{JIT.replace("a5", "a3")}
def kernel():
    source = pto.alloc_tile(shape=[1, 64], dtype=pto.f32, addr=pto.const(0, dtype=pto.i64))
    where = pto.alloc_tile(shape=[1, 64], dtype=pto.f32, addr=pto.const(256, dtype=pto.i64))
    result = pto.alloc_tile(shape=[1, 64], dtype=pto.f32, addr=pto.const(512, dtype=pto.i64))
    pto.tile.gather(source, result, indices=where, tmp=where)  # error: offset-type
kernel.compile()
""",
}

_LOAD = "x = T.vmi.vload(floats[0], size=64)\n"
_FP4 = (
    'packed = T.alloc_shared((1024,), "float4_e2m1fn")\nwide = T.alloc_shared((1024,), "bfloat16")'
)

TILELANG = {
    "size": tilelang("x = T.vmi.vload(floats[0], size=32)  # error: lane-count"),
    "variable": tilelang("""
        acc = T.vmi.alloc_var("float32", size=48)  # error: lane-count
        T.vmi.vstore(acc, floats[0])
    """),
    "variable of another type": tilelang("""
        acc = T.vmi.alloc_var("float32", size=64)
        acc = T.vmi.vload(floats[0], size=128)  # error: type-mismatch
    """),
    "carried variable": tilelang("""
        acc = T.vmi.alloc_var("float32", size=64)
        acc = T.vmi.vbrc(T.float32(0), size=64)
        for row in T.serial(4):
            acc = T.vmi.vadd(acc, T.vmi.vload(floats[row * 64], size=64))
        T.vmi.vstore(acc, floats[0])
    """),
    "remainder of a negative number": tilelang("""
        for row in T.serial(16):
            T.vmi.vstore(T.vmi.vload(halves[(row - 1) % 16 * 64], size=64), halves[row * 64])
            T.simd.mem_bar("VST_VLD")
    """),
    "explicit branch": tilelang("""
        for row in T.serial(20):
            with T.If(row < 16), T.Then():
                T.vmi.vstore(T.vmi.vload(floats[row * 64], size=64), floats[row * 64])
    """),
    "array": tilelang("""
        rows = T.vmi.alloc_local((2,), T.vmi.vreg(64, "int32"))
        rows[0] = T.vmi.vload(ints[0], size=64)
        T.vmi.vstore(T.vmi.vexp(rows[0]), ints[0])  # error: element-type
    """),
    "array of an illegal type": tilelang("""
        rows = T.vmi.alloc_local((2,), T.vmi.vreg(16, "int32"))  # error: lane-count
        T.vmi.vstore(rows[1], ints[0])
    """),
    "one lane": tilelang(
        _LOAD + "largest = T.vmi.vcmax(x, T.vmi.create_mask(64, size=64))\n"
        "T.vmi.vstore(T.vmi.vsub(x, T.vmi.vbrc(largest, size=64)), floats[0])"
    ),
    "one lane beside many": tilelang(
        _LOAD + "largest = T.vmi.vcmax(x, T.vmi.create_mask(64, size=64))\n"
        "y = T.vmi.vmula(x, x, largest, T.vmi.create_mask(64, size=64))  # error: lane-mismatch"
    ),
    "pair": tilelang(
        _LOAD + "low, high = T.vmi.vintlv(x, x, T.vmi.create_mask(64, size=64))\n"
        "T.vmi.vstore(T.vmi.vnot(high), floats[0])  # error: element-type"
    ),
    "float64": tilelang(
        "x = T.vmi.vload(doubles[0], size=64)  # error: register-element",
        buffers='doubles = T.alloc_shared((64,), "float64")',
    ),
    "global memory": tilelang("x = T.vmi.vload(X[0], size=64)  # error: memory-space"),
    "another scope": tilelang(
        "x = T.vmi.vload(far[0], size=64)  # error: memory-space",
        buffers='far = T.alloc_shared((64,), "float32", scope="shared.l1")',
    ),
    "view": tilelang(
        "y = T.vmi.vexp(T.vmi.vload(bits[0], size=64))  # error: element-type",
        buffers='bits = T.view(floats, (1024,), "uint32")',
    ),
    "tensor over a buffer": tilelang(
        "T.vmi.vstore(T.vmi.vload(rows[3, 0], size=64), floats[0])",
        buffers='rows = T.Tensor((16, 64), "float32", floats.data)',
    ),
    "strided tensor over a buffer": tilelang(
        "y = T.vmi.vexp(T.vmi.vload(bits[1, 0], size=64))  # error: element-type",
        buffers='bits = T.StridedTensor((8, 64), (128, 1), "uint32", data=floats.data)',
    ),
    "FP4 in": tilelang(
        'T.vmi.vstore(T.vmi.vcvt(T.vmi.vload(packed[0], size=128), "bfloat16"), wide[0])',
        buffers=_FP4,
    ),
    "FP4 out": tilelang(
        'y = T.vmi.vcvt(T.vmi.vload(wide[0], size=256), "float4_e2m1fn")\n'
        "T.vmi.vstore(y, packed[0], T.vmi.create_mask(128, size=128))",
        buffers=_FP4,
    ),
    "FP4 out in half the lanes": tilelang(
        'y = T.vmi.vcvt(T.vmi.vload(wide[0], size=64), "float4_e2m1fn")  # error: lane-count',
        buffers=_FP4,
    ),
    "macro": tilelang(
        "T.vmi.vstore(root(T.vmi.vload(ints[0], size=64)), ints[0])",
        """
        @T.macro
        def root(value):
            result = T.vmi.vsqrt(value)  # error: element-type
            return result
        """,
    ),
    "op round a macro": tilelang(
        "y = T.vmi.vln(load(ints))  # error: element-type",
        """
        @T.macro
        def load(buffer):
            return T.vmi.vload(buffer[0], size=64)
        """,
    ),
    "plain helper": tilelang(
        "y = root(T.vmi.vload(ints[0], size=64))",
        """
        def root(value):
            return T.vmi.vsqrt(value)  # error: element-type
        """,
    ),
    "limit of a dtype": tilelang("""
        low = T.vmi.vbrc(T.min_value(ints.dtype), size=64)
        y = T.vmi.vexp(low)  # error: element-type
    """),
    "cast of a counter": tilelang("""
        for i in T.serial(4):
            y = T.vmi.vnot(T.vmi.vbrc(i.astype("float16"), size=64))  # error: element-type
    """),
    "dtype of torch": tilelang(
        "x = T.vmi.vcvt(T.vmi.vload(b[0], size=64), torch.float32)\n"
        "y = T.vmi.vnot(x)  # error: element-type",
        "import torch",
        "b = T.alloc_shared((64,), torch.float16)",
    ),
    "branch on a register's dtype": tilelang("""
        x = T.vmi.vload(floats[0], size=64)
        if x.dtype == "int32x64" or floats.scope() == "global":
            x = T.vmi.vnot(x)
        T.vmi.vstore(x, floats[0], T.vmi.create_mask(3, size=x.dtype.lanes))
    """),
    "dead branch": tilelang(
        _LOAD + "if BITS:\n    x = T.vmi.vnot(x)\nT.vmi.vstore(x, floats[0])", "BITS = False"
    ),
    "run-time branch": tilelang("""
        for row in T.serial(4):
            if row > 1:
                y = T.vmi.vexp(T.vmi.vload(ints[0], size=64))  # error: element-type
    """),
    "between ops": tilelang("""
        few = T.vmi.vload(floats[0], size=8)
        mask = T.vmi.create_mask(8, size=8)
        total = T.vmi.vcadd(few, mask, reassoc=True)  # error: layout-conflict
        T.vmi.vstore(total, floats[0])
    """),
}
