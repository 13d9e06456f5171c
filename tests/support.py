"""What many tests share: small kernels, changed rules files and ways to run the command."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from ptoas_check import Settings, check_text, load_rules
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.cli import main
from ptoas_check.rules.loader import BUILT_IN, read_rules
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.ir import walk
from ptoas_check.validator.ir.variables import promote_variables
from ptoas_check.validator.source import Sources

CHECKOUT = Path(__file__).resolve().parent.parent
COMMAND = [sys.executable, "-m", "ptoas_check"]

LEGAL = """\
module attributes {pto.target_arch = "a5"} {
  func.func @kernel(%src: !pto.ptr<f32, ub>, %dst: !pto.ptr<f32, ub>) {
    %c0 = arith.constant 0 : index
    %x = pto.vmi.vload %src[%c0] : !pto.ptr<f32, ub> -> !pto.vmi.vreg<64xf32>
    %y = pto.vmi.vexp %x : !pto.vmi.vreg<64xf32> -> !pto.vmi.vreg<64xf32>
    pto.vmi.vstore %y, %dst[%c0] : !pto.vmi.vreg<64xf32>, !pto.ptr<f32, ub>
    return
  }
}
"""
#: `element-type`, at line 5 and column 5.
ILLEGAL = LEGAL.replace("f32", "si32")
#: `unaligned-offset`, at lines 4 and 6.
HAZARDOUS = LEGAL.replace("constant 0", "constant 3")
#: It loads at line 11, and computes at line 12.
TILELANG = """\
import tilelang
import tilelang.ascend.language as T


@T.prim_func
def kernel():
    with T.Kernel(1):
        source = T.alloc_shared((1024,), "float32")
        result = T.alloc_shared((1024,), "float32")
        with T.SimdVF():
            x = T.vmi.vload(source[0], size=64)
            y = T.vmi.vexp(x)
            T.vmi.vstore(y, result[0])


if __name__ == "__main__":
    with tilelang.tvm.target.Target({"kind": "ascend", "keys": ["pto", "ascend"]}):
        tilelang.lower(kernel, target="pto")
"""


class Done(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    """Runs the command in this process."""
    streams = [io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="") for _ in range(2)]
    with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Done(status, *(stream.detach().getvalue().decode() for stream in streams))


def spawn(*arguments, command=COMMAND, env=None, **options):
    """Runs the command in a process of its own. A variable set to `None` is removed."""
    env = {name: str(v) for name, v in {**os.environ, **(env or {})}.items() if v is not None}
    words = [*map(str, command), *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, env=env, check=False, **options)
    return Done(done.returncode, done.stdout.decode(), done.stderr.decode())


def diagnose(text, **settings):
    return check_text(text, settings=Settings(**settings)).diagnostics


def faults(text, **settings):
    return [(found.code, found.line) for found in diagnose(text, **settings)]


def kernel(*statements):
    return whole_program(statements, load_rules())


def codes(*statements, **settings):
    """What the verifier of PTOAS 0.60 would refuse in shorthand statements."""
    settings = {"ptoas": "0.60", "stage": "verifier", **settings}
    return [found.code for found in diagnose(kernel(*statements), **settings)]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def changed_rules(folder, change):
    """The path of a copy of the rules file, after `change` has edited its JSON."""
    document = json.loads(read_rules(BUILT_IN))
    change(document)
    return str(write(folder / "changed.json", json.dumps(document)))


def copy_package(folder):
    """Copies what a build needs, without the symbolic links, as a checkout on Windows has it."""

    def unwanted(parent, names):
        return [n for n in names if n == "__pycache__" or os.path.islink(os.path.join(parent, n))]

    for name in ("src", "backend", "frontends", "rules", "validator"):
        shutil.copytree(CHECKOUT / name, folder / name, ignore=unwanted)
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(CHECKOUT / name, folder)
    return folder


def check_program(program, settings):
    """Checks a program that was built without text, and promotes its variables."""
    checker = Checker(settings, sources=Sources(program.source))
    for section in program.sections:
        for op in walk(section):
            checker.report(checker.verify(op))
        for op in section:
            for block in op.blocks:
                promote_variables(block)
    checker.scalars = Scalars(checker.rules)
    for section in program.sections:
        checker.report(checker.analyse(section))
    return checker.finished_report(program.source)
