"""`ptoas-check run` and `ptoas-check lower`, on good and bad input."""

import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import ptoas_check
from ptoas_check.backend import archives
from ptoas_check.cli import main
from tests import support
from tests.backend.harness import kernel

EXAMPLES = Path(__file__).parents[2] / "examples" / "backend"
SCALE = kernel(
    "%p: ptr<bf16, ub>, %n: index, %bias: bf16",
    "%m = vmi.create_mask %n : index -> mask<64xpred>  // 掩码",
    "%x = vmi.vload %p[%c0] : ptr<bf16, ub> -> vreg<64xbf16>",
    "%y = vmi.vadds %x, %bias, %m : vreg<64xbf16>, bf16, mask<64xpred> -> vreg<64xbf16>",
    "vmi.vstore %y, %p[%c0] : vreg<64xbf16>, ptr<bf16, ub>",
)
ONES = np.ones(64, ml_dtypes.bfloat16)
RUN = ["run", "k.pto", "--inputs", "in.npz", "--output", "out.npz"]
SCALARS = ["--arg", "1=3", "--arg", "bias=0.5"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("k.pto").write_text(SCALE, encoding="utf-8")
    Path("out.npz").write_text("earlier")
    np.savez("in.npz", in0=ONES)


def refused(capsys, arguments, status=2):
    """The complaint of a command that must leave every file as it was."""
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(arguments) == status
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    captured = capsys.readouterr()
    assert not captured.out
    return captured.err


@pytest.mark.parametrize("array", [ONES, ONES.view(np.uint8), ONES.view(np.uint16).astype(">u2")])
def test_run_writes_the_bytes_of_each_buffer(array):
    np.savez_compressed("in.npz", in0=array, unused=np.array([None]))
    assert main(RUN + SCALARS) == 0
    with np.load("out.npz") as outputs:
        assert (list(outputs), outputs["out0"].dtype) == (["out0"], np.uint8)
        assert outputs["out0"].view(ONES.dtype).tolist() == [1.5] * 3 + [0] * 61


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (["--arg", "1=3"], "give it with --arg 2=VALUE"),
        (["--arg", "3"], "K=VALUE"),
        (["--arg", "0=1"], "no scalar argument `0`"),
        (["--arg", "bias=1,5"], "`1,5` is not a number"),
        (["--arg", "n=1.5", "--arg", "2=1"], "needs an integer"),
        ([*SCALARS, "--arg", "n=3"], "given twice"),
        ([*SCALARS, "--entry", "\x1b[2J"], "the functions are `kernel`"),
        ([*SCALARS, "--max-steps", "0"], "must be positive"),
        ([*SCALARS, "--inputs", "absent.npz"], "no such file"),
        ([*SCALARS, "--inputs", "k.pto"], "not an intact .npz file"),
        ([*SCALARS, "--output", "in.npz"], "would overwrite in.npz"),
        ([*SCALARS, "--output", "./k.pto"], "would overwrite k.pto"),
        ([*SCALARS, "--output", "absent/out.npz"], "cannot write"),
    ],
)
def test_wrong_usage(capsys, extra, words):
    complaint = refused(capsys, RUN + extra)
    assert words in complaint
    assert "\x1b" not in complaint


class _MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"in0": np.array([_MakesAFolder()])}, "`in0` holds Python objects"),
        ({"in0": np.ones(64)}, "holds float64"),
        ({"in1": ONES}, "give it as `in0`"),
    ],
)
def test_unfit_arrays(capsys, arrays, words):
    np.savez("in.npz", **arrays)
    assert words in refused(capsys, RUN + SCALARS)


def test_a_header_that_claims_more_than_the_file_holds(capsys):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (1 << 50,)}
    )
    with zipfile.ZipFile("in.npz", "w") as archive:
        archive.writestr("in0.npy", header.getvalue())
    assert "cut short" in refused(capsys, RUN + SCALARS)


def test_inputs_past_the_limit(capsys, monkeypatch):
    monkeypatch.setattr(archives, "MAX_INPUT_BYTES", 64)
    assert "limit" in refused(capsys, RUN + SCALARS)


