"""`ptoas-check --trace`."""

import json
import os
import select
import signal
import subprocess
import sys

import pytest

from ptoas_check import load_rules
from tests.frontends.kernels import marked, needs_ptodsl, needs_tilelang, with_builder
from tests.frontends.programs import PTODSL, TILELANG
from tests.support import COMMAND, ILLEGAL, run, spawn, write

RULES = load_rules()
LOWER = 'tilelang.lower(kernel, target="pto")\n'


def traced(folder, *texts):
    """The exit status, and the report on each text."""
    paths = [write(folder / f"k{number}.py", text) for number, text in enumerate(texts)]
    done = run("--trace", "--ptoas", "0.60", "--format", "json", *paths)
    return done.status, json.loads(done.out)["files"]


def faults(file):
    return [(each["severity"], each["code"], each["line"]) for each in file["diagnostics"]]


@pytest.mark.parametrize(
    "text",
    [
        "print('noise')\nraise KeyError('x')  # error: trace-stopped",
        "import sys\nsys.exit(3)  # error: trace-stopped",
        "import os  # error: trace-stopped\nos._exit(0)",
        "import os  # error: trace-stopped\nos.kill(os.getpid(), 9)",
        "\ninput()  # error: trace-stopped",
        "x = 1\ndef (:  # error: syntax",
    ],
)
def test_one_files_failure_does_not_stop_the_rest(text, tmp_path):
    status, files = traced(tmp_path, text, f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    assert (status, [*map(faults, files)]) == (2 if "syntax" in text else 1, [marked(text), []])
    assert (tmp_path / "ran").exists()


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python has the `type` statement")
def test_syntax_that_is_too_new_is_named(tmp_path):
    _, (file,) = traced(tmp_path, "import tilelang\ntype Lanes = int")
    (found,) = file["diagnostics"]
    assert (found["line"], "a later Python" in found["help"]) == (2, True)


def test_a_file_runs_as_a_script_and_its_output_is_dropped(tmp_path, capfd):
    text = "import os, sys\nassert __name__ == '__main__' and sys.argv == [__file__]\n"
    status, (file,) = traced(tmp_path, text + "print('a')\nos.write(1, b'b')\nsys.exit(0)")
    assert (status, file["diagnostics"], file["unchecked"]) == (0, [], 1)
    assert capfd.readouterr() == ("", "")


def test_files_share_a_process_but_not_their_modules_or_environment(tmp_path):
    for name in "ab":
        write(tmp_path / name / "config.py", f"NAME = {name!r}")
        write(
            tmp_path / name / "k.py",
            f"import config, os\nassert config.NAME == {name!r}\n"
            "assert 'LEFT' not in os.environ\nos.environ['LEFT'] = '1'\nos.chdir('..')\n"
            "open(__file__ + '.pid', 'w').write(str(os.getpid()))",
        )
    assert run("--trace", tmp_path / "a/k.py", tmp_path / "b/k.py").status == 0
    assert (tmp_path / "a/k.py.pid").read_text() == (tmp_path / "b/k.py.pid").read_text()


@pytest.fixture
def lifeline(tmp_path):
    """A named pipe that a script opens. It ends when the script and all its children have."""
    if not hasattr(os, "mkfifo"):
        pytest.skip("needs named pipes")
    os.mkfifo(tmp_path / "lifeline")
    with open(os.open(tmp_path / "lifeline", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe:
        yield lambda: pipe.read(1) if select.select([pipe], [], [], 60)[0] else "still open"


LEAVES_CHILDREN = """\
import os, subprocess, time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
pipe = os.open("lifeline", os.O_WRONLY)
pool = ProcessPoolExecutor(1, get_context("fork"))
assert pool.submit(abs, -1).result() == 1
subprocess.Popen(["sleep", "300"], pass_fds=[pipe])
os.write(pipe, b"!")
"""


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "words"), [("", "no errors"), ("os._exit(3)", "exit status 3")])
def test_children_that_a_script_leaves_are_ended(tmp_path, lifeline, ending, words):
    write(tmp_path / "a.py", LEAVES_CHILDREN + ending)
    write(tmp_path / "b.py", "import threading\nassert threading.active_count() == 1")
    done = spawn("--trace", "a.py", "b.py", cwd=tmp_path, timeout=120)
    assert words in done.out
    assert "b.py" not in done.out
    assert (lifeline(), lifeline()) == (b"!", b"")


@pytest.mark.slow
def test_each_file_has_its_own_timeout(tmp_path):
    paths = [write(tmp_path / name, "while True: pass") for name in ("a.py", "b.py")]
    done = run("--trace", "--timeout", "0.5", *paths)
    assert (done.status, done.out.count("stopped with a timeout after 0.5 s")) == (1, 2)
    assert run("--trace", "--timeout", "600", write(tmp_path / "c.py", "")).status == 0


@pytest.mark.slow
@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_to_the_command_leaves_no_process(tmp_path, lifeline, number):
    write(tmp_path / "k.py", LEAVES_CHILDREN + "time.sleep(300)")
    with subprocess.Popen([*COMMAND, "--trace", "k.py"], cwd=tmp_path) as process:
        assert lifeline() == b"!"
        process.send_signal(getattr(signal, number))
    assert lifeline() == b""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(("child", "status"), [("pass", 0), ("exit(7)", 7), ("1 / 0", 1)])
def test_a_fork_does_not_answer_for_the_next_file(tmp_path, child, status):
    forks = f"import os\nif os.fork():\n assert os.wait()[1] >> 8 == {status}\nelse:\n {child}"
    fails = "\nraise KeyError  # error: trace-stopped"
    assert [*map(faults, traced(tmp_path, forks, fails, "")[1])] == [[], marked(fails), []]


@pytest.mark.parametrize("marks", [["pkg", "pkg/sub"], []], ids=["regular", "namespace"])
def test_a_file_with_a_relative_import_runs_as_a_module(tmp_path, marks):
    text = "from ..config import NAME\nfrom . import beside\nassert __name__ == '__main__'\n"
    for name in "ab":
        for mark in marks:
            write(tmp_path / name / mark / "__init__.py", "")
        write(tmp_path / name / "pkg/config.py", f"NAME = {name!r}")
        write(tmp_path / name / "pkg/sub/beside.py", "")
        write(tmp_path / name / "pkg/sub/k.py", f"{text}raise KeyError(NAME)")
    done = run("--trace", "--format", "json", *(tmp_path / each / "pkg/sub/k.py" for each in "ab"))
    found = [file["diagnostics"][0] for file in json.loads(done.out)["files"]]
    assert [(each["line"], each["message"][-3:]) for each in found] == [(4, "'a'"), (4, "'b'")]


def test_a_script_in_a_package_imports_its_neighbours_and_its_package(tmp_path):
    for name in ("__init__", "beside"):
        write(tmp_path / f"pkg/{name}.py", "")
    assert run("--trace", write(tmp_path / "pkg/k.py", "import beside, pkg.beside")).status == 0


def test_ir_is_read_as_usual(tmp_path):
    done = run("--trace", write(tmp_path / "k.pto", ILLEGAL))
    assert (done.status, done.out.partition(":")[0]) == (1, "error[element-type]")


@pytest.mark.slow
@needs_tilelang
def test_tilelang_kernels_are_checked(tmp_path):
    texts = [TILELANG[name] + LOWER for name in ("macro", "one lane", "between ops")]
    status, files = traced(tmp_path, *texts)
    assert (status, [*map(faults, files)]) == (1, [*map(marked, texts)])
    assert files[1]["unchecked"] == 0


@needs_ptodsl
def test_ptodsl_kernels_are_checked(tmp_path):
    texts = [PTODSL[name] for name in ("size", "carried value", "between ops")]
    status, files = traced(tmp_path, *texts)
    assert (status, [*map(faults, files)]) == (1, [*map(marked, texts)])
    assert files[1]["unchecked"] == 0


@needs_tilelang
@pytest.mark.slow
def test_it_replaces_the_static_check(tmp_path):
    unseen = with_builder("tilelang", "build(eval('96'))")
    unreached = with_builder("tilelang", "def unused():\n    build(96)")
    assert [len(file["diagnostics"]) for file in traced(tmp_path, unseen, unreached)[1]] == [1, 0]


@needs_tilelang
def test_a_fault_in_an_imported_helper_is_shown_at_its_call(tmp_path):
    write(tmp_path / "library.py", with_builder("tilelang", ""))
    text = "from library import build\nbuild(96)  # error: lane-count"
    assert faults(traced(tmp_path, text)[1][0]) == marked(text)


@needs_tilelang
@pytest.mark.parametrize("code", [c for c in RULES.codes if RULES.rule(c).stage == "trace"])
def test_the_examples_of_the_rules(code, tmp_path):
    rule = RULES.rule(code)
    _, files = traced(tmp_path, "\n".join(rule.passes), "\n".join(rule.fails))
    assert [[each["code"] for each in file["diagnostics"]] for file in files] == [[], [code]]
