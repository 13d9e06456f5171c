"""Seeded random kernels. The rules decide which of the proposed ops are legal."""

from __future__ import annotations

import random
from typing import NamedTuple

import numpy as np

from ptoas_check import check_op
from ptoas_check.backend.target.encodings import element_named
from tests.backend.harness import SETTINGS

INTEGERS = [f"{sign}{bits}" for sign in ("si", "ui", "i") for bits in (8, 16, 32)]
ARITHMETIC = [*INTEGERS, *["f32", "f16", "bf16"] * 2]
ELEMENTS = [*ARITHMETIC, "f8E4M3FN", "f8E5M2"]
LANES = [1, 2, 4, 8, 64, 64, 128, 128, 256, 256, 16, 32, 96, 512]
INPUT_BYTES, SLOT_BYTES, SLOTS = 16384, 8192, 24

_UNARY = ["vneg", "vabs", "vrelu", "vsqrt", "vexp", "vln", "vnot"]
_BINARY = ["vadd", "vsub", "vmul", "vdiv", "vmax", "vmin", "vand", "vor", "vxor", "vshl", "vshr"]


class Ssa(NamedTuple):
    name: str
    type: str
    lanes: int = 0
    element: str = ""

    @property
    def bytes(self):
        return element_named(self.element).bytes


def vreg(lanes, element):
    return Ssa("", f"!pto.vmi.vreg<{lanes}x{element}>", lanes, element)


def mask_of(lanes):
    return Ssa("", f"!pto.vmi.mask<{lanes}xpred>", lanes)


