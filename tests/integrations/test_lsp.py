"""`ptoas-check lsp`, as an editor sees it."""

import json
from types import SimpleNamespace
from unittest import mock

import pytest
from lsprotocol import types as lsp

from ptoas_check import Settings
from ptoas_check.lsp import quick_fixes
from ptoas_check.lsp.analysis import Analysis
from ptoas_check.lsp.document import CheckedDocument
from ptoas_check.validator.source import Source
from tests.integrations.editor import EVERYWHERE, Editor, applied
from tests.support import HAZARDOUS, ILLEGAL, LEGAL, TILELANG, kernel, spawn, write

WIDEN = "%y = vcvt %x{} : vreg<64xf16> -> vreg<64xf32>"
SUM = "%y = vcadd %x, %m{} : vreg<64xf32>, mask<64xpred> -> vreg<1xf32>"
CHINESE = '说明 = "向量😀"; '


@pytest.fixture(scope="module")
def editor():
    editor = Editor()
    yield editor
    editor.quit()


@pytest.fixture
def ir(tmp_path):
    return (tmp_path / "内核 1.pto").as_uri()


@pytest.fixture
def python(tmp_path):
    return (tmp_path / "kernel.py").as_uri()


@pytest.mark.slow
def test_diagnostics_follow_the_text(editor, ir):
    assert editor.open(ir, LEGAL) == []
    (found,) = editor.type(ir, LEGAL[:-20], HAZARDOUS, ILLEGAL)
    assert (found.code, found.severity) == ("element-type", lsp.DiagnosticSeverity.Error)
    assert found.range == lsp.Range(lsp.Position(4, 4), lsp.Position(4, 75))
    assert "legal element types: f32, f16" in found.message
    (origin,) = found.related_information
    assert (origin.location.uri, origin.location.range.start.line) == (ir, 3)
    assert {each.severity for each in editor.type(ir, HAZARDOUS)} == {
        lsp.DiagnosticSeverity.Warning
    }
    assert editor.close(ir) == []
    assert editor.hover(ir, 4, 4) is None


@pytest.mark.slow
def test_types_in_ir(editor, ir):
    editor.open(ir, LEGAL)
    assert editor.hover(ir, 4, 22) == "%x: vreg<64xf32>"
    assert editor.hover(ir, 4, 12) is None
    assert editor.hints(ir) == [(3, 6, ": vreg<64xf32>"), (4, 6, ": vreg<64xf32>")]
    assert len(editor.hints(ir, lsp.Range(lsp.Position(4, 0), lsp.Position(5, 0)))) == 1


def test_types_in_python(editor, python):
    assert editor.open(python, TILELANG, "python") == []
    (x, y) = editor.hints(python)
    assert (x[:2], y[:2]) == ((10, 13), (11, 13))
    assert "64" in y[2] and "float32" in y[2]
    assert editor.hover(python, 11, TILELANG.split("\n")[11].index("(x)") + 1) == f"x{x[2]}"


def test_unsaved_python_buffer(editor):
    (found,) = editor.open("untitled:Untitled-1", TILELANG.replace("=64", "=32"), "python")
    assert (found.code, found.range.start.line) == ("lane-count", 10)


def test_half_typed_line_leaves_the_other_types(editor, python):
    (found,) = editor.open(python, TILELANG.replace("vexp(x)", "vexp(x, "), "python")
    assert found.code == "syntax"
    assert [hint[:2] for hint in editor.hints(python)] == [(10, 13)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"), [("k.pto", LEGAL), ("k.py", TILELANG)], ids=["ir", "python"]
)
def test_every_stage_of_typing_gets_an_answer(editor, tmp_path, name, text):
    uri = (tmp_path / name).as_uri()
    editor.open(uri, "")
    for end in range(0, len(text), 23):
        for found in editor.type(uri, text[:end]):
            assert found.range.start <= found.range.end
            assert found.range.end.line <= text.count("\n", 0, end)
        assert all(line <= text.count("\n", 0, end) for line, _, _ in editor.hints(uri))
        assert editor.fixes(uri) == []


@pytest.mark.parametrize(("encoding", "unit"), [("utf-8", 1), ("utf-16", 2), ("utf-32", 4)])
@pytest.mark.slow
def test_columns_after_chinese_text(python, ir, encoding, unit):
    def width(text):
        return len(text.encode(encoding + "-le" * (unit > 1))) // unit

    editor = Editor(encoding)
    try:
        text = TILELANG.replace("y = ", f"{CHINESE}y = ").replace("float32", "int32")
        before = text.split("\n")[11].partition("T.vmi")[0]
        (found,) = editor.open(python, text.replace("\n", "\r\n"), "python")
        assert found.range.start == lsp.Position(11, width(before))
        assert found.range.end == lsp.Position(11, width(before + "T.vmi.vexp(x)"))
        assert editor.hover(python, 11, width(before + "T.vmi.vexp(")).startswith("x: ")
        before = '\ufefffoo.op {note = "向量😀\u2028"} : '
        found, *_ = editor.open(ir, f"{before}!pto.vmi.vreg<32xf32>")
        assert found.range.start == lsp.Position(0, width(before))
    finally:
        editor.quit()


