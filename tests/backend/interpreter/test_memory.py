"""Loads, stores, gathers and transfers against NumPy indexing."""

import numpy as np
import pytest

from tests.backend.harness import DTYPES, assert_same, kernel

ELEMENTS = ["f32", "f16", "ui8"]


def buffers(element):
    source = (np.arange(4096) % 251).astype(DTYPES[element])
    return source, np.full(4096, 255, source.dtype)


def moved(run, element, lanes, load, store, masked="", count=0):
    """What a load and then a store leave in a buffer that held 255."""
    vector, pointer, mask = f"vreg<{lanes}x{element}>", f"ptr<{element}, ub>", f"mask<{lanes}xpred>"
    text = kernel(
        f"%from: {pointer}, %to: {pointer}, %n: index, %blocks: i16",
        f"%m = vmi.create_mask %n : index -> {mask}",
        f"%x = vmi.vload {load} : {pointer} -> {vector}",
        f"vmi.{store} : {vector}, {pointer}{masked and f', {mask}'}",
    )
    return run(text, *buffers(element), count, 3)[1]


def placed(element, to, taken):
    source, want = buffers(element)
    want[np.ravel(to)] = source[np.ravel(taken)]
    return want


@pytest.mark.parametrize("lanes", [1, 4, 64, 256])
@pytest.mark.parametrize("element", ELEMENTS)
def test_a_masked_store_leaves_the_other_bytes(run, element, lanes):
    count = lanes - lanes // 3
    got = moved(run, element, lanes, "%from[%c32]", "vstore %x, %to[%c64], %m", "masked", count)
    assert_same(got, placed(element, 64 + np.arange(count), 32 + np.arange(count)))


