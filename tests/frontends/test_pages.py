"""Runs the examples of the pages on the frontends, and those under examples/."""

import doctest
import re

import pytest

from ptoas_check.frontends.static import check, driver, functions, loops, values
from ptoas_check.frontends.static.project import LARGEST_MODULE_BYTES, MOST_MODULES
from ptoas_check.frontends.tilelang.static import kernels
from tests.frontends.kernels import needs_ptodsl, needs_tilelang
from tests.support import CHECKOUT, run, write

FILES = {"ptodsl": "rope.py", "tilelang": "gate.py"}


def page(language):
    return CHECKOUT / f"docs/{language}.md"


def block(language, kind):
    text = page(language).read_text(encoding="utf-8")
    return re.findall(rf"^```{kind}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[0]


@pytest.mark.parametrize("name", [*FILES, "static"])
def test_the_command_prints_what_the_page_shows(name, project):
    command, _, said = block(name, "console").partition("\n")
    write(project / command.split()[-1], block(name, "python"))
    assert run(*command.split()[2:])[:2] == (1, said)


@pytest.mark.parametrize("language", ["ptodsl", pytest.param("tilelang", marks=needs_tilelang)])
@pytest.mark.slow
def test_the_python_sessions(language, project):
    write(project / FILES[language], block(language, "python"))
    outcome = doctest.testfile(str(page(language)), module_relative=False, encoding="utf-8")
    assert (outcome.failed, outcome.attempted > 3) == (0, True)


def test_the_page_gives_the_real_budgets():
    text = page("static").read_text(encoding="utf-8")
    limits = (
        *(driver.STEPS_FOR_AN_ENTRY, driver.STEPS_FOR_A_FILE, driver.MOST_OPTION_VALUES),
        *(loops.STEPS_FOR_A_LOOP, kernels.STEPS_FOR_TUNING, values.MAX_ITEMS),
        f"{functions.DEEPEST_CALL}; {functions.DEEPEST_RECURSION}",
        f"{MOST_MODULES}; {LARGEST_MODULE_BYTES >> 10} KiB",
    )
    assert [
        n for n in limits if f"| {n if isinstance(n, str) else format(n, ',')}" not in text
    ] == []
    assert f"| {check.MAX_PYTHON_CHARACTERS >> 20} MiB |" in text


CLEAN = {
    "ptodsl": "1 file checked: no errors\n",
    "tilelang": "1 file checked: no errors (PTOAS 0.64 and later)\n",
}


@pytest.mark.parametrize("language", FILES)
def test_the_example_is_legal(language):
    assert run(CHECKOUT / "examples" / language)[:2] == (0, CLEAN[language])


@pytest.mark.parametrize(
    "language",
    [pytest.param("ptodsl", marks=needs_ptodsl), pytest.param("tilelang", marks=needs_tilelang)],
)
def test_the_example_runs(language):
    done = run("--trace", CHECKOUT / "examples" / language)
    assert done[:2] == (0, CLEAN[language])
