"""The command as a process: what it imports, and how it stops."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import COMMAND, ILLEGAL, LEGAL, TILELANG, spawn, write

HEAVY = {"jsonschema", "llvmlite", "multiprocessing", "numpy", "pydantic", "pygls", "rich"}
HEAVY |= {"tilelang", "torch", "importlib.metadata", "ptoas_check.backend", "ptoas_check.catalogue"}

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def imported_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    for _ in range(2):  # the first run may have to fill the cache
        done = spawn(command=[sys.executable, "-c", script])
    assert done.status == 0, done.err
    return set(done.err.split())


@pytest.mark.parametrize(
    ("name", "text", "unwanted"),
    [("k.pto", ILLEGAL, "ptoas_check.frontends"), ("k.py", TILELANG.replace("=64", "=32"), "lark")],
    ids=["ir", "python"],
)
def test_check_imports_nothing_heavy(tmp_path, name, text, unwanted):
    path = write(tmp_path / name, text)
    modules = imported_by(f"from ptoas_check.cli import main\nassert main([{str(path)!r}]) == 1")
    assert "ptoas_check.validator.checker" in modules
    assert not modules & {*HEAVY, unwanted}


def test_package_and_plugin_import_nothing_else():
    modules = imported_by("import ptoas_check.pytest_plugin") - imported_by("import importlib")
    assert modules <= {"ptoas_check", "ptoas_check.pytest_plugin", "__future__"}


@pytest.fixture(scope="module")
def many_files(tmp_path_factory):
    """Their report overfills a pipe, so the command cannot finish until it is read."""
    folder = tmp_path_factory.mktemp("many")
    for number in range(400):
        write(folder / f"{number}.pto", ILLEGAL * 3)
    return folder


def started(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen([*COMMAND, *arguments], start_new_session=True, **pipes)
    assert process.stdout.read(1)
    return process


@posix_only
@pytest.mark.parametrize("format", ["text", "json"])
def test_closed_pipe_stops_quietly(many_files, format):
    with started(many_files, "--format", format) as process:
        process.stdout.close()
        # Standard error ends only when every worker has.
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix_only
def test_closed_pipe_stops_quietly_in_colour(many_files, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    with started(many_files) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix_only
def test_ctrl_c_stops_quietly(many_files):
    with started(many_files) as process:
        os.killpg(process.pid, signal.SIGINT)
        _, err = process.communicate()
        assert (err, process.returncode) == (b"", 130)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_disk_is_reported(tmp_path):
    with open("/dev/full", "wb") as full:
        command = [*COMMAND, write(tmp_path / "k.pto", LEGAL)]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 2
    assert done.stderr.decode().splitlines() == ["ptoas-check: no space left on device"]


@posix_only
def test_progress_shows_only_on_a_terminal(tmp_path):
    import pty

    write(tmp_path / "k.pto", LEGAL)
    script = "from ptoas_check.cli import check; check._PROGRESS_SECONDS = -1; check.main(['.'])"
    command = [sys.executable, "-c", script]
    assert spawn(command=command, cwd=tmp_path).err == ""
    ours, theirs = pty.openpty()
    subprocess.run(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    shown = os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert b"checked 1 of 1 files" in shown
