"""The import hook. The guards that it arms have tests of their own."""

import importlib
import importlib.machinery
import sys

import pytest

import ptoas_check
from ptoas_check import IllegalKernelError, Settings
from ptoas_check.frontends.runtime import import_hook
from ptoas_check.frontends.runtime.reporter import KernelWarning
from ptoas_check.frontends.static import check
from tests.frontends.kernels import BUILDERS, brief, marked, needs_ptodsl, needs_tilelang
from tests.support import spawn, write

# The import of the frontend may fail, so that this runs with or without it.
MODULE = """\
RAN = True
try:
    from ptodsl import pto
except ImportError:
    pass
def make():
    @pto.jit(target="a5")
    def kernel():
        pto.vmi.vbrc(pto.f32(0), size=96)  # error: lane-count
"""


def load(project, text=MODULE, name="kernels"):
    write(project / f"{name}.py", text)
    importlib.invalidate_caches()
    return importlib.import_module(name)


def python(project, script, **environment):
    return spawn(
        write(project / "main.py", script), command=[sys.executable], env=environment, cwd=project
    )


def test_an_illegal_module_is_refused_before_it_runs(project):
    ptoas_check.install()
    with pytest.raises(IllegalKernelError) as caught:
        load(project, MODULE + "open('ran', 'w').close()\n")
    assert brief(caught.value.diagnostics) == marked(MODULE)
    assert "size=96" in str(caught.value)
    assert not (project / "ran").exists()
    assert "kernels" not in sys.modules


def test_a_legal_module_is_imported_as_usual(project):
    ptoas_check.install()
    module = load(project, MODULE.replace("96", "64"))
    assert module.RAN
    assert type(module.__loader__) is importlib.machinery.SourceFileLoader
    assert module.__spec__.loader is module.__loader__


def test_warn_mode_warns_once_at_the_line(project):
    ptoas_check.install("warn")
    with pytest.warns(KernelWarning, match="lane-count") as said:
        assert importlib.reload(load(project)).RAN
    assert [(each.filename, each.lineno) for each in said if each.category is KernelWarning] == [
        (str(project / "kernels.py"), marked(MODULE)[0][2])
    ]


def test_it_can_be_undone(project):
    finders = [*sys.meta_path]
    ptoas_check.install()
    ptoas_check.install()
    assert len(sys.meta_path) == len(finders) + 1
    ptoas_check.uninstall()
    assert sys.meta_path == finders
    assert load(project).RAN


def test_a_block_puts_back_the_mode_before_it(project):
    ptoas_check.install()
    with ptoas_check.install("warn"), pytest.warns(KernelWarning):
        load(project, name="first")
    with pytest.raises(IllegalKernelError):
        load(project, name="second")


def test_the_main_block_of_an_imported_module_is_not_checked(project):
    ptoas_check.install()
    text = MODULE.replace("make()", "make(n)").replace("96", "n")
    assert load(project, text + "if __name__ == '__main__':\n    make(96).compile()\n").RAN


def test_a_syntax_error_is_left_to_python(project):
    ptoas_check.install()
    with pytest.raises(SyntaxError):
        load(project, MODULE + "def (")


def test_settings_come_from_the_project_unless_they_are_given(project):
    write(project / "pyproject.toml", '[tool.ptoas-check]\nignore = ["lane-count"]\n')
    with ptoas_check.install():
        assert load(project, name="first").RAN
    with ptoas_check.install(settings=Settings()), pytest.raises(IllegalKernelError):
        load(project, name="second")


def test_an_unrelated_module_is_not_parsed(project, monkeypatch):
    checked = []
    monkeypatch.setattr(check, "check_python", lambda *given, **_: checked.append(given))
    ptoas_check.install()
    assert load(project, "RAN = True").RAN
    assert checked == []


@pytest.mark.parametrize("is_loaded_first", [True, False])
def test_a_stand_in_frontend_is_hooked_once_it_has_loaded(project, monkeypatch, is_loaded_first):
    guard = "import frontend\ndef install_hooks(p, _):\n    p.wrap(frontend, 'op', lambda *_: 2)"
    write(project / "frontend_guard.py", guard)
    monkeypatch.setattr(import_hook, "_GUARDS", {"frontend": "frontend_guard"})
    if is_loaded_first:
        load(project, "def op():\n    return 1", "frontend")
    ptoas_check.install()
    assert ("frontend" in sys.modules) is is_loaded_first
    bound = load(project, "def op():\n    return 1", "frontend").op
    assert bound() == 2
    ptoas_check.uninstall()
    assert (sys.modules["frontend"].op(), bound()) == (1, 1)


def test_a_wrong_mode_is_refused():
    with pytest.raises(ValueError, match="choose from 'error', 'warn'"):
        ptoas_check.install("strict")


def test_it_does_nothing_until_asked_and_then_imports_no_frontend(project):
    script = """\
import sys
finders = list(sys.meta_path)
import ptoas_check
assert sys.meta_path == finders
import ptoas_check.auto
assert sys.meta_path != finders
print({"ptodsl", "tilelang", "pydantic", "lark"} & set(sys.modules))
"""
    assert python(project, script) == (0, "set()\n", "")


@pytest.mark.parametrize(
    ("mode", "status", "said"),
    [
        (None, 1, "IllegalKernelError"),
        ("warn", 0, "KernelWarning"),
        ("loud", 1, "PTOAS_CHECK_MODE: mode cannot be"),
    ],
)
def test_one_import_line_installs_it(project, mode, status, said):
    write(project / "kernels.py", MODULE)
    done = python(project, "import ptoas_check.auto\nimport kernels", PTOAS_CHECK_MODE=mode)
    assert done.status == status
    assert said in done.err


@pytest.mark.slow
@pytest.mark.parametrize(
    "language",
    [pytest.param("ptodsl", marks=needs_ptodsl), pytest.param("tilelang", marks=needs_tilelang)],
)
def test_the_guards_are_installed_in_either_order_of_imports(project, language):
    script = f"""\
import ptoas_check.auto
{BUILDERS[language]}
def verdict():
    try:
        build(96)
    except ptoas_check.IllegalKernelError as error:
        return error.diagnostics[0].code
verdicts = [verdict()]
ptoas_check.uninstall()
verdicts.append(verdict())
ptoas_check.install()
print(*verdicts, verdict())
"""
    assert python(project, script).out.split()[-3:] == ["lane-count", "None", "lane-count"]