def test_a_fault_leaves_the_earlier_output(capsys):
    np.savez("in.npz", in0=ONES[:8])
    complaint = refused(capsys, RUN + SCALARS, 1)
    assert "error[out-of-bounds]" in complaint
    assert "k.pto:4" in complaint


@pytest.mark.parametrize("command", [RUN + SCALARS, ["lower", "k.pto", "-o", "out.npz"]])
def test_an_illegal_program(capsys, command):
    Path("k.pto").write_text(SCALE.replace("64x", "32x"), encoding="utf-8")
    assert "error[lane-count]" in refused(capsys, command, 1)
    assert main([*command, "--profile", "internal"]) == 0


def test_lower_keeps_its_input(capsys):
    assert "would overwrite" in refused(capsys, ["lower", "k.pto", "-o", "k.pto"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_encoding_and_line_end_lowers_alike(capsys, encoding):
    Path("k.pto").write_bytes(SCALE.replace("\n", "\r\n").encode(encoding))
    assert main(["lower", "k.pto"]) == 0
    assert capsys.readouterr().out == ptoas_check.lower(SCALE)


def without_extras(*arguments, **environment):
    hide = "import sys; sys.modules.update(numpy=None, ml_dtypes=None, llvmlite=None)"
    script = f"{hide}; from ptoas_check.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["softmax.pto", "lookup.pto"])
def test_lowering_needs_no_extra_and_is_deterministic(name):
    outputs = {
        without_extras("lower", EXAMPLES / name, PYTHONHASHSEED=seed).stdout for seed in "12"
    }
    assert outputs == {ptoas_check.lower(EXAMPLES / name)}


@pytest.mark.slow
@pytest.mark.parametrize("command", [RUN, ["lower", EXAMPLES / "lookup.pto", "--emit", "llvm"]])
def test_a_missing_extra_is_named(command):
    done = without_extras(*command)
    assert done.returncode == 2
    assert done.stderr.endswith("install it with `pip install 'ptoas-check[backend]'`\n")


@pytest.mark.slow
def test_only_a_kernel_with_its_types_needs_ml_dtypes():
    script = (
        "import sys; sys.modules['ml_dtypes'] = None; import numpy as np, ptoas_check\n"
        "text = open(sys.argv[1], encoding='utf-8').read()\n"
        "x = np.zeros((2, 128), 'f4')\n"
        "print(ptoas_check.run(text, x, x, 2, 4)[1][0, 0])\n"
        "ptoas_check.run('func.func @k(%x: bf16) { return }', 1.0)"
    )
    command = [sys.executable, "-c", script, EXAMPLES / "softmax.pto"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "0.25\n"
    assert "running a kernel with bfloat16 needs ml_dtypes" in done.stderr


def test_llvm_ir_keeps_the_bytes_of_a_name():
    text = (EXAMPLES / "lookup.pto").read_text(encoding="utf-8")
    Path("k.pto").write_text(text.replace("@lookup", '@"掩码"'), encoding="gbk")
    assert '@"\\D1\\DA\\C2\\EB' in ptoas_check.lower("k.pto", emit="llvm")


def test_half_a_utf_16_character_is_refused(capsys):
    Path("k.pto").write_bytes(SCALE.encode("utf-16")[:-1])
    assert "UTF-16 that is damaged or cut short" in refused(capsys, ["lower", "k.pto"])


@pytest.mark.parametrize(
    ("element", "dtype", "status"),
    [("f8E5M2", "float8_e5m2", 0), ("bf16", "bfloat16", 0), ("f16", "bfloat16", 2)],
)
def test_an_archive_keeps_only_the_width_of_the_types_that_numpy_lacks(
    tmp_path, element, dtype, status
):
    path = support.write(tmp_path / "k.pto", kernel(f"%p: ptr<{element}, gm>"))
    np.savez(tmp_path / "in.npz", in0=np.ones(4, getattr(ml_dtypes, dtype)))
    done = support.run("run", path, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert done.status == status