class RandomKernel:
    """`text` takes an input buffer, an output buffer and a zero that the compiler cannot see."""

    def __init__(self, seed, steps=10):
        self._random = random.Random(seed)
        self._lines, self._vectors, self._masks = [], [], []
        self._names = self._slots = self._depth = 0
        self._load()
        for _ in range(steps):
            self._step()
        for vector in self._vectors[::-1]:
            self._store(vector, plain=True)
        self.text = _FRAME.replace("BODY", "\n".join(self._lines))
        self.arguments = _inputs(seed), np.full(SLOTS * SLOT_BYTES, 0xA5, np.uint8), 0

    def _step(self):
        makers = [self._load, self._lane_wise, self._fused, self._convert, self._reduce]
        makers += [self._broadcast, self._shuffle, self._indexed, self._store, self._region]
        self._random.choice(makers)(self._random.choice(self._vectors[-4:]))

    def _named(self, like):
        self._names += 1
        return like._replace(name=f"%v{self._names}")

    def _define(self, like, text):
        value = self._named(like)
        self._lines.append(f"{value.name} = {text}")
        return value

    def _keep(self, values):
        self._vectors += [value for value in values if "vreg" in value.type]
        self._masks += [value for value in values if "mask" in value.type]
        return values

    def _op(self, name, operands, results, keep=True, **attributes):
        """Nothing is added, and nothing returned, if the op is illegal."""
        types, result_types = ([value.type for value in each] for each in (operands, results))
        verdict = check_op(
            name, types, attributes=attributes, results=result_types, settings=SETTINGS
        )
        if any(found.severity == "error" for found in verdict.diagnostics):
            return []
        made = [self._named(result) for result in results]
        names, uses = (", ".join(value.name for value in each) for each in (made, operands))
        signature = f"({', '.join(types)}) -> ({', '.join(result_types)})"
        text = f'"pto.vmi.{name}"({uses}) {_dictionary(attributes)} : {signature}'
        self._lines.append(f"{names} = {text}" if made else text)
        return self._keep(made) if keep else made

    def _index(self, number):
        constant = self._define(Ssa("", "index"), f"arith.constant {number} : index")
        if self._random.random() < 0.7:
            return constant
        return self._define(constant, f"arith.addi {constant.name}, %zero : index")

    def _scalar(self, element, number=None):
        number = self._random.randint(-3, 9) if number is None else number
        if element_named(element).is_float:
            return self._define(Ssa("", element), f"arith.constant {number * 0.75} : {element}")
        signless = element.lstrip("su")
        value = self._define(Ssa("", signless), f"arith.constant {number} : {signless}")
        if signless == element:
            return value
        cast = f"builtin.unrealized_conversion_cast {value.name} : {signless} to {element}"
        return self._define(Ssa("", element), cast)

    def _pointer(self, element, address):
        at = self._define(Ssa("", "i64"), f"arith.constant {address} : i64")
        type = f"!pto.ptr<{element}, ub>"
        return self._define(Ssa("", type), f"pto.castptr {at.name} : i64 -> {type}")

    def _slot(self, element):
        self._slots += 1
        return self._pointer(element, INPUT_BYTES + self._slots % SLOTS * SLOT_BYTES)

    def _groups(self, lanes):
        return self._random.choice([count for count in (1, 2, 4, 8) if lanes % count == 0])

    def _offset(self, size, vector):
        """A small offset that rows of `size` lanes may have."""
        unit = 1 if size * vector.bytes % 32 else 32 // vector.bytes
        return unit * self._random.choice([0, 0, 1, 3, 8])

    def _mask(self, lanes):
        choice, known = self._random.random(), [it for it in self._masks if it.lanes == lanes]
        if known and choice < 0.35:
            return self._random.choice(known)
        if known and choice < 0.5:
            name = self._random.choice(["vand", "vor", "vxor", "vnot"])
            operands = self._random.choices(known, k=1 if name == "vnot" else 2)
            return self._op(name, operands, [mask_of(lanes)])[0]
        groups = self._groups(lanes) if choice < 0.7 else 1
        size = lanes // groups
        count = self._index(
            self._random.choice([size, size, 0, size + 5, -2, *[self._random.randint(0, size)] * 5])
        )
        shape = {"num_groups": groups, "group_size": size} if groups > 1 else {}
        return self._op(
            "create_group_mask" if shape else "create_mask", [count], [mask_of(lanes)], **shape
        )[0]

    def _like(self, vector):
        same = [value for value in self._vectors if value.type == vector.type and value != vector]
        return self._random.choice(same) if same else self._load(like=vector)

    def _load(self, _=None, like=None):
        choose = self._random.choice
        like = like or vreg(choose(LANES), choose(ELEMENTS))
        mode = choose(["", "", "", "brc", "dintlv", "group", "group", "group brc"])
        groups = self._groups(like.lanes) if "group" in mode else 1
        size = 1 if "brc" in mode else like.lanes // groups * (2 if mode == "dintlv" else 1)
        attributes = {"dist_mode": mode.split()[-1]} if mode not in ("", "group") else {}
        pointer = self._pointer(like.element, 32 * self._random.randrange(256))
        head = f"{pointer.name}[{self._index(self._offset(size, like)).name}]"
        if "group" in mode:
            head += f", {self._index(choose([0, size]) + self._offset(size, like)).name}"
            attributes["group"] = groups
        made = [self._named(like) for _ in range(2 if mode == "dintlv" else 1)]
        names, types = (", ".join(part) for part in zip(*(it[:2] for it in made), strict=True))
        self._lines.append(
            f"{names} = pto.vmi.vload {head} {_dictionary(attributes)} : {pointer.type} -> {types}"
        )
        return self._keep(made)[-1]

    def _store(self, vector, plain=False):
        mode = "" if plain else self._random.choice(["mask", "group", "blocks", "pair"])
        groups = self._groups(vector.lanes) if mode == "group" else 1
        values = [vector, self._like(vector)] if mode == "pair" else [vector]
        size, pointer = vector.lanes // groups * len(values), self._slot(vector.element)
        offset = self._index(self._offset(32 if mode == "blocks" else size, vector))
        rest, typed, attributes = [], [*values, pointer], {}
        if mode == "group":
            rest, attributes = [self._index(size + self._offset(size, vector))], {"group": groups}
        elif mode:
            typed.append(self._mask(vector.lanes))
            rest = [self._scalar("i16", self._random.randint(1, 3))] * (mode == "blocks") + typed[
                -1:
            ]
            attributes = {"dist_mode": "dintlv"} if mode == "pair" else {}
        operands = [
            *(it.name for it in values),
            f"{pointer.name}[{offset.name}]",
            *(it.name for it in rest),
        ]
        self._lines.append(
            f"pto.vmi.{'vsstb' if mode == 'blocks' else 'vstore'} {', '.join(operands)} "
            f"{_dictionary(attributes)} : {', '.join(it.type for it in typed)}"
        )

    def _lane_wise(self, x):
        if x.element not in ARITHMETIC:
            return
        choose, mask = self._random.choice, self._mask(x.lanes)
        optional = [mask] * choose([0, 1])
        self._op(choose(_UNARY), [x, *optional], [x])
        self._op(choose(_BINARY), [x, self._like(x), *optional], [x])
        self._op(
            choose(["vadds", "vmuls", "vmaxs", "vmins"]), [x, self._scalar(x.element), mask], [x]
        )
        self._op(choose(["vshls", "vshrs"]), [x, self._scalar("i16", choose([1, 7])), mask], [x])
        relation = choose(["eq", "ne", "lt", "le", "gt", "ge", "one", "olt"])
        name, rhs = choose([("vcmp", self._like(x)), ("vcmps", self._scalar(x.element))])
        for holds in self._op(name, [x, rhs, mask], [mask], cmp=relation):
            self._op("vsel", [holds, x, self._like(x)], [x])

    def _fused(self, x):
        if x.element not in ARITHMETIC or x.bytes == 1:
            return
        y, mask, scalar = self._like(x), self._mask(x.lanes), self._scalar(x.element)
        self._op("vmula", [x, y, self._like(x), mask], [x])
        self._op("vexpdif", [x, y, mask], [vreg(x.lanes, "f32")])
        self._op(
            *self._random.choice([("vprelu", [x, y, mask]), ("vlrelu", [x, scalar, mask])]), [x]
        )
        self._op("vaxpy", [x, y, scalar, mask], [x])
        self._op("vmull", [x, y, mask], [x, x])
        for carry in self._op("vaddc", [x, y, mask], [x, mask])[1:]:
            self._op("vaddcs", [x, y, carry, self._mask(x.lanes)], [x, mask])

    def _convert(self, x):
        choose = self._random.choice
        for element in self._random.sample(ELEMENTS, 6):
            modes = {"rounding": choose("RAZ"), "saturate": choose(["SAT", "NOSAT"])}
            # A5 has no exact way from 32-bit integers to bf16.
            if (x.element, element) != ("si32", "bf16"):
                for keys in (modes, ["saturate"], ["rounding"], []):
                    if self._op(
                        "vcvt", [x], [vreg(x.lanes, element)], **{it: modes[it] for it in keys}
                    ):
                        return
        element = choose(ELEMENTS)
        lanes = x.lanes * x.bytes // element_named(element).bytes
        if 0 < lanes <= 512:
            self._op("vinterpret_cast", [x], [vreg(lanes, element)])

    def _reduce(self, x):
        name = self._random.choice(["vcadd", "vcmax", "vcmin"])
        groups = self._groups(x.lanes) if x.lanes.bit_count() == 1 else 1
        attributes = {"group": groups, **({"reassoc": True} if name == "vcadd" else {})}
        if x.element in ARITHMETIC:
            self._op(name, [x, self._mask(x.lanes)], [vreg(groups, x.element)], **attributes)
        bins = vreg(self._random.choice([128, 256]), "ui16")
        if x.element == "ui8":
            name = self._random.choice(["vchist", "vdhist"])
            self._op(name, [self._like(bins), x, self._mask(x.lanes)], [bins])

    def _broadcast(self, x):
        if x.lanes <= 8:
            self._op("vbrc", [x], [vreg(self._random.choice(LANES), x.element)], group=x.lanes)
        elif x.element in ARITHMETIC:
            self._op("vbrc", [self._scalar(x.element)], [x])
            order, groups = self._random.choice(["ASC", "DESC"]), self._groups(x.lanes)
            self._op("vci", [self._scalar(x.element)], [x], order=order, group=groups)

    def _indices(self, lanes, element, below):
        like = vreg(lanes, element)
        bound = min(1 << below.bit_length() - 1, 1 << 8 * like.bytes) - 1
        (low_bits,) = self._op("vbrc", [self._scalar(element, bound)], [like], keep=False)
        return self._op("vand", [self._load(like=like), low_bits], [like], keep=False)[0]

    def _shuffle(self, x):
        name = self._random.choice(["vintlv", "vdintlv", "vselr"])
        if name != "vselr":
            self._op(name, [x, self._like(x), self._mask(x.lanes)], [x, x])
            return
        indices = self._indices(self._random.choice(LANES), f"ui{8 * x.bytes}", x.lanes)
        self._op(name, [x, indices], [vreg(indices.lanes, x.element)])

    def _indexed(self, x):
        indices = self._indices(x.lanes, self._random.choice(["ui16", "ui32", "i32"]), 2048)
        self._op("vgather", [self._pointer(x.element, 64), indices, self._mask(x.lanes)], [x])
        self._op("vscatter", [x, self._slot(x.element), indices, self._mask(x.lanes)], [])

    def _region(self, x):
        if self._depth == 2:
            return
        carried = [x, self._mask(x.lanes)]
        results, types = [self._named(it) for it in carried], f"{x.type}, {carried[1].type}"
        head = f"{results[0].name}, {results[1].name} = scf"
        if self._random.random() < 0.5:
            counter, *inner = (self._named(it) for it in (x, *carried))
            start, stop, step = (self._index(number).name for number in (0, 2, 1))
            pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(inner, carried, strict=True))
            bounds = f"{counter.name} = {start} to {stop} step {step}"
            self._block(f"{head}.for {bounds} iter_args({pairs}) -> ({types})", inner)
        else:
            test = f"arith.cmpi eq, {self._index(self._random.randint(0, 1)).name}, %zero : index"
            self._block(f"{head}.if {self._define(Ssa('', 'i1'), test).name} -> ({types})", carried)
            self._block("else", carried)
        self._keep(results)

    def _block(self, head, carried):
        outside = self._vectors[:], self._masks[:]
        self._lines.append(f"{head} {{")
        self._keep(carried)
        self._depth += 1
        self._step()
        self._lane_wise(carried[0])
        self._depth -= 1
        vector, mask = self._like(carried[0]), self._mask(carried[0].lanes)
        self._lines += [f"scf.yield {vector.name}, {mask.name} : {vector.type}, {mask.type}", "}"]
        self._vectors, self._masks = outside