@pytest.mark.parametrize(
    ("statement", "before", "after"),
    [
        (WIDEN, ' {rounding = "R"}', ""),
        (WIDEN, ' {rounding = "R", note = "向量, 😀"}', ' {note = "向量, 😀"}'),
        (SUM, "", " {reassoc}"),
        (SUM, " {group = 1}", " {group = 1, reassoc}"),
    ],
)
def test_quick_fix_in_ir(editor, ir, statement, before, after):
    text = kernel(statement.format(before))
    (found,) = editor.open(ir, text)
    (fix,) = editor.fixes(ir, found.range)
    assert applied(text, fix) == kernel(statement.format(after))
    assert editor.fixes(ir, lsp.Range(lsp.Position(0, 0), lsp.Position(0, 0))) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('x, "float32", rounding="R"', 'x, "float32"'),
        ('(x), rounding="R", to_dtype="float32"', '(x), to_dtype="float32"'),
        ('\n    x,\n    "float32",\n    rounding="R",\n', '\n    x,\n    "float32",\n'),
        ('x, "float32",  # 转换\n    rounding="R"', 'x, "float32",  # 转换\n    '),
    ],
)
def test_quick_fix_in_python(editor, python, before, after):
    def source(arguments):
        text = TILELANG.replace("float32", "float16", 1)
        return text.replace("y = T.vmi.vexp(x)", f"{CHINESE}y = T.vmi.vcvt({arguments})")

    (found,) = editor.open(python, source(before), "python")
    (fix,) = editor.fixes(python, found.range)
    assert (fix.title, applied(source(before), fix)) == ("Remove `rounding`", source(after))


def test_quick_fix_adds_an_argument(editor, python):
    def source(more):
        mask = "T.vmi.create_mask(64, size=64)"
        return TILELANG.replace("vexp(x)", f"vcadd(x, {mask}, group=(1){more})")

    editor.open(python, source(""), "python")
    (fix,) = editor.fixes(python)
    assert applied(source(""), fix) == source(", reassoc=True")


def test_no_fix_where_the_text_does_not_hold_the_argument(editor, python):
    text = TILELANG.replace("float32", "float16", 1)
    text = text.replace("vexp(x)", 'vcvt(x, "float32", **{"rounding": "R"})')
    assert [found.code for found in editor.open(python, text, "python")] == ["rounding"]
    assert editor.fixes(python) == []


def test_project_settings_are_read_again_on_save(editor, ir, tmp_path):
    write(tmp_path / "pyproject.toml", '[tool.ptoas-check]\nprofile = "private"')
    (found,) = editor.open(ir, ILLEGAL)
    assert "profile cannot be `private`" in found.message
    assert editor.hints(ir) == []
    write(tmp_path / "pyproject.toml", '[tool.ptoas-check]\nignore = ["element-type"]')
    assert editor.save(ir) == []


@pytest.mark.slow
def test_settings_flags(ir):
    editor = Editor("utf-16", "--ignore", "element-type")
    try:
        assert editor.open(ir, ILLEGAL) == []
    finally:
        editor.quit()


def test_unchecked_ops_are_hints(editor, python):
    found = editor.open(python, TILELANG.replace("=64", "=lanes()"), "python")
    assert {(each.code, each.severity) for each in found} == {
        ("unchecked", lsp.DiagnosticSeverity.Hint)
    }
    assert found[0].range.start.line == 10


def test_an_excluded_file_gets_no_diagnostics(editor, tmp_path):
    write(tmp_path / "pyproject.toml", '[tool.ptoas-check]\nexclude = ["made"]')
    assert editor.open((tmp_path / "made/deep/k.pto").as_uri(), ILLEGAL) == []
    assert editor.open((tmp_path / "k.pto").as_uri(), ILLEGAL) != []


