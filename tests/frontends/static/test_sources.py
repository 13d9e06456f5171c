"""Where real projects get a kernel's values from, and what the report says of that."""

import pytest

from ptoas_check import check_file
from tests.frontends.kernels import BUILDERS, MEASURED, brief, line_of, static, with_builder
from tests.support import write

_TUNED = """\
import tilelang
@tilelang.autotune(configs={})
@tilelang.jit
def tuned(rows, lanes=64):
    return build(lanes)
"""

#: Each passes the number `$N` to `build`.
SOURCES = {
    "parametrize": """
        @pytest.mark.parametrize("lanes", [64, $N])
        def test_it(lanes):
            build(lanes)
    """,
    "several names": """
        @pytest.mark.gpu
        @pytest.mark.parametrize(("dtype", "lanes"), [(F16, 128), pytest.param(F32, $N, id="x")])
        def test_it(lanes, dtype, tmp_path):
            build(lanes, dtype)
    """,
    "stacked, in one combination alone": """
        @pytest.mark.parametrize("a", [0, 1])
        @other.requires_device
        @pytest.mark.parametrize("b", [0, 1])
        def test_it(a, b):
            if a > b:
                build($N)
    """,
    "class": """
        @pytest.mark.parametrize("half", [32, $N // 2])
        class TestIt:
            def setup_method(self):
                self.times = 2
            def test_it(self, half):
                build(half * self.times)
    """,
    "inherited test": """
        class Base:
            lanes = 3
            def test_it(self):
                build(self.lanes)
        class TestWide(Base):
            lanes = $N
    """,
    "module's mark": """
        pytestmark = [pytest.mark.parametrize("lanes", [$N])]
        def test_it(lanes):
            build(lanes)
    """,
    "fixture": """
        @pytest.fixture(params=[32, $N // 2])
        def half(request):
            return request.param
        @pytest.fixture
        def lanes(half):
            yield half * 2
        def test_it(lanes):
            build(lanes)
    """,
    "fixtures that share one": """
        @pytest.fixture(name="half")
        def make_half():
            return $N // 2
        @pytest.fixture
        def lanes(half):
            return half * 2
        def test_it(half, lanes):
            build(lanes)
    """,
    "indirect parameter": """
        @pytest.fixture(params=[3])
        def lanes(request):
            return request.param * 2
        @pytest.mark.parametrize("lanes, dtype", [($N // 2, F32)], indirect=["lanes"])
        def test_it(lanes, dtype):
            build(lanes, dtype)
    """,
    "automatic fixture": """
        class TestIt:
            lanes = 3
            @pytest.fixture(autouse=True)
            def choose(self):
                self.lanes = $N
            def test_it(self):
                build(self.lanes)
    """,
    "product": """
        import itertools
        @pytest.mark.parametrize("lanes, dtype", itertools.product([64, $N], [F16, F32]))
        def test_it(lanes, dtype):
            build(lanes, dtype)
    """,
    "generator": """
        def cases():
            yield 64
            yield from [$N]
        @pytest.mark.parametrize("lanes", cases())
        def test_it(lanes):
            build(lanes)
    """,
    "test that may be skipped": """
        @pytest.mark.skipif(not other.has_device(), reason="")
        def test_it():
            if not other.is_ready():
                pytest.skip()
            try:
                other.start()
            except Exception:
                pytest.skip()
            build($N)
    """,
    "option's default": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("-l", "--lane-count", type=int, default="$N")
        options = parser.parse_args()
        build(vars(options)["lane_count"])
    """,
    "option's choice": """
        import argparse
        def main(arguments=None):
            parser = argparse.ArgumentParser()
            parser.add_argument("--case", choices=["a", "b"], default="a")
            build({"a": 64, "b": $N}[parser.parse_args(arguments).case])
    """,
    "flag": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--wide", action="store_true")
        build($N if parser.parse_args().wide else 64)
    """,
    "choice of a subcommand": """
        import argparse
        common = argparse.ArgumentParser(add_help=False)
        common.add_argument("--lanes", type=int, choices=[64, $N], default=64)
        parser = argparse.ArgumentParser()
        commands = parser.add_subparsers(required=True)
        commands.add_parser("list", parents=[common]).set_defaults(run=lambda options: None)
        compiler = commands.add_parser("compile", parents=[common])
        compiler.set_defaults(run=lambda options: build(options.lanes))
        options = parser.parse_args()
        options.run(options)
    """,
    "torch module": """
        import torch
        class Layer(torch.nn.Module):
            def __init__(self, width):
                super().__init__()
                self.lanes = tilelang.cdiv(width, 2)
            @torch.no_grad()
            def forward(self, x):
                return build(self.lanes)
        import tilelang
        Layer($N * 2).npu()(other.x)
    """,
    "torch's dtype": "import torch\nbuild({torch.half: $N, torch.float32: 3}[torch.float16])",
    "NumPy's dtype": "import numpy\nbuild({numpy.int8: $N}[numpy.dtype('int8')])",
    "tensor": """
        import torch
        x = torch.randn(4, $N, dtype=torch.half).bfloat16().to("npu:0")
        build(x.shape[-1] if str(x.dtype) == "torch.bfloat16" else 3)
    """,
    "autotune": _TUNED.format('[{"lanes": n} for n in (64, $N)]') + "tuned(8)",
    "autotune, uncalled": _TUNED.format("[dict(lanes=$N)]"),
    "autotune with a function": _TUNED.format('lambda rows: [{"lanes": rows}]') + "tuned($N)",
}