def _dictionary(attributes):
    def entry(name, value):
        return name if value is True else f"{name} = {value!r}".replace("'", '"')

    return f"{{{', '.join(entry(*pair) for pair in attributes.items())}}}" if attributes else ""


def _inputs(seed):
    """Stretches of random bits, of ordinary floats and of small integers."""
    rng = np.random.default_rng(seed)
    kinds = [
        rng.integers(0, 256, INPUT_BYTES, np.uint8),
        rng.normal(0, 20, INPUT_BYTES // 4).astype(np.float32).view(np.uint8),
        rng.normal(0, 20, INPUT_BYTES // 2).astype(np.float16).view(np.uint8),
        rng.integers(0, 8, INPUT_BYTES // 4, np.uint32).view(np.uint8),
    ]
    return np.choose(np.repeat(rng.integers(0, len(kinds), 8), INPUT_BYTES // 8), kinds)


_FRAME = f"""\
module attributes {{pto.target_arch = "a5", pto.kernel_kind = #pto.kernel_kind<vector>}} {{
func.func @random(%in: !pto.ptr<ui8, gm>, %out: !pto.ptr<ui8, gm>, %zero: index)
  attributes {{pto.kernel}} {{
%c0 = arith.constant 0 : i64
%c1 = arith.constant 1 : i64
%in_bytes = arith.constant {INPUT_BYTES} : i64
%out_bytes = arith.constant {SLOTS * SLOT_BYTES} : i64
%in_ub = pto.castptr %c0 : i64 -> !pto.ptr<ui8, ub>
%out_ub = pto.castptr %in_bytes : i64 -> !pto.ptr<ui8, ub>
pto.mte_gm_ub %in, %in_ub, %c0, %in_bytes nburst(%c1, %c0, %c0)
  : !pto.ptr<ui8, gm>, !pto.ptr<ui8, ub>, i64, i64, i64, i64, i64
pto.mte_gm_ub %out, %out_ub, %c0, %out_bytes nburst(%c1, %c0, %c0)
  : !pto.ptr<ui8, gm>, !pto.ptr<ui8, ub>, i64, i64, i64, i64, i64
pto.barrier <PIPE_ALL>
pto.vecscope {{
BODY
}}
pto.barrier <PIPE_ALL>
pto.mte_ub_gm %out_ub, %out, %out_bytes nburst(%c1, %c0, %c0)
  : !pto.ptr<ui8, ub>, !pto.ptr<ui8, gm>, i64, i64, i64, i64
return
}}
}}
"""