@pytest.mark.slow
def test_hundreds_of_fixes_cost_few_checks(monkeypatch):
    def fixes(*statements):
        text = TILELANG.replace("float32", "float16", 1)
        text = text.replace("y = T.vmi.vexp(x)", f"\n{' ' * 12}".join(statements))
        analysis = Analysis(Source("k.py", text), "python", Settings())
        counted.reset_mock()
        everywhere = SimpleNamespace(range=EVERYWHERE)
        return CheckedDocument("k.py", text, "utf-16", analysis).quick_fixes(everywhere)

    counted = mock.Mock(wraps=quick_fixes.check_text)
    monkeypatch.setattr(quick_fixes, "check_text", counted)
    curable = 'y = T.vmi.vcvt(x, "float32", rounding="R")'
    assert (len(fixes(*[curable] * 300)), counted.call_count) == (300, 1)
    # Curing this one would bring out a new fault.
    hiding = ['z = T.vmi.vcvt(x, "float32", rounding="R")', "T.vmi.vadd(z, x)"]
    offered = fixes(*hiding, *[curable] * 15)
    assert [fix.diagnostics[0].range.start.line for fix in offered] == list(range(13, 28))


@pytest.mark.parametrize(("last", "status"), [(["shutdown", "exit"], 0), (["exit"], 1), ([], 1)])
@pytest.mark.slow
def test_the_status_is_the_one_that_the_protocol_asks_for(last, status):
    messages = [{"id": 1, "method": "initialize", "params": {"capabilities": {}}}]
    messages += [{"method": name} | ({"id": 2} if name == "shutdown" else {}) for name in last]
    bodies = [json.dumps({"jsonrpc": "2.0", **each}) for each in messages]
    done = spawn(
        "lsp", input="".join(f"Content-Length: {len(b)}\r\n\r\n{b}" for b in bodies).encode()
    )
    assert (done.status, done.err) == (status, "")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("vmul(x, 2.0, m)", "vmuls(x, 2.0, m)"),
        ("vsub(x, T.vmi.vcmax(x, m))", "vsub(x, T.vmi.vbrc(T.vmi.vcmax(x, m), size=64))"),
        ("vsub(rhs=x, lhs=(top))", "vsub(rhs=x, lhs=(T.vmi.vbrc(top, size=64)))"),
    ],
)
def test_quick_fixes_for_the_first_mistakes(editor, python, before, after):
    def source(call):
        start = "m = T.vmi.create_mask(64, size=64); top = T.vmi.vcmax(x, m)"
        return TILELANG.replace("y = T.vmi.vexp(x)", f"{start}; {CHINESE}y = T.vmi.{call}")

    editor.open(python, source(before), "python")
    (fix,) = editor.fixes(python)
    assert applied(source(before), fix) == source(after)


def test_an_internal_error_is_shown_as_one(monkeypatch):
    monkeypatch.setattr("ptoas_check.lsp.analysis.check_source", None)
    answers = CheckedDocument(
        "k.pto", LEGAL, "utf-16", Analysis(Source("k.pto", LEGAL), "ir", Settings())
    )
    assert [found.code for found in answers.diagnostics()] == ["internal-error"]


OPS = [
    ("import tilelang\n" + CHINESE + "T.vmi.", "python", "vexp", "vlds"),
    ("from ptodsl import pto\npto.vmi.", "python", "vexp", "vlds"),
    ("\n%y = pto.vmi.", "mlir", "vexp", "vlds"),
    ("import tilelang\nx = T.simd.", "python", "vld", "vload"),
    ("from tilelang.ascend.language import simd as S\nS.", "python", "vdupv", "vload"),
    ("import tilelang\nS = T.simd\nS.", "python", "vexp", "vload"),
    ("from ptodsl import pto\npto.", "python", "vlds", "vld"),
    ("\n%y = pto.", "mlir", "vlds", "vload"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("text", "language", "offered", "absent"), OPS)
def test_ops_are_completed_and_explained(editor, tmp_path, text, language, offered, absent):
    uri = (tmp_path / f"k.{'py' if language == 'python' else 'pto'}").as_uri()
    line, end = text.count("\n"), len(text.rpartition("\n")[2].encode("utf-16-le")) // 2
    editor.open(uri, text, language)
    items = editor.completions(uri, line, end)
    assert (offered in items, absent in items) == (True, False)
    assert editor.completions(uri, 0, 0) == {}
    editor.type(uri, f"{text}{offered}(x)")
    hover = editor.hover(uri, line, end + 1)
    assert items[offered].documentation[1:] in hover
    assert (f"```python\n{items[offered].detail}\n" in hover) == (language == "python")


@pytest.mark.slow
def test_a_physical_register_has_a_hover_and_a_hint(editor, python):
    text = TILELANG.replace("T.vmi.vload(source[0], size=64)", "T.simd.vld(source[0])")
    text = text.replace("T.vmi.vexp", "T.simd.vexp").replace("T.vmi.vstore(y, result[0])", "pass")
    editor.open(python, text, "python")
    assert editor.hover(python, 10, 12) == "x: float32x64"
    assert editor.hints(python) == [(10, 13, ": float32x64"), (11, 13, ": float32x64")]
