"""No file can hang or crash the static checker, and what is cut off is not held against it."""

import sys

import pytest

from ptoas_check.frontends.static import check, driver
from tests.frontends.kernels import line_of, static, with_builder
from tests.support import spawn, write

ENDLESS = {
    "loop": "n = 0\nwhile True:\n    n += 1",
    "long range": "for i in range(10**18):\n    pass",
    "recursion": "def f(n):\n    return f(n + 1) + f(n + 2) + f(n + 3) + f(n + 4)\nf(0)",
    "number": "n = 9**9**9**9\nm = 1 << 10**12\nfor _ in range(999):\n    n = m = 3 * m * m",
    "text": "s = 'ab' * 10**12\nt = 'ab'\nfor _ in range(99):\n    t += t",
    "list": "a = [0] * 10**12\nb = [0]\nfor _ in range(99):\n    b += b",
    "nesting": "a = ()\nfor _ in range(999):\n    a = (a, a)\nprint(a == a, {a: 1}, sorted(a))",
    "cycle": "a = []\na.append(a)\nprint(a == a, a in a, max(a))",
    "comprehension": "r = range(4000)\nx = [0 for a in r for b in r for c in r]",
    "product": "import itertools\nr = range(4000)\nx = list(itertools.product(r, r, r))",
    "sum": "x = sum(range(10**15))",
    "property": "class C:\n    @property\n    def p(self):\n        return self.p\nC().p",
    "product of a text": "import math\nmath.prod([10**10], start='ab')\nmath.prod([[0], 10**10])",
    "product of numbers": "import math\nn = [2**255] * 4000\n[math.prod(n) for _ in n]",
    "sum of lists": "a = [[0] * 2] * 1000\n[sum(a, []) for _ in a]",
    "membership": "a = list(range(4000))\n[x in a for x in a]",
    "equality": "a, b = list(range(4000)), list(range(4000))\n[a == b for _ in a]",
    "nested membership": "a = [tuple(range(4000))] * 4000\nb = (*range(3999), 0)\nb in a",
    "repeated product": "import itertools\nitertools.product([0], repeat=10**12)",
    "wide product": "import itertools\nitertools.product(*[[0, 1]] * 4000, repeat=64)",
    "merged tables": "t = dict(zip(range(2000), range(2000)))\n[t | t for _ in t for _ in t]",
    "partial": "import functools\nf, r = print, range(4000)\n"
    "for _ in r:\n    f = functools.partial(f, *r)\nf()",
    "classes": "class C: pass\nfor _ in range(4000):\n    class C(C): pass\n    C.missing",
    "generator": "def f():\n    while True:\n        yield from range(4000)\nlist(f())",
    "cases": "import pytest\nm = pytest.mark.parametrize\nr = range(99)\n"
    "@m('a', r)\n@m('b', r)\n@m('c', r)\n@m('d', r)\ndef test_it(a, b, c, d):\n    build()",
    "replace": "s = 'a' * 4000\nfor _ in range(9):\n    s = s.replace('a', s)",
}


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(driver, "STEPS_FOR_AN_ENTRY", 30_000)
    monkeypatch.setattr(driver, "STEPS_FOR_A_FILE", 100_000)


@pytest.mark.slow
@pytest.mark.parametrize("name", ENDLESS)
def test_the_kernel_after_endless_code_is_checked(name, small_budget):
    report = static(with_builder("ptodsl", f"{ENDLESS[name]}\nbuild(96)"))
    assert [found.code for found in report.diagnostics] == ["lane-count"]


@pytest.mark.slow
def test_what_is_cut_off_is_counted_and_its_results_are_unknown(small_budget):
    text = with_builder("ptodsl", f"x = 96\n{ENDLESS['comprehension']}\nbuild(x)")
    report = static(text)
    assert report.diagnostics == ()
    cut = [span.line for span, reason in report.unchecked if "too long" in reason]
    assert cut == [line_of(text, "x = [0")]


def test_a_recursion_over_something_unknown_spends_no_budget(small_budget):
    script = "def walk(t):\n    return t and [walk(t.a), walk(t.b), walk(t.c), walk(t.d)]"
    assert static(with_builder("ptodsl", f"build()\n{script}"))[1:3] == ((), ())


@pytest.mark.slow
def test_a_file_has_a_budget_of_its_own(small_budget):
    report = static(with_builder("ptodsl", f"{ENDLESS['comprehension']}\n" * 50 + "build(96)"))
    assert 0 < len(report.unchecked) < 10
    assert report.diagnostics == ()


SELF_MADE = """
from ptodsl import pto

def make(lanes):
    @pto.jit(target="a5", mode="explicit", kernel_kind="vector")
    def kernel():
        ub = pto.castptr(pto.i64(0), pto.ptr(pto.f32, "ub"))
        pto.vmi.vstore(pto.vmi.vload(ub, 0, size=lanes), ub, 0)
        {inside}
    return kernel

{outside}
"""
COUNTING_OPS = """
import sys
from ptoas_check.cli import main
from ptoas_check.validator.ir import Block

built, append = [], Block.append
Block.append = lambda block, op: built.append(None) or append(block, op)
status = main()
print(len(built), file=sys.stderr)
sys.exit(status)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("inside", "outside"), [("make(128)", "make(64).compile()"), ("", "while True:\n    make(64)")]
)
def test_a_factory_without_end_is_given_up_early(inside, outside, tmp_path):
    path = write(tmp_path / "k.py", SELF_MADE.format(inside=inside, outside=outside))
    done = spawn("-v", path, command=[sys.executable, "-c", COUNTING_OPS])
    assert done.status == 0
    assert "not all the kernels that it defines were followed" in done.out
    assert 0 < int(done.err) < 15_000


@pytest.mark.slow
def test_a_function_that_is_cut_off_may_have_changed_a_constant(small_budget):
    script = """
        N = 96
        def tune():
            global N
            r = range(4000)
            [0 for a in r for b in r]
            N = 64
        tune()
        build(N)
    """
    assert static(with_builder("ptodsl", script)).errors == ()


@pytest.mark.parametrize("code", ["x = " + "(" * 500 + ")" * 500, "x = 1" + " + 1" * 20_000])
def test_code_too_deep_for_python_is_a_diagnostic_or_unchecked(code):
    report = static(with_builder("ptodsl", code))
    assert [found.code for found in report.errors] in (
        ["syntax"],
        ["unreadable"],
    ) or report.unchecked


def test_an_oversize_file_is_unreadable(monkeypatch):
    monkeypatch.setattr(check, "MAX_PYTHON_CHARACTERS", 100)
    assert [found.code for found in static(with_builder("ptodsl", "")).errors] == ["unreadable"]


@pytest.mark.parametrize(
    ("code", "version"),
    [
        ("type Lanes = int", (3, 12)),
        ("def first[T](items: list[T]) -> T: ...", (3, 12)),
        ('name = f"{sizes["row"]}"', (3, 12)),
        ("name = f'{\"\\n\".join(rows)}'", (3, 12)),
        ("try: ...\nexcept* ValueError: ...", (3, 11)),
        ("name = t'{lanes}'", (3, 14)),
    ],
)
def test_syntax_of_a_newer_python_gives_no_verdict(code, version, tmp_path):
    done = spawn(write(tmp_path / "k.py", with_builder("ptodsl", code)))
    is_too_new = sys.version_info < version
    assert done.status == (2 if is_too_new else 0)
    assert ("newer than Python {}.{}".format(*sys.version_info) in done.out) == is_too_new
