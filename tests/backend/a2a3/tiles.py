"""Builds tile-level kernels for A3."""

from typing import NamedTuple

import numpy as np

from tests.backend.harness import DTYPES


class Tile(NamedTuple):
    name: str
    type: str
    element: str
    valid: tuple[int, int]
    address: int

    def zeros(self):
        return np.zeros(self.valid, DTYPES[self.element])


class TileKernel:
    """Each load and store adds a pointer argument. Tiles lie 256 bytes apart."""

    def __init__(self):
        self.lines, self.parameters, self._free = [], [], 512

    def tile(self, name, element, rows, cols, pitch=None):
        pitch = pitch or cols
        valid = f", valid={rows}x{cols}" if pitch != cols else ""
        type = f"!pto.tile_buf<vec, {rows}x{pitch}x{element}{valid}>"
        tile = Tile(f"%{name}", type, element, (rows, cols), self._free)
        self.lines += [
            f"%{name}_at = arith.constant {tile.address} : i64",
            f"%{name} = pto.alloc_tile addr = %{name}_at : {type}",
        ]
        self._free += rows * pitch * np.dtype(DTYPES[element]).itemsize + 256
        return tile

    def _view(self, tile, pointer):
        at, (rows, cols) = f"%g{len(self.lines)}", tile.valid
        if pointer is None:
            self.parameters.append(f"{(pointer := at)}: !pto.ptr<{tile.element}, gm>")
        whole = f"!pto.tensor_view<?x?x{tile.element}>"
        part, sizes = f"!pto.partition_tensor_view<{rows}x{cols}x{tile.element}>", f"[{at}r, {at}c]"
        self.lines += [
            f"{at}r = arith.constant {rows} : index",
            f"{at}c = arith.constant {cols} : index",
            f"{at}v = pto.make_tensor_view {pointer}, shape = {sizes}, strides = [{at}c, %c1]"
            f" : {whole}",
            f"{at}p = pto.partition_view {at}v, offsets = [%c0, %c0], sizes = {sizes}"
            f" : {whole} -> {part}",
        ]
        return f"{at}p : {part}", pointer

    def load(self, tile, pointer=None):
        view, pointer = self._view(tile, pointer)
        self.lines.append(f"pto.tload ins({view}) outs({tile.name} : {tile.type})")
        return pointer

    def store(self, tile, pointer=None):
        view, pointer = self._view(tile, pointer)
        self.lines.append(f"pto.tstore ins({tile.name} : {tile.type}) outs({view})")
        return pointer

    def gather(self, op, *tiles):
        *inputs, dst = tiles
        names, types = ", ".join(it.name for it in inputs), ", ".join(it.type for it in inputs)
        self.lines.append(f"pto.{op} ins({names} : {types}) outs({dst.name} : {dst.type})")

    @property
    def text(self):
        return "\n".join(
            [
                'module attributes {pto.target_arch = "a3", '
                "pto.kernel_kind = #pto.kernel_kind<vector>} {",
                f"func.func @gather({', '.join(self.parameters)}) attributes {{pto.aicore}} {{",
                "%c0 = arith.constant 0 : index",
                "%c1 = arith.constant 1 : index",
                *self.lines,
                "return",
                "}\n}\n",
            ]
        )


class Case(NamedTuple):
    text: str
    #: The source, the offsets or indices, and the destination.
    tiles: tuple[Tile, Tile, Tile]
    arguments: tuple[np.ndarray, ...]
    want: np.ndarray


def _case(op, kernel, tiles, numbers, reference, rng):
    src, second, dst = tiles[0], tiles[1], tiles[-1]
    kernel.load(src)
    kernel.load(second)
    kernel.gather(op, *tiles)
    kernel.store(dst)
    source = rng.integers(1, 250, src.valid).astype(DTYPES[src.element])
    arguments = source, numbers.astype(np.int32), dst.zeros()
    return Case(kernel.text, (src, second, dst), arguments, reference(source))


def block_gather(element, rows, cols, pitch=None, seed=0):
    rng, kernel = np.random.default_rng(seed), TileKernel()
    block = 32 // np.dtype(DTYPES[element]).itemsize
    addresses = -(-cols // block // 8) * 8
    tiles = [
        kernel.tile("src", element, rows, cols),
        kernel.tile("off", "i32", rows, addresses),
        kernel.tile("dst", element, rows, cols, pitch),
    ]
    picks = rng.integers(0, rows * cols // block, (rows, addresses))

    def reference(source):
        return source.reshape(-1, block)[picks].reshape(rows, -1)[:, :cols]

    return _case("tgatherb", kernel, tiles, 32 * picks, reference, rng)


def index_gather(element, rows, cols, pitch=None, seed=0):
    rng, kernel = np.random.default_rng(seed), TileKernel()
    tiles = [
        kernel.tile("src", element, rows, cols),
        kernel.tile("idx", "i32", rows, cols),
        kernel.tile("tmp", "i32", rows, cols, pitch),
        kernel.tile("dst", element, rows, cols),
    ]
    picks = rng.integers(0, rows * cols, (rows, cols))
    return _case("tgather", kernel, tiles, picks, lambda source: source.ravel()[picks], rng)
