"""`--trace` on stand-ins of PTODSL before and after 0.63, and on ones that lack a hook's name."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from ptoas_check import Settings
from tests.frontends.kernels import brief, line_of, marked, ptodsl, static
from tests.support import spawn, write

pytestmark = pytest.mark.slow

NEXT = Settings(ptoas="next")
ODD_LANES = ptodsl("vmi.vstore(vmi.vload(floats, 0, size=96), floats, 0)  # error: lane-count")
LEGAL = ODD_LANES.replace("96", "64")
SCALARS = """
    x = vmi.vbrc(SCALAR.load(floats, 0), size=64)
    vmi.vstore(x, floats, SCALAR.cast(n, pto.index) * 64 + 1, full)
"""


class StandIn:
    """A copy of the stand-in that a test can change."""

    def __init__(self, folder):
        self.folder, self.root = folder, folder / "site"
        shutil.copytree(Path(__file__).with_name("stand_in"), self.root)

    def replace(self, path, old, new):
        text = (file := self.root / "ptodsl" / path).read_text(encoding="utf-8")
        assert old in text
        write(file, text.replace(old, new))

    def make_later(self):
        """From 0.63 on, the scalar functions are in `pto`, and build ops of that dialect."""
        (self.root / "ptodsl/scalar.py").rename(self.root / "ptodsl/_scalar.py")
        self.replace("pto.py", "from ptodsl import _vmi", LATER_IMPORTS)
        self.replace("_surface_values.py", '"arith.constant"', '"pto.constant"')
        for name in ("addi", "muli"):
            self.replace("_surface_values.py", f'"arith.{name}"', f'"pto.{name}"')

    def spawn(self, *arguments, **options):
        path = os.pathsep.join(filter(None, [str(self.root), os.environ.get("PYTHONPATH")]))
        return spawn(*arguments, env={"PYTHONPATH": path}, **options)

    def trace(self, *texts, ptoas="0.60"):
        paths = [write(self.folder / f"k{number}.py", text) for number, text in enumerate(texts)]
        done = self.spawn("--trace", "--ptoas", ptoas, "--format", "json", *paths)
        return done.status, json.loads(done.out)["files"]


LATER_IMPORTS = "from ptodsl import _vmi\nfrom ptodsl._scalar import *"


@pytest.fixture
def stand_in(tmp_path):
    return StandIn(tmp_path)


def faults(file):
    return [(found["severity"], found["code"], found["line"]) for found in file["diagnostics"]]


@pytest.mark.parametrize("owner", ["scalar", "pto"])
def test_each_shape_is_guarded_as_the_static_check_reads_it(stand_in, owner):
    if owner == "pto":
        stand_in.make_later()
    body, imports = SCALARS.replace("SCALAR", owner), f"from ptodsl import {owner}"
    scalars = ptodsl(body, imports, parameters="n: pto.i32")
    status, files = stand_in.trace(ODD_LANES, LEGAL, scalars, ptoas="next")
    misaligned = [("error", "unproved-alignment", line_of(scalars, "vstore"))]
    assert (status, list(map(faults, files))) == (1, [marked(ODD_LANES), [], misaligned])
    assert [file["unchecked"] for file in files[1:]] == [0, 0]
    assert brief(static(scalars, NEXT).diagnostics) == misaligned


@pytest.mark.parametrize(
    ("path", "name"),
    [("pto.py", "BranchHandle"), ("pto.py", "tile"), ("_tracing/runtime.py", "verify_module")],
)
def test_one_missing_name_loses_one_hook_and_is_counted_in_every_file(stand_in, path, name):
    stand_in.replace(path, name, "renamed")
    status, files = stand_in.trace(ODD_LANES, LEGAL)
    assert (status, list(map(faults, files))) == (1, [marked(ODD_LANES), []])
    assert files[1]["unchecked"] == 1


def test_the_whole_kernel_is_checked_without_the_hook_on_verifying(stand_in):
    stand_in.replace("_tracing/runtime.py", "verify_module", "renamed")
    text = ptodsl("vmi.vstore(vmi.vload(floats, 1 << 20, size=64), floats, 0)")
    (file,) = stand_in.trace(text)[1]
    assert [fault[1:] for fault in faults(file)] == [("out-of-bounds", line_of(text, "vload"))]


def test_a_kernel_given_as_ir_is_counted_beside_a_traced_one(stand_in):
    text = LEGAL + '\n@pto.jit(target="a5", source="other.pto")\ndef other(): ...\n'
    status, (file,) = stand_in.trace(text)
    assert (status, file["unchecked"], len(static(text).unchecked)) == (0, 1, 1)


def test_a_guard_that_cannot_be_installed_is_no_pass(stand_in):
    for path in ("_tracing/runtime.py", "pto.py"):
        stand_in.replace(path, "build_module", "renamed")
    swallowing = "try:\n    from ptodsl import pto\nexcept Exception:\n    pass\n"
    status, files = stand_in.trace(LEGAL, LEGAL, swallowing)
    assert (status, list(map(faults, files))) == (2, [[("error", "check-stopped", 1)]] * 3)
    for first, second in (("ptoas_check.auto", "ptodsl.pto"), ("ptodsl.pto", "ptoas_check.auto")):
        done = stand_in.spawn("-c", f"import {first}, {second}", command=[sys.executable])
        assert done.status != 0
        assert "this ptodsl is not as expected" in done.err
