"""A running op touches exactly the bytes that the `memory` table of the rules gives for it."""

import re

import numpy as np
import pytest

from ptoas_check import Settings, check_text, load_rules
from ptoas_check.backend.api import Options, execute
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.kernel import is_buffer
from ptoas_check.catalogue.op_text import statement
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.catalogue.samples import legal_samples
from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.running import checked
from ptoas_check.validator.analysis.footprints import Footprints
from ptoas_check.validator.analysis.scalars import Scalars
from tests.backend.harness import kernel

RULES = load_rules()
VERSIONS = [Settings(ptoas=version, stage="verifier") for version in RULES.versions]
#: The ops for which the table states bytes, and not only an index vector or an alignment.
EFFECTS = {name: RULES.op(name).effects for name in RULES.op_names}
SIZED = [name for name, it in EFFECTS.items() if it and it.accesses and it.accesses[0]["row"]]
#: What cannot run: forms that are not implemented, layouts, and vector accesses outside UB.
LEFT_OUT = re.compile(r'"merge"|"unpack"|tf32|layout<|ptr<[^,]+, (?!ub)')
#: Every scalar argument has a value of its own, which is a whole number of blocks of any element.
FIRST_SCALAR, SCALAR_STEP = 32, 32

UB, GM = "ptr<f32, ub>", "ptr<f32, gm>"
REGISTER, MASK = "!pto.vreg<64xf32>", "!pto.mask<b32>"
COUNTS = "%i0", "%i1", "%i2", "%i3", "%i64", "%i96", "%i128", "%i1024"
SETUP = (
    *(f"{name} = arith.constant {name[2:]} : i64" for name in COUNTS),
    "%s2 = arith.constant 2 : i16 %s3 = arith.constant 3 : i16 %one = arith.constant 1.0 : f32",
    f'%off = arith.constant false %m = pto.pset_b32 "PAT_ALL" : {MASK}',
    '%bytes = pto.pset_b8 "PAT_ALL" : !pto.mask<b8>',
    f"%x = pto.vbr %one : f32 -> {REGISTER}",
)
BURSTS, LOOP = "%i64 nburst(%i3, %i96, %i128)", "loop(%i2, %i1024, %i1024)"


def i64(count):
    return ", ".join(["i64"] * count)


def sized(*families):
    return [f"{family}_B{bits}" for family in families for bits in (8, 16, 32)]


OTHER_OPS = [
    f"%y = pto.vlds %p[%c8] : {UB} -> {REGISTER}",
    *(
        f'%y = pto.vlds %p[%c8] {{dist = "{mode}"}} : {UB} -> {REGISTER}'
        for mode in ("NORM", "BRC_BLK", "UNPK4", *sized("BRC", "E2B", "US", "DS", "UNPK"))
    ),
    f"%y, %next = pto.vlds %p[%c8] : {UB} -> {REGISTER}, {UB}",
    *(
        f'%y, %z = pto.vldsx2 %p[%c8], "{mode}" : {UB}, index -> {REGISTER}, {REGISTER}'
        for mode in ("BDINTLV", *sized("DINTLV"))
    ),
    *(
        f'pto.vsts %x, %p[%c8], %bytes {{dist = "{mode}"}} : {REGISTER}, {UB}, !pto.mask<b8>'
        for mode in ("PK_B16", "PK_B32", "PK4_B32", *sized("NORM", "1PT"))
    ),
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

    def write(self, touch):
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


def stated_bytes(op, footprint, scalars):
    offset = None if footprint.is_post_update else op.operand("offset")
    start = footprint.start + (scalars.constant(offset) * footprint.size if offset else 0)
    rows = footprint.extent.lane_bytes(footprint.extent.rows)
    return {start + byte for row in rows for byte in range(*row)}


@pytest.mark.parametrize("name", SIZED)
def test_the_table_and_the_interpreter_agree(name):
    compared = 0
    for text, settings in programs(name):
        program = checked(with_constants(text), settings).kernel
        function, scalars = program.entry_function(None), Scalars(RULES)
        parameters = function.body.arguments
        arguments = [np.zeros(1 << 16, "u1") if is_buffer(it.type) else 0 for it in parameters]
        execute(program, function, arguments, Options(observers=[touched := Touched()]))
        for op in (op for op in function.walk() if op.name == name):
            footprints = Footprints(RULES, scalars).of(op)
            stated = {(it.space, it.writes): stated_bytes(op, it, scalars) for it in footprints}
            ran = {key[1:]: positions for key, positions in touched.bytes.items() if key[0] is op}
            assert ran == stated, text
            compared += 1
    assert compared
