"""Ops that the checker does not verify run or give a diagnostic, whatever their types are."""

import random
import re

import numpy as np
import pytest

from ptoas_check import IllegalKernelError, Settings, load_rules, run
from ptoas_check.backend.interpreter.prepare import OPS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BITS = {name: entry["bits"] for name, entry in load_rules().elements.items()} | {"i64": 64}
INTEGERS = ("i1", "i8", "i16", "i32", "i64", "index", "ui32")
FLOATS = ("f16", "f32", "f64", "bf16", "f8E5M2", "!pto.f8E8M0", "!pto.bf16x2")
WORDS = {
    "dist": "NORM NORM_B64 UNPK_B32 UNPK4 PK4_B8 PK_B32 BRC_BLK E2B_B16 DS_B8 US DS PK 1PT_B32 "
    "DINTLV_B16 BDINTLV INTLV_B64 X",
    "part": "EVEN ODD P3 LOWER HIGHER",
    "pattern": "PAT_ALL PAT_VL3 PAT_M3",
    "cmp_mode": "lt one X",
    "round_mode": "R F X",
    "rnd": "R H O",
    "sat": "SAT NOSAT",
}
SIGNATURES = {name: each.signature for name, each in sorted(OPS.items()) if each.signature}


def random_program(name, rng):
    """One use of an op with the kinds that its signature lists, and any element types."""
    widths = dict(zip("TUV", rng.sample([8, 16, 32, 64], 3), strict=True))

    def type_of(kinds):
        kind = rng.choice(kinds.split("|"))
        if kind in widths:
            element = rng.choice([it for it in BITS if BITS[it] == widths[kind]])
            return f"!pto.vreg<{2048 // widths[kind]}x{element}>"
        return {
            "int": rng.choice(INTEGERS),
            "float": rng.choice(FLOATS),
            "scalar": rng.choice(INTEGERS + FLOATS),
            "mask": "!pto.mask<b8>",
            "ptr": f"!pto.ptr<{rng.choice(list(BITS))}, ub>",
            "tile": "!pto.tile_buf<vec, 1x64xf32>",
        }.get(kind, "!pto.align")

    def types_of(side):
        counts = {"": (1, 1), "?": (0, 1), "*": (0, 9)}
        parts = re.findall(r"([\w|]+)([?*]?)", side)
        return [type_of(it) for it, count in parts for _ in range(rng.randint(*counts[count]))]

    def define(type):
        if type in INTEGERS[:-1]:
            return f"arith.constant {rng.choice([0, 1, -1, 1, 32 * (type != 'i1')])} : {type}"
        if "mask" in type:
            return f'pto.pset_b8 "PAT_ALL" : {type}'
        maker = "alloc_tile" if "tile" in type else "init_align" if "align" in type else None
        return f'"pto.{maker or "unspecified_value"}"() : () -> {type}'

    operands, results = map(types_of, SIGNATURES[name].split("->"))
    lines = [f"%x{at} = {define(type)}" for at, type in enumerate(operands)]
    uses = ", ".join(f"%x{at}" for at in range(len(operands)))
    words = ", ".join(f'{key} = "{rng.choice(each.split())}"' for key, each in WORDS.items())
    defined = f"%y:{len(results)} = " if results else ""
    types = f"({', '.join(operands)}) -> ({', '.join(results)})"
    lines.append(f'{defined}"{name}"({uses}) {{{words}}} : {types}')
    return "func.func @k() {\n" + "\n".join(lines) + "\nreturn\n}"


def outcomes(seed):
    rng = random.Random(seed)
    for name in SIGNATURES:
        text = random_program(name, rng)
        try:
            with np.errstate(all="raise"):
                run(text, poison=seed % 2 == 0, settings=Settings(stage="verifier"))
        except IllegalKernelError as error:
            yield error.diagnostics[0].code
        except Exception as error:
            raise AssertionError(text) from error
        else:
            yield "ran"


@pytest.mark.parametrize("seed", range(3))
def test_no_types_give_an_internal_error(seed):
    found = list(outcomes(seed))
    assert found.count("ran") > len(found) / 4
    assert "run-fault" in found