@pytest.mark.parametrize("stride", ["%c96", "%n"])
@pytest.mark.parametrize(("lanes", "groups"), [(8, 8), (8, 2), (64, 8), (128, 2), (256, 8)])
@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.slow
def test_groups(run, element, lanes, groups, stride):
    rows, group = (
        np.add.outer(96 * np.arange(groups), np.arange(lanes // groups)),
        f"{{group = {groups}}}",
    )
    got = moved(
        run, element, lanes, f"%from[%c0], {stride} {group}", "vstore %x, %to[%c0]", count=96
    )
    assert_same(got, placed(element, np.arange(lanes), rows))
    got = moved(
        run, element, lanes, "%from[%c0]", f"vstore %x, %to[%c0], {stride} {group}", count=96
    )
    assert_same(got, placed(element, rows, np.arange(lanes)))


@pytest.mark.parametrize("element", ELEMENTS)
def test_broadcasting_loads(run, element):
    got = moved(run, element, 128, '%from[%c7] {dist_mode = "brc"}', "vstore %x, %to[%c0]")
    assert_same(got, placed(element, np.arange(128), [7] * 128))
    load = '%from[%c1], %c5 {dist_mode = "brc", group = 8}'
    got = moved(run, element, 128, load, "vstore %x, %to[%c0]")
    assert_same(got, placed(element, np.arange(128), 1 + 5 * (np.arange(128) // 16)))


@pytest.mark.parametrize(("lanes", "count"), [(8, 8), (64, 32), (256, 224)])
@pytest.mark.parametrize("element", ELEMENTS)
def test_block_strided_store(run, element, lanes, count):
    got = moved(
        run, element, lanes, "%from[%c0]", "vsstb %x, %to[%c32], %blocks, %m", "masked", count
    )
    block_lanes = 32 // got.itemsize
    block, lane = np.divmod(np.arange(count), block_lanes)
    assert_same(got, placed(element, 32 + 3 * block * block_lanes + lane, np.arange(count)))


@pytest.mark.parametrize("lanes", [2, 128])
def test_interleaving_access(run, lanes):
    vector, pointer = f"vreg<{lanes}xf32>", "ptr<f32, ub>"
    text = kernel(
        f"%from: {pointer}, %to: {pointer}",
        '%even, %odd = vmi.vload %from[%c0] {dist_mode = "dintlv"}',
        f"  : {pointer} -> {vector}, {vector}",
        'vmi.vstore %odd, %even, %to[%c0] {dist_mode = "dintlv"}',
        f"  : {vector}, {vector}, {pointer}",
    )
    positions = np.arange(2 * lanes)
    assert_same(run(text, *buffers("f32"))[1], placed("f32", positions, positions ^ 1))


@pytest.mark.parametrize("stride", [1, 5])
def test_a_grouped_store_to_bytes_keeps_the_low_byte(run, stride):
    text = kernel(
        "%from: ptr<i32, ub>, %to: ptr<ui8, ub>",
        "%x = vmi.vload %from[%c0] : ptr<i32, ub> -> vreg<8xi32>",
        f"vmi.vstore %x, %to[%c0], %c{stride} {{group = 8}} : vreg<8xi32>, ptr<ui8, ub>",
    )
    want = np.zeros(64, np.uint8)
    want[: 8 * stride : stride] = np.arange(1, 9)
    assert_same(run(text, np.arange(0x301, 0x309, dtype=np.int32), np.zeros(64, np.uint8))[1], want)


@pytest.mark.parametrize(("element", "size"), [("f32", 4096), ("f16", 100_000), ("ui8", 200_000)])
@pytest.mark.parametrize("gather", ["vgather", "vgatherb"])
def test_gather_and_scatter_reach_past_sixteen_bits(run, gather, element, size):
    vector, pointer = f"vreg<128x{element}>", f"ptr<{element}, ub>"
    rest = f"{pointer}, vreg<128xui32>, mask<128xpred>"
    text = kernel(
        f"%from: {pointer}, %to: {pointer}, %indices: ptr<ui32, ub>",
        "%m = vmi.create_mask %c100 : index -> mask<128xpred>",
        "%i = vmi.vload %indices[%c0] : ptr<ui32, ub> -> vreg<128xui32>",
        "%j = vmi.vload %indices[%c128] : ptr<ui32, ub> -> vreg<128xui32>",
        f"%x = vmi.{gather} %from, %i, %m : {rest} -> {vector}",
        f"vmi.vscatter %x, %to, %j, %m : {vector}, {rest}",
    )
    source = (np.arange(size) % 251).astype(DTYPES[element])
    taken, to = np.random.default_rng(0).permutation(size)[:256].reshape(2, 128)
    unit = source.itemsize if gather == "vgatherb" else 1
    indices = np.r_[taken * unit, to].astype(np.uint32)
    indices[[127, 255]] = 1 << 31  # an inactive lane may hold anything
    want = np.zeros_like(source)
    want[to[:100]] = source[taken[:100]]
    assert_same(run(text, source, np.zeros_like(source), indices)[1], want)


def test_transfers_take_bursts_loops_and_padding(run):
    sizes = "\n".join(f"%n{it} = arith.constant {it} : i64" for it in (0, 1, 2, 6, 20, 32, 64, 128))
    text = kernel(
        "%from: ptr<i16, gm>, %to: ptr<i16, gm>, %fill: i16",
        sizes,
        "%ub = pto.castptr %n64 : i64 -> ptr<i16, ub>",
        "pto.mte_gm_ub %from, %ub, %n0, %n6 nburst(%n2, %n20, %n32)",
        "  loop(%n2, %n128, %n64) pad(%fill)",
        "  : ptr<i16, gm>, ptr<i16, ub>, i64, i64, i64, i64, i64, loop i64, i64, i64, pad i16",
        "pto.barrier <PIPE_ALL>",
        "pto.mte_ub_gm %ub, %to, %n128 nburst(%n1, %n0, %n0)",
        "  : ptr<i16, ub>, ptr<i16, gm>, i64, i64, i64, i64",
    )
    got = run(text, np.arange(128, dtype=np.int16), np.zeros((4, 16), np.int16), -1)[1]
    assert got[:, :3].tolist() == [[0, 1, 2], [10, 11, 12], [64, 65, 66], [74, 75, 76]]
    assert (got[:, 3:] == -1).all()
