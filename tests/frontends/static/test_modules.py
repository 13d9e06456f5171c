"""Constants and helpers that a kernel imports from its own project."""

import json

import pytest

from ptoas_check import check_file
from tests.frontends.kernels import BUILDERS, MEASURED, brief, line_of, marked, ptodsl, with_builder
from tests.support import run, write


def codes(folder, script, files, name="kernel.py"):
    for path, text in files.items():
        write(folder / path, text)
    report = check_file(write(folder / name, with_builder("ptodsl", script)), settings=MEASURED)
    return [found.code for found in report.errors]


@pytest.mark.parametrize(
    "script",
    [
        "from sizes import LANES\nbuild(LANES)",
        "import sizes\nbuild(sizes.LANES)",
        "import sizes as s\nbuild(s.half(s.LANES * 2))",
        "from sizes import *\nbuild(LANES)",
        "from settings.vector import LANES\nbuild(LANES)",
    ],
)
@pytest.mark.parametrize(("lanes", "expected"), [(64, []), (96, ["lane-count"])])
def test_a_sibling_gives_its_constants(tmp_path, script, lanes, expected):
    text = f"LANES = {lanes}\ndef half(n):\n    return n // 2\n"
    assert codes(tmp_path, script, {"sizes.py": text, "settings/vector.py": text}) == expected


@pytest.mark.parametrize("module", ["..sizes", "project.sizes"])
def test_a_package_gives_its_constants(tmp_path, module):
    files = {"project/__init__.py": "", "project/ops/__init__.py": "", "project/sizes.py": "N = 96"}
    script = f"from {module} import N\nbuild(N)"
    assert codes(tmp_path, script, files, "project/ops/kernel.py") == ["lane-count"]


@pytest.mark.parametrize(
    ("local", "expected"),
    [
        ("N = 64", []),
        ("__all__ = ['N']\nN = 64", []),
        ("__all__ = ['M']\nN = M = 64", ["lane-count"]),
        ("M = 64", ["lane-count"]),
        (None, []),
    ],
)
def test_a_star_import_overrides_a_default(tmp_path, local, expected):
    files = {"local.py": local} if local else {}
    assert codes(tmp_path, "N = 96\nfrom local import *\nbuild(N)", files) == expected


@pytest.mark.parametrize("sibling", ["def broken(:", "from kernel import N", "N = 1 // 0", "\0"])
def test_a_faulty_or_circular_sibling_is_unknown(tmp_path, sibling):
    assert codes(tmp_path, "from other import N\nbuild(N)", {"other.py": sibling}) == []


def test_a_fault_in_an_imported_helper_is_shown_at_its_call(tmp_path):
    helper = "from ptodsl import pto\ndef root(x):\n    return pto.vmi.vsqrt(x)\n"
    write(tmp_path / "helpers.py", helper)
    text = ptodsl(
        "y = root(vmi.vload(ints, 0, size=64))  # error: element-type", "from helpers import root"
    )
    (found,) = check_file(write(tmp_path / "kernel.py", text), settings=MEASURED).diagnostics
    assert brief([found]) == marked(text)
    assert (str(tmp_path / "helpers.py"), 3) in [span[:2] for span, _ in found.related]


@pytest.mark.parametrize("language", BUILDERS)
def test_a_fault_belongs_to_the_file_that_causes_it(tmp_path, language):
    write(tmp_path / "library.py", BUILDERS[language])
    write(tmp_path / "bad.py", bad := "from library import build\nbuild(96)\n")
    write(tmp_path / "good.py", "from library import build\nbuild(64)\n")
    files = json.loads(run("--format", "json", tmp_path).out)["files"]
    assert [[each["line"] for each in file["diagnostics"]] for file in files] == [
        [line_of(bad, "96")],
        [],
        [],
    ]


@pytest.mark.parametrize(
    "sibling",
    [
        "N = 0\ndef choose(n):\n    global N\n    N = n\ndef lanes():\n    return N",
        "C = {'n': 0}\ndef choose(n):\n    C['n'] = n\ndef lanes():\n    return C['n']",
    ],
)
def test_a_placeholder_that_another_file_may_set_is_unknown(tmp_path, sibling):
    script = "import config\ndef make():\n    return build(config.lanes())"
    assert codes(tmp_path, script, {"config.py": sibling}) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("sys.modules[__name__].N = 64", []),
        ("sys.modules[__name__].M = 64", ["lane-count"]),
        ("setattr(sys.modules[__name__], 'N', 64)", []),
        ("mock.patch.object(sys.modules[__name__], 'N', 64).start()", []),
        ("mock.patch(f'{__name__}.N', 64).start()", []),
        ("mock.patch('kernel.N', 64).start()", []),
        ("mock.patch('os.N', 64).start()", ["lane-count"]),
    ],
)
def test_a_file_may_change_its_own_constants_as_a_module(tmp_path, change, expected):
    script = f"import sys\nfrom unittest import mock\nN = 96\n{change}\nbuild(N)"
    assert codes(tmp_path, script, {}) == expected


def test_a_sibling_that_changes_is_read_again(tmp_path):
    script = "from sizes import N\nbuild(N)"
    assert codes(tmp_path, script, {"sizes.py": "N = 96"}) == ["lane-count"]
    assert codes(tmp_path, script, {"sizes.py": "N = 128"}) == []
