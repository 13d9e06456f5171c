"""A running op touches exactly the bytes that the checker works out from the op's effects."""

import functools
import re

import numpy as np
import pytest

from ptoas_check import Settings, check_text, load_rules
from ptoas_check.backend.interpreter.launch import execute
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.prepare import OPS
from ptoas_check.backend.kernel import is_buffer
from ptoas_check.catalogue.op_text import statement
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.catalogue.samples import legal_samples
from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.running import checked
from ptoas_check.validator.analysis.accesses import MemoryAccess, touched
from ptoas_check.validator.analysis.footprints import Footprints
from ptoas_check.validator.analysis.scalars import Scalars
from tests.backend.harness import kernel

RULES = load_rules()
VERSIONS = [Settings(ptoas=version, stage="verifier") for version in RULES.versions]
EFFECTS = {name: RULES.op(name).effects for name in RULES.op_names}
#: The ops that run, and for which the rules state bytes or an index vector.
SIZED = [
    name
    for name, effects in EFFECTS.items()
    if effects and effects.accesses and (name in OPS or name.startswith(VMI_PREFIX))
    if effects.accesses[0].row or (effects.accesses[0].indexed and VMI_PREFIX not in name)
]
#: What cannot run: forms that are not implemented, layouts, and vector accesses outside UB.
LEFT_OUT = re.compile(r'"merge"|"unpack"|tf32|layout<|ptr<[^,]+, (?!ub)')
#: Every scalar argument has a value of its own, which is a whole number of blocks of any element.
FIRST_SCALAR, SCALAR_STEP = 32, 32

UB, GM = "ptr<f32, ub>", "ptr<f32, gm>"
REGISTER, MASK = "!pto.vreg<64xf32>", "!pto.mask<b32>"
HALVES, BYTES, INDICES = "!pto.vreg<128xf16>", "!pto.vreg<256xui8>", "!pto.vreg<64xi32>"
ALIGN, WORDS = "!pto.align", "ptr<ui32, ub>"
RESAMPLING = "E2B_B16", "E2B_B32", "US_B8", "US_B16", "DS_B8", "DS_B16"
COUNTS = "%i0", "%i1", "%i2", "%i3", "%i64", "%i96", "%i128", "%i1024"
SETUP = (
    *(f"{name} = arith.constant {name[2:]} : i64" for name in COUNTS),
    "%s2 = arith.constant 2 : i16 %s3 = arith.constant 3 : i16 %one = arith.constant 1.0 : f32",
    f'%off = arith.constant false %m = pto.pset_b32 "PAT_ALL" : {MASK}',
    '%bytes = pto.pset_b8 "PAT_ALL" : !pto.mask<b8>',
    '%halves = pto.pset_b16 "PAT_ALL" : !pto.mask<b16> %w3 = arith.constant 3 : i32',
    "%w4 = arith.constant 4 : i32",
    f"%x = pto.vbr %one : f32 -> {REGISTER} %h = pto.vbitcast %x : {REGISTER} -> {HALVES}",
    f"%b = pto.vbitcast %x : {REGISTER} -> {BYTES} %at = pto.vci %w3 : i32 -> {INDICES}",
    f"%words = pto.castptr %p : {UB} -> ptr<ui32, ub> %start = pto.init_align : {ALIGN}",
)
BURSTS, LOOP = "%i64 nburst(%i3, %i96, %i128)", "loop(%i2, %i1024, %i1024)"


def i64(count):
    return ", ".join(["i64"] * count)


def sized(*families):
    return [f"{family}_B{bits}" for family in families for bits in (8, 16, 32)]


