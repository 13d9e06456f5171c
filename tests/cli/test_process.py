"""The command as a process: what it imports, and how it stops."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support import COMMAND, ILLEGAL, LEGAL, TILELANG, run, spawn, write

HEAVY = {"jsonschema", "llvmlite", "multiprocessing", "numpy", "pydantic", "pygls", "rich"}
HEAVY |= {"tilelang", "torch", "importlib.metadata", "ptoas_check.backend", "ptoas_check.catalogue"}

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def imported_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    for _ in range(2):  # the first run may have to fill the cache
        done = spawn(command=[sys.executable, "-c", script])
    assert done.status == 0, done.err
    return set(done.err.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "unwanted"),
    [
        ("k.pto", ILLEGAL, "ptoas_check.frontends"),
        ("k.py", TILELANG.replace("=64", "=32"), "ptoas_check.validator.ir.parser"),
    ],
    ids=["ir", "python"],
)
def test_check_imports_nothing_heavy(tmp_path, name, text, unwanted):
    path = write(tmp_path / name, text)
    modules = imported_by(f"from ptoas_check.cli import main\nassert main([{str(path)!r}]) == 1")
    assert "ptoas_check.validator.checker" in modules
    assert not modules & {*HEAVY, "lark", unwanted}


@pytest.mark.slow
def test_package_and_plugin_import_nothing_else():
    modules = imported_by("import ptoas_check.pytest_plugin") - imported_by("import pytest")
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


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("format", ["text", "json"])
def test_closed_pipe_stops_quietly(many_files, format):
    with started(many_files, "--format", format) as process:
        process.stdout.close()
        # Standard error ends only when every worker has.
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.slow
@posix_only
def test_closed_pipe_stops_quietly_in_colour(many_files, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    with started(many_files) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.slow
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


@pytest.mark.slow
@posix_only
def test_progress_shows_only_on_a_terminal(tmp_path):
    import pty

    write(tmp_path / "k.pto", LEGAL)
    script = "from ptoas_check import cli; import ptoas_check.cli.progress as bar\n"
    script += "bar._REFRESH_SECONDS = -1; cli.main(['.'])"
    command = [sys.executable, "-c", script]
    assert spawn(command=command, cwd=tmp_path).err == ""
    ours, theirs = pty.openpty()
    options = {"cwd": tmp_path, "env": {**os.environ, "TERM": "xterm"}, "check": True}
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, **options)
    shown = os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
    assert b"checked 1 of 1 files" in shown


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("redirection", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_leaves_the_status_as_it_is(tmp_path, redirection):
    shell = ["sh", "-c", f'"$@" {redirection}', "sh", *COMMAND]
    legal, illegal = write(tmp_path / "a.pto", LEGAL), write(tmp_path / "b.pto", ILLEGAL)
    runs = [spawn(*words, command=shell) for words in ([legal], [illegal], ["--stage", "x", legal])]
    assert [done.status for done in runs] == [0, 1, 2]
    assert "Traceback" not in str(runs)


@posix_only
def test_output_that_has_nowhere_to_go_is_a_failure(tmp_path):
    shell = ["sh", "-c", '"$@" >&-', "sh", *COMMAND]
    done = spawn("merge", write(tmp_path / "k.pto", LEGAL), command=shell)
    assert done == (2, "", "ptoas-check: cannot write the output: standard output is closed\n")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_complaint_that_cannot_be_printed_keeps_its_status():
    assert (
        spawn("--stage", "x", ".", command=["sh", "-c", '"$@" 2>/dev/full', "", *COMMAND])[0] == 2
    )


SABOTAGED = """\
import os, sys
from ptoas_check.cli import batch, check, main

def check_file(path, settings, real=check.check_file):
    if path in ("050.pto", "051.pto", "119.pto"):
        {action}
    return real(path, settings=settings)

check.check_file, batch._cores = check_file, lambda: {cores}
sys.exit(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only a forked worker inherits the sabotage")
@pytest.mark.parametrize(
    ("action", "cores", "code", "words"),
    [
        ("os.kill(os.getpid(), 9)", 2, "check-stopped", "its process ended by signal 9"),
        ("raise MemoryError", 2, "check-stopped", "it ran out of memory"),
        ("None.parts", 2, "internal-error", "internal error: AttributeError"),
        ("None.parts", 1, "internal-error", "internal error: AttributeError"),
    ],
)
@pytest.mark.slow
def test_a_check_that_fails_costs_only_its_own_file(tmp_path, action, cores, code, words):
    names, lost = [f"{number:03}.pto" for number in range(120)], ["050.pto", "051.pto", "119.pto"]
    for name in names:
        write(tmp_path / name, ILLEGAL)
    command = [sys.executable, "-c", SABOTAGED.format(action=action, cores=cores)]
    done = spawn(".", "--format", "json", command=command, cwd=tmp_path, timeout=120)
    files = json.loads(done.out)["files"]
    assert [(file["path"], file["diagnostics"][0]["code"]) for file in files] == [
        (name, code if name in lost else "element-type") for name in names
    ]
    assert [line.split(": ")[1] for line in done.err.splitlines() if words in line] == lost
    assert done.status == 2


@pytest.mark.slow
def test_a_large_file_has_one_verdict_on_any_number_of_cores(tmp_path):
    filler = f"  // {'-' * 94}\n" * 25_000
    head, body = ILLEGAL.split("\n", 1)
    text = head.replace("{pto", "{\npto").replace("} {", "\n}\n{\n") + filler + body
    done = spawn(write(tmp_path / "k.pto", text))
    assert (done.status, done.out.count("error[element-type]")) == (1, 1)


def test_an_internal_error_says_that_it_is_one(tmp_path, monkeypatch):
    def crash(*_, **__):
        raise TypeError("no such luck")

    path = write(tmp_path / "k.pto", LEGAL)
    monkeypatch.setattr("ptoas_check.cli.check.check_file", crash)
    assert run(path).out.endswith("0 files checked; 1 file not checked\n")
    monkeypatch.setattr("ptoas_check.cli.common.read_source", crash)
    done = run("merge", path)
    assert (done.status, done.out) == (2, "")
    assert done.err.startswith("ptoas-check: internal error: TypeError: no such luck\n")
    assert "in `crash` at" in done.err


@posix_only
@pytest.mark.parametrize("number", ["SIGTERM", "SIGKILL"])
@pytest.mark.slow
def test_workers_end_with_the_command(many_files, number):
    with started(many_files) as process:
        process.send_signal(getattr(signal, number))
        # The pipes end only when every worker has.
        assert process.communicate(timeout=60)[1] == b""