#: Each gives `build` the illegal count 96, and means it to be refused.
REFUSALS = {
    "raises": "with pytest.raises(ValueError):\n    build(96)",
    "raises with a function": "pytest.raises(ValueError, build, 96)",
    "unittest": """
        import unittest
        class TestIt(unittest.TestCase):
            def test_it(self):
                with self.assertRaises(ValueError):
                    build(96)
    """,
    "expectation as a parameter": """
        from contextlib import nullcontext
        @pytest.mark.parametrize("n, end", [(64, nullcontext()), (96, pytest.raises(TypeError))])
        def test_it(n, end):
            with end:
                build(n)
    """,
    "strict xfail": """
        @pytest.mark.parametrize("n", [64, pytest.param(96, marks=pytest.mark.xfail(strict=True))])
        def test_it(n):
            build(n)
    """,
    "else that fails": """
        try:
            build(96)
        except ValueError:
            pass
        else:
            raise AssertionError
    """,
    "helper that returns the error": """
        def error_of(action):
            try:
                action()
            except ValueError as error:
                return error
            except Exception:
                raise AssertionError
            raise AssertionError
        error_of(lambda: build(96))
    """,
    "async function": """
        import asyncio
        async def main():
            build(96)
        with pytest.raises(ValueError):
            asyncio.run(main())
    """,
    "own context manager": """
        import contextlib
        @contextlib.contextmanager
        def refused():
            with pytest.raises(ValueError):
                yield
        with refused():
            build(96)
    """,
}


def script(text, lanes=96, language="tilelang"):
    return with_builder(language, "import other, pytest\n") + with_builder(
        language, text.replace("$N", str(lanes))
    ).removeprefix(BUILDERS[language])


@pytest.mark.parametrize("name", SOURCES)
def test_a_value_is_followed_from_its_source(name):
    assert static(script(SOURCES[name], 128))[1:3] == ((), ())
    illegal = script(SOURCES[name])
    assert brief(static(illegal).diagnostics) == [
        ("error", "lane-count", line_of(illegal, "vload"))
    ]


@pytest.mark.parametrize(
    ("text", "shown", "place"),
    [
        (
            '@pytest.mark.parametrize("unused", [1])\n'
            '@pytest.mark.parametrize("name", ["f32", "i32"])\n'
            "def test_it(name, unused):\n    build(64, {'f32': F32, 'i32': I32}[name])",
            "with name='i32'",
            '"i32"',
        ),
        (
            "import argparse\nparser = argparse.ArgumentParser()\n"
            "parser.add_argument('--unused', default=3)\n"
            "parser.add_argument('--whole', action='store_true')\n"
            "build(64, I32 if parser.parse_args().whole else F32)",
            "with whole=True",
            "--whole",
        ),
    ],
)
def test_the_diagnostic_shows_the_source_that_matters(text, shown, place):
    (found,) = static(text := script(text, language="ptodsl")).diagnostics
    sources = {said: span.line for span, said in found.related if said.startswith("with ")}
    assert sources == {shown: line_of(text, place)}


@pytest.mark.parametrize("name", REFUSALS)
def test_an_expected_refusal_is_no_fault_and_hides_no_other(name):
    assert static(text := script(REFUSALS[name]))[1:3] == ((), ())
    assert [found.code for found in static(f"{text}\nbuild(32)").errors] == ["lane-count"]


def test_a_kernel_may_be_built_before_its_refusal_is_expected():
    text = "N = 96\nkernel = build(N)\nwith pytest.raises(ValueError):\n    other.lower(kernel)\n"
    assert static(script(text)).diagnostics == ()
    assert not static(script(text + "build(N)")).ok


def test_a_caller_who_gives_the_tuned_value_turns_tuning_off():
    assert static(script(_TUNED.format("[{'lanes': 96}]") + "tuned(8, lanes=64)"))[1:3] == ((), ())


def test_a_tensor_that_changes_in_place_loses_its_shape():
    text = "import torch\nx = torch.empty(96, 64)\nx.t_()\nbuild(x.shape[0])"
    assert static(script(text)).diagnostics == ()


@pytest.mark.parametrize("folder", ["", "tests", "tests/unit"])
def test_a_conftest_gives_its_fixtures(tmp_path, folder):
    fixtures = """
        @pytest.fixture(params=[2, 3])
        def times(request):
            return request.param
        @pytest.fixture
        def make(times):
            return lambda part: build(part * times)
    """
    write(tmp_path / folder / "conftest.py", script(fixtures))
    test = write(tmp_path / "tests/unit/test_rows.py", "def test_it(make):\n    make(32)\n")
    (found,) = check_file(test, settings=MEASURED).diagnostics
    assert (found.code, found.line, found.given) == ("lane-count", 2, "float32x96")


@pytest.mark.parametrize("target", ["sizes, 'N'", "'sizes.N'"])
def test_a_patched_constant_is_unknown(tmp_path, target):
    write(tmp_path / "sizes.py", "N = 96\ndef lanes():\n    return N\n")
    text = f"""
        import sizes
        from sizes import lanes
        def test_it(monkeypatch):
            monkeypatch.setattr({target}, 64)
            build(lanes())
    """
    report = check_file(write(tmp_path / "test_rows.py", script(text)), settings=MEASURED)
    assert (report.diagnostics, bool(report.unchecked)) == ((), True)


@pytest.mark.parametrize("home", ["kernels", "src/kernels"])
def test_a_test_finds_the_package_of_its_project(tmp_path, home):
    write(tmp_path / home / "__init__.py", "from .rows import build\n")
    write(tmp_path / home / "rows.py", BUILDERS["tilelang"])
    text = (
        "import pytest\nfrom kernels import build\n"
        + script(SOURCES["parametrize"]).split("pytest\n")[1]
    )
    report = check_file(write(tmp_path / "tests/unit/test_rows.py", text), settings=MEASURED)
    assert brief(report.diagnostics) == [("error", "lane-count", line_of(text, "build(lanes)"))]