OTHER_OPS = [
    f"%y = pto.vlds %p[%c8] : {UB} -> {REGISTER}",
    *(
        f'%y = pto.vlds %p[%c8] {{dist = "{mode}"}} : {UB} -> {BYTES}'
        for mode in ("NORM", "BRC_BLK", "UNPK4", *sized("BRC", "UNPK"), *RESAMPLING)
    ),
    f"%y = pto.uvld %p[%c3] : {UB} -> {REGISTER}",
    f"%y, %next = pto.vlds %p[%c8] : {UB} -> {REGISTER}, {UB}",
    *(
        f'%y, %z = pto.vldsx2 %p[%c8], "{mode}" : {UB}, index -> {REGISTER}, {REGISTER}'
        for mode in ("BDINTLV", *sized("DINTLV"))
    ),
    *(
        f'pto.vsts {value}, %p[%c8], {mask} {{dist = "{mode}"}} : {type}, {UB}, !pto.mask<b{bits}>'
        for value, type, mask, bits, modes in (
            ("%b", BYTES, "%bytes", 8, ()),
            ("%h", HALVES, "%halves", 16, ("PK_B16",)),
            ("%x", REGISTER, "%m", 32, ("PK_B32", "PK4_B32")),
        )
        for mode in (f"NORM_B{bits}", f"1PT_B{bits}", *modes)
    ),
    *(
        f'%y = pto.{name} %p[%c32], "{mode}" : {UB}, index -> {MASK}'
        for name in ("plds", "pldi")
        for mode in ("NORM", "US", "DS")
    ),
    *(
        f'pto.{name} %m, %p[%c32], "{mode}" : {MASK}, {UB}, index'
        for name in ("psts", "psti")
        for mode in ("NORM", "PK")
    ),
    *(
        f"%y = pto.{name} %p, %at, %m : {UB}, {INDICES}, {MASK} -> {REGISTER}"
        for name in ("vgather2", "vgather2_bc")
    ),
    f"pto.vscatter %x, %p, %at, %m : {REGISTER}, {UB}, {INDICES}, {MASK}",
    f"%s = pto.vldas %p : {UB} -> {ALIGN} "
    f"%y, %t = pto.vldus %p, %s : {UB}, {ALIGN} -> {REGISTER}, {ALIGN}",
    f"%s = pto.vstus %start, %w3, %x, %p : {ALIGN}, i32, {REGISTER}, {UB} -> {ALIGN} "
    f"pto.vstas %s, %p, %w3 : {ALIGN}, {UB}, i32",
    f"%s, %next = pto.pstu %start, %m, %words : {ALIGN}, {MASK}, {WORDS} -> {ALIGN}, {WORDS} "
    f"pto.vstar %s, %next : {ALIGN}, {WORDS}",
    *(
        f'pto.vecscope {{ pto.{name} "AR", %words[%w4] : {WORDS}, i32 }}'
        for name in ("sprsti", "sprsts")
    ),
    f"pto.vbitsort %q, %p, %words, %c2 : {UB}, {UB}, {WORDS}, index",
    *(
        f'pto.vstsx2 %x, %x, %p[%c8], "{mode}", %m : {REGISTER}, {REGISTER}, {UB}, index, {MASK}'
        for mode in sized("INTLV")
    ),
    f"%y = pto.vsldb %p, %s2, %s3, %m : {UB}, i16, i16, {MASK} -> {REGISTER}",
    f"pto.vsstb %x, %p, %s2, %s3, %m : {REGISTER}, {UB}, i16, i16, {MASK}",
    *(f"%y = pto.{name} %p[%c3] : {UB} -> f32" for name in ("load", "load_scalar")),
    *(f"pto.{name} %one, %p[%c3] : {UB}, f32" for name in ("store", "store_scalar")),
    f"pto.mte_gm_ub %g, %p, %i0, {BURSTS} : {GM}, {UB}, {i64(5)}",
    f"pto.mte_gm_ub %g, %p, %i0, {BURSTS} {LOOP} : {GM}, {UB}, {i64(5)}, loop {i64(3)}",
    f"pto.mte_ub_gm %p, %g, {BURSTS} : {UB}, {GM}, {i64(4)}",
    f"pto.mte_ub_gm %p, %g, {BURSTS} {LOOP} : {UB}, {GM}, {i64(4)}, loop {i64(3)}",
    "pto.copy_gm_to_ubuf %g, %p, %i0, %i3, %i64, %i0, %i0, %off, %i0, %i96, %i128"
    f" : {GM}, {UB}, {i64(5)}, i1, {i64(3)}",
    f"pto.copy_ubuf_to_gm %p, %g, %i0, %i3, %i64, %i0, %i96, %i128 : {UB}, {GM}, {i64(6)}",
    f"pto.mte_ub_ub %p, %q, %i2 nburst(%i3, %i1, %i2) : {UB}, {UB}, {i64(4)}",
    f"pto.copy_ubuf_to_ubuf %p, %q, %i0, %i3, %i2, %i1, %i2 : {UB}, {UB}, {i64(5)}",
]


