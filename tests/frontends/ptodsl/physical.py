"""PTODSL kernels of physical ops, copies and flags. Each is marked with what it earns."""

from tests.frontends.kernels import ptodsl

GM = 'source: pto.ptr(pto.f32, "gm"), n: pto.i32'
TILE = "tile = pto.alloc_tile(shape=[4, 64], dtype=pto.f32, addr=pto.i64(32768))\n"


def kernel(body):
    start = 'b16, b32 = pto.pset_b16("PAT_ALL"), pto.pset_b32(pto.PAT.ALL)\n'
    loads = "x, h, k = pto.vlds(floats, 0), pto.vlds(halves, 0), pto.vlds(ints, 0)\n"
    return ptodsl(start + loads + body, "", GM).replace("    full = ", "    # ")


def stored(expression, mark="", into="floats", mask="b32"):
    return kernel(f"y = {expression}  {mark}\npto.vsts(y, {into}, 1024, {mask})")


def copy(arguments, mark=""):
    return ptodsl(f"pto.mte_gm_ub({arguments})  {mark}", parameters=GM)


PHYSICAL = {
    "element": stored("pto.vexp(k, b32)", "# error: no-instruction", "ints"),
    "mask": stored("pto.vadd(x, x, b16)", "# error: mask-width"),
    "a literal takes the element": stored("pto.vmuls(h, 2, b16)", into="halves", mask="b16"),
    "vdup follows the mask": stored(
        "pto.vadd(h, pto.vdup(1.5, b16), b16)", into="halves", mask="b16"
    ),
    "vbr makes f32": stored("pto.vadd(x, pto.vbr(1.5), b32)"),
    "vbr makes i32": stored("pto.vadd(x, pto.vbr(1), b32)", "# error: element-mismatch"),
    "a count is recast": stored("pto.vshl(k, pto.vbitcast(k, pto.ui32), b32)", into="ints"),
    "words in any case": stored(
        'pto.vcvt(h, pto.f32, pto.pge_b16("vl8"), part="even")',
    ),
    "a word that is none": stored('pto.vlds(floats, 0, dist="PK_B32")', "# error: distribution"),
    "comparison": stored("pto.vsel(x, x, pto.vcmps(x, 0, b32, pto.CmpMode.LT))"),
    "a named result": stored("pto.vadd(x, pto.vlds(ints, 0, pto.vreg_type(64, pto.f32)), b32)"),
    "a recast mask": stored("pto.vabs(x, pto.pbitcast(b16, pto.mask_b32))"),
    "a counted mask": kernel(
        "live, rest = pto.make_mask(pto.f32, n)\n"
        "pto.vsts(x, floats, 1024, live)\n"
        "pto.vsts(x, floats, 2048, pto.make_mask(pto.f16, rest))  # error: mask-width"
    ),
    "a mask of a pattern": stored('pto.vexp(x, pto.make_mask(pto.f32, "ALL"))'),
    "an updated pointer": kernel(
        'y, rest = pto.vlds(floats, 64, post_update="ON")\npto.vsts(y, rest, 1024, b32)'
    ),
    "composed": stored("pto.vaddrelu(pto.vrsqrt(x, b32), pto.vsubs(x, 1.0, b32), b32)"),
    "composed with a scalar": stored("pto.vands(k, 255, b32)", into="ints"),
    "slices of a tile": kernel(TILE + "pto.vsts(pto.vlds(tile[1, 0:]), tile[2, 0:], b32)"),
    "a column of a tile": kernel(TILE + "pto.vsts(x, tile[1, 3:], b32)  # error: unaligned-offset"),
    "past UB": kernel("pto.vsts(x, floats, 1 << 20, b32)  # error: out-of-bounds"),
    "copy": copy("source, floats, 0, 64, nburst=(2, 64, 64), loops=[(2, 128, 128)], pad=(0.0,)"),
    "copy the wrong way": copy(
        "floats, source, 0, 64, nburst=(1, 0, 0)", "# error: copy-direction"
    ),
    "copy in loops past UB": copy(
        "source, floats, 0, 64, nburst=(1, 0, 0), loops=[(2, 64, 1 << 20)]",
        "# error: out-of-bounds",
    ),
    "a fraction for integers": stored("pto.vmuls(k, 1.5, b32)", "# error: scalar-type", "ints"),
    "an integer for floats": stored("pto.vadds(x, n, b32)", "# error: scalar-type"),
    "the seed of an unused comparison": kernel('pto.vcmp(x, x, b16, "lt")  # error: mask-width'),
    "bytes of FP8": kernel(
        "fp8 = pto.vbitcast(x, pto.f8e4m3)\npto.vintlv(fp8, fp8)  # error: element-type"
    ),
    "lock": ptodsl('pto.get_buf("V", 32)  # error: attribute-value'),
    "flag between cores": ptodsl('pto.set_cross_block("MTE3", 16)  # error: attribute-value'),
    "event": ptodsl('pto.set_flag("V", "MTE3", event_id=8)  # error: attribute-value'),
    "computed event and locks": ptodsl(
        """
        for step in range(4):
            pto.set_flag(pto.Pipe.V, "MTE3", event_id=step % 2)
            pto.wait_flag("PIPE_V", pto.Pipe.MTE3, event_id=step % 2)
            pto.get_buf("V", step % 2)
            pto.rls_buf("V", step % 2)
        pto.get_buf("MTE2", 3)
        pto.rls_buf("MTE2", 3)
        pto.pipe_barrier("ALL")
        """
    ),
}
