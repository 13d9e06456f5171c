"""Runs the examples of the README and of the general pages, and checks every page's links."""

import doctest
import json
import re
import runpy
import shlex

import pytest

from tests.support import CHECKOUT, run

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def in_checkout(monkeypatch):
    monkeypatch.chdir(CHECKOUT)


def blocks(page, language):
    text = (CHECKOUT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_the_first_command_of_the_readme_finds_an_error():
    command = blocks("README.md", "sh")[0].partition("&& ptoas-check")[2]
    done = run(*shlex.split(command))
    assert (done.status, done.out.partition(":")[0]) == (1, "error[no-instruction]")


def test_the_readme_quotes_the_test_that_it_links():
    (quoted,) = blocks("README.md", "python")
    test = (CHECKOUT / "examples/simulate/test_rmsnorm.py").read_text()
    assert [line for line in quoted.splitlines() if line not in test] == []


def test_ci_runs_the_test_command_of_the_readme():
    install, test = blocks("README.md", "sh")[1].strip().split(" && ")
    script = (CHECKOUT / ".ci/run").read_text().replace(" --quiet", "")
    assert f"{install}\nstep {test}\n" in script


def test_the_picture_shows_what_the_checker_says():
    drawing = runpy.run_path("docs/picture.py")
    assert drawing["PICTURE"].read_text(encoding="utf-8") == drawing["picture"]()


def test_each_example_of_a_mistake_makes_just_that_mistake():
    files = json.loads(run("--format", "json", "examples/mistakes").out)["files"]
    assert [[found["code"] for found in file["diagnostics"]] for file in files] == [
        ["no-instruction"],
        ["out-of-bounds"],
        ["lane-count"],
        ["conversion-lowering"],
    ]


def test_the_api_examples():
    outcome = doctest.testfile(str(CHECKOUT / "docs/api.md"), module_relative=False)
    assert (outcome.failed, outcome.attempted > 5) == (0, True)


def test_the_api_page_names_all_that_is_public():
    import ptoas_check

    page = (CHECKOUT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in ptoas_check.__all__ if f"`{name}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    broken = []
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