@functools.cache
def programs(name):
    """With their settings. For a VMI op: each form, with each change of a type or an attribute."""
    if not name.startswith(VMI_PREFIX):
        parameters = f"%p: {UB}, %q: {UB}, %g: {GM}"
        lines = (line for line in OTHER_OPS if name in line.split())
        return [(kernel(parameters, *SETUP, line), VERSIONS[0]) for line in lines]
    found = {}
    for settings in VERSIONS:
        for sample in legal_samples(RULES.op(name), RULES, settings):
            changed = ({**sample.choice, part: value} for part, value in sample.shape.changes())
            for instance in filter(None, map(sample.shape.instance, changed)):
                text = whole_program([statement(instance)], RULES)
                if not LEFT_OUT.search(text) and check_text(text, settings=settings).ok:
                    found.setdefault(text, settings)
    return list(found.items())


class Touched(Observer):
    """The bytes that each op reads or writes, by space."""

    def __init__(self):
        self.bytes = {}

    def read(self, touch, writes=False):
        positions = np.add.outer(touch.runs()[1], np.arange(touch.length)).ravel().tolist()
        self.bytes.setdefault((touch.op, touch.memory.space, writes), set()).update(positions)

    def write(self, touch, data):
        self.read(touch, writes=True)


def with_constants(text):
    """The table can be evaluated only where the strides are constants."""
    head, _, body = text.partition(") {\n")
    scalars = re.findall(r"(%\w+): (index|i16|i32|i64)\b", head)
    constants = "".join(
        f"{name} = arith.constant {FIRST_SCALAR + at * SCALAR_STEP} : {type}\n"
        for at, (name, type) in enumerate(scalars)
    )
    for name, type in scalars:
        head = head.replace(f"{name}: {type}", f"{name}_unused: {type}")
    return f"{head}) {{\n{constants}{body}"


def partly_masked(text):
    """The same program with only the first three lanes of each mask on."""
    text = re.sub(r"(create_mask) %\w+", r"\1 %three", text.replace("PAT_ALL", "PAT_VL3"))
    return text.replace(") {\n", ") {\n%three = arith.constant 3 : index\n", 1)


def stated_bytes(op, scalars):
    footprints, stated = Footprints(RULES, scalars), {}
    for footprint in footprints.of(op):
        access = MemoryAccess(op, footprint, footprints, scalars)
        (_, extent), lanes = access.placement(scalars), access.active_lanes(scalars)
        runs = touched(extent, lanes) if access.mask else extent.lane_bytes(extent.rows)
        if op.name == "pto.vsldb":  # the rest of an active lane's block is loaded too
            runs = [(first - first % 32, end + -end % 32) for first, end in runs]
        start = access.start[0] + footprint.start
        if positions := {start + byte for run in runs for byte in range(*run)}:
            stated.setdefault((footprint.space, footprint.writes), set()).update(positions)
    return stated


@pytest.mark.parametrize("masking", [str, partly_masked], ids=["all lanes", "three lanes"])
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (VMI_PREFIX in name)) for name in SIZED]
)
@pytest.mark.slow
def test_the_checker_and_the_interpreter_agree(name, masking):
    compared = 0
    for text, settings in programs(name):
        program = checked(masking(with_constants(text)), settings).kernel
        function, seen = program.entry_function(None), Touched()
        parameters = function.body.arguments
        arguments = [np.zeros(1 << 16, "u1") if is_buffer(it.type) else 0 for it in parameters]
        execute(program, function, arguments, [seen], checks=False)
        for op in (op for op in function.walk() if op.name == name):
            ran = {key[1:]: positions for key, positions in seen.bytes.items() if key[0] is op}
            assert ran == stated_bytes(op, Scalars(RULES)), text
            compared += 1
    assert compared
