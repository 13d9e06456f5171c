"""A faulty rules file gets an error that names the JSON path; a sound one changes verdicts."""

import json
from functools import reduce
from operator import getitem

import pytest

from ptoas_check import RulesError, load_rules, lower
from ptoas_check.rules.loader import BUILT_IN, MAX_RULES_BYTES, read_rules
from tests.support import ILLEGAL, LEGAL, changed_rules, codes, faults, run, write

TEXT = read_rules(BUILT_IN).decode()


def setting(path, value):
    *parents, key = [int(step) if step.isdigit() else step for step in path.split("/")]
    return lambda rules: reduce(getitem, parents, rules).__setitem__(key, value)


def problems(path):
    with pytest.raises(RulesError) as caught:
        load_rules(path)
    return caught.value.problems


def new_op(**keys):
    return setting("ops/vnew", {"summary": "is new", "in": ["x: vreg<N,T,L>"], **keys})


def added_conversion(**keys):
    return lambda rules: rules["conversions"].append({"from": "f16", **keys})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "path", "words"),
    [
        (
            new_op(require={"element-type": "T in flaots"}),
            "$.ops.vnew.require.element-type",
            "`floats`?",
        ),
        (
            new_op(require={"element-typ": "T in floats"}),
            "$.ops.vnew.require.element-typ",
            "`element-type`?",
        ),
        (
            new_op(require={"element-type": "T.width == 8"}),
            "$.ops.vnew.require.element-type",
            "`width`",
        ),
        (new_op(out=["y: vreg<N,U,L>"]), "$.ops.vnew.out", "`U` cannot be inferred"),
        (new_op(out=["y: vreg<N,T>"]), "$.ops.vnew.out[0]", "lanes, element, layout"),
        (new_op(use=["binry"]), "$.ops.vnew.use", "`binary`?"),
        (new_op(versions={"0.60": False, "0.59": True}), "$.ops.vnew.versions", "`0.59` is not"),
        (new_op(versions={"next": True}), "$.ops.vnew.versions", "each side of the change"),
        (new_op(let={"A": "B", "B": "A"}), "$.ops.vnew.let.A", "by way of itself"),
        (
            setting("rules/element-lowering/waived_at", {"vgathr": "True"}),
            "$.rules.element-lowering.waived_at",
            "`vgather`?",
        ),
        (
            setting("rules/element-lowering/waived_at", {"vgather": "N > 8"}),
            "$.rules.element-lowering.waived_at.vgather",
            "`N`",
        ),
        (setting("sets/spare", ["@spare"]), "$.sets.spare", "holds itself"),
        (added_conversion(to="f32"), "$.conversions[LAST]", "earlier rows decide all its pairs"),
        (added_conversion(to="tf32", when="T.bits > 99"), "$.conversions[LAST]", "holds no pair"),
        (setting("extends", "theirs.json"), "$.extends", 'only "builtin"'),
        (new_op(syntax=["%x, %y"]), "$.ops.vnew.syntax", "`y`"),
        (new_op(syntax=["%x {, %x"]), "$.ops.vnew.syntax", "not closed"),
        (new_op(effects={"pipe": "PIPE_X"}), "$.ops.vnew.effects", "`PIPE_X` is not"),
        (new_op(effects={"accesses": ["lode"]}), "$.ops.vnew.effects.accesses[0]", "`load`?"),
        (new_op(effects={"accesses": ["load"]}), "$.ops.vnew.effects.accesses[0]", "`source`"),
        (new_op(effects={"sync": {"kind": "set", "id": "n"}}), "$.ops.vnew.effects.sync", "`n`"),
        (new_op(same_as="vaddd"), "$.ops.vnew.same_as", "`vadd`?"),
        (new_op(behaviours=["lode"]), "$.ops.vnew.behaviours", "`load`?"),
        (setting("ops/pto.vmi.pack", {"summary": "adds"}), '$.ops["pto.vmi.pack"]', "twice"),
        (setting("ops/pto.addi", {"summary": "adds"}), '$.ops["pto.addi"]', "twice"),
        (setting("ops/arith.addi", {"summary": "adds"}), '$.ops["arith.addi"]', "only the ops"),
        (setting("vpto/instructions/vaddd", "f32"), "$.vpto.instructions", "`pto.vadd`?"),
        (new_op(reqire={}), "$.ops.vnew.reqire", "not permitted"),
        (setting("templates/pmode/use", ["pmode"]), "$.templates.pmode.use", "uses itself"),
        (setting("sets/spare", ["f32", "f61"]), "$.sets.spare", "`f61`"),
        (setting("conversions/0/to", "f33"), "$.conversions[0]", "`f33`"),
        (setting("elements/f32/bits", "32"), "$.elements.f32.bits", "integer"),
        (setting("rules/syntax/fails", []), "$.rules.syntax.fails", "at least 1"),
        (setting("rules/syntax/message", "{reasn}"), "$.rules.syntax.message", "`reasn`"),
        (setting("rules/syntax/settings", {"x": "y"}), "$.rules.syntax.settings.x", "only profile"),
        (setting("sets/lanes", []), "$.sets.lanes", "not be 0 or empty"),
        (setting("constants/REGISTER_BITS", 0), "$.constants.REGISTER_BITS", "not be 0"),
        (setting("ops/vnew", None), "$.ops.vnew", "should be an object"),
        (setting("format", 99), "$.format", "newer ptoas-check"),
        (lambda rules: rules["rules"].pop("syntax"), "$.rules", "`syntax`"),
        (lambda rules: rules["rules"].pop("pipe-race"), "$.rules", "`pipe-race`"),
        (setting("constants/REGISTER_BYTES", -1), "$.constants.REGISTER_BYTES", "0 or less"),
        (setting("sets/short_lanes", [1, -2]), "$.sets.short_lanes", "only lane counts"),
        (new_op(out=["y: @lanes"]), "$.ops.vnew.out[0]", "a set of numbers"),
        (setting("surfaces/tilelang/ptoas", ">=new"), "$.surfaces.tilelang.ptoas", "`new`"),
        (setting("ops/vexp/syntax", 7), "$.ops.vexp.syntax", "list"),
    ],
)
def test_fault_is_named_by_its_path(tmp_path, change, path, words):
    ((where, problem),) = problems(changed_rules(tmp_path, change))
    assert where == path.replace("LAST", str(len(json.loads(TEXT)["conversions"])))
    assert words in problem


@pytest.mark.slow
def test_expressions_are_type_checked(tmp_path):
    mistakes = {
        "T.kind != 'flaot'": "did you mean `float`?",
        "T.rows > 100": "an element type has no `rows`",
        "x.rows > 100": "an operand has no `rows`",
        "T == 'f61'": "`f61` is not an element type",
        "T in lanes": "a number where an element type belongs",
        "N == 'wide'": "where a number belongs",
        "N + 1": "a number where true or false belongs",
        "L.kind in ['contigous']": "did you mean `contiguous`?",
        "conversion(T, N).exists": "a number where an element type belongs",
        "pmode != 'mrege'": "did you mean `merge`?",
    }
    change = new_op(use=["pmode"], require={"element-type": [*mistakes, "T.bits in [8, 16]"]})
    found = problems(changed_rules(tmp_path, change))
    assert [path for path, _ in found] == [
        f"$.ops.vnew.require.element-type[{at}]" for at in range(len(mistakes))
    ]
    for (_, problem), words in zip(found, mistakes.values(), strict=True):
        assert words in problem


@pytest.mark.slow
def test_one_round_lists_every_use_of_a_removed_element(tmp_path):
    path = changed_rules(tmp_path, lambda rules: rules["elements"].pop("bf16"))
    found = problems(path)
    assert all("`bf16`" in problem for _, problem in found)
    tables = {where.split(".")[1].partition("[")[0] for where, _ in found}
    assert tables >= {"sets", "conversions", "ops", "surfaces"}


@pytest.mark.slow
def test_duplicate_code(tmp_path):
    path = write(tmp_path / "r.json", TEXT.replace('"value-redefined": {', '"syntax": {'))
    assert problems(path)[0] == ("$.rules.syntax", "`syntax` is defined twice")


@pytest.mark.slow
def test_independent_faults_are_all_reported(tmp_path):
    def change(rules):
        rules["ops"]["vadd"]["use"] = rules["ops"]["vsub"]["use"] = ["nothing"]
        rules["ops"]["vmul"]["sumary"] = "a stray key"

    found = problems(changed_rules(tmp_path, change))
    assert [path for path, _ in found] == ["$.ops.vmul.sumary", "$.ops.vadd.use", "$.ops.vsub.use"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "expression",
    ["open({path!r}, 'w')", "T.__class__", "[x for x in T]", "(lambda: 1)()", "2 ** N"],
)
def test_expressions_are_not_python(tmp_path, expression):
    marker = tmp_path / "marker"
    change = new_op(require={"element-type": expression.format(path=str(marker))})
    ((path, _),) = problems(changed_rules(tmp_path, change))
    assert path == "$.ops.vnew.require.element-type"
    assert not marker.exists()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        pytest.param(TEXT[:5000], "not JSON", id="truncated"),
        pytest.param(b"", "not JSON", id="empty"),
        pytest.param(bytes(range(128, 256)), "JSON", id="binary"),
        pytest.param("[" * 100_000, "JSON", id="deep"),
        pytest.param("[]", "should be an object", id="list"),
        pytest.param(" " * (MAX_RULES_BYTES + 1), "limit", id="large"),
    ],
)
def test_file_that_is_no_rules_file(tmp_path, content, words):
    ((path, problem),) = problems(write(tmp_path / "r.json", content))
    assert path == "$"
    assert words in problem


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_rules_file_as_windows_saves_it(tmp_path, encoding):
    text = TEXT.replace('"the exponential"', '"指数"').replace("\n", "\r\n")
    rules = load_rules(write(tmp_path / "r.json", text.encode(encoding)))
    assert rules.op("pto.vmi.vexp").summary == "指数"


@pytest.mark.slow
def test_commands_name_the_file_and_the_path(tmp_path):
    path = changed_rules(tmp_path, new_op(use=["binry"]))
    for arguments, status in (
        (("rules", "validate", path), 1),
        (("check", "--rules", path, write(tmp_path / "k.pto", LEGAL)), 2),
    ):
        done = run(*arguments)
        assert (done.status, done.out) == (status, "")
        assert f"{path}: $.ops.vnew.use: " in done.err
    assert run("rules", "validate", tmp_path / "missing.json").status == 2


@pytest.mark.slow
def test_an_op_is_added_by_the_file_alone(tmp_path):
    op = {"summary": "the sine", "use": ["on_ieee", "unary"]}
    rules = changed_rules(tmp_path, setting("ops/vsin", op))
    assert faults(LEGAL.replace("vexp", "vsin")) == [("unknown-op", 5)]
    assert faults(LEGAL.replace("vexp", "vsin"), rules=rules) == []
    assert faults(ILLEGAL.replace("vexp", "vsin"), rules=rules) == [("element-type", 5)]


@pytest.mark.slow
def test_an_element_and_a_conversion_are_added_by_the_file_alone(tmp_path):
    def change(rules):
        rules["elements"]["f32r"] = {"bits": 32, "kind": "float", "exponent": 8, "mantissa": 10}
        rules["conversions"].insert(0, {"from": "f32", "to": "f32r"})

    convert = "%y = vcvt %x : vreg<64xf32> -> vreg<64xf32r>"
    assert codes(convert) == ["register-element"]
    assert codes(convert, rules=changed_rules(tmp_path, change)) == []


@pytest.mark.slow
def test_key_order_means_nothing(tmp_path):
    document = json.loads(TEXT)
    shuffled = load_rules(write(tmp_path / "sorted.json", json.dumps(document, sort_keys=True)))
    rules = load_rules()
    assert list(shuffled.versions) == list(rules.versions)
    for name in rules.op_names:
        ours, theirs = rules.op(name), shuffled.op(name)
        assert (theirs.operands, theirs.assembly) == (ours.operands, ours.assembly)
        for one, other in zip(ours.signatures, theirs.signatures, strict=True):
            assert list(one.results) == list(other.results)
            assert [let.name for let in one.defaults] == [let.name for let in other.defaults]
            assert [check.text for check in one.checks] == [check.text for check in other.checks]


@pytest.mark.slow
def test_a_file_can_hold_only_its_changes(tmp_path):
    changes = {
        "format": 2,
        "extends": "builtin",
        "sets": {"lanes": [1, 2, 4, 8, 32, 64, 128, 256]},
        "ops": {"vexp": {"require": {"op-lanes": "N < 64"}}},
        "templates": {"laid_out": {"require": {"empty-vector": None}}},
    }
    path = str(write(tmp_path / "team.json", json.dumps(changes)))
    assert run("rules", "validate", path).status == 0
    assert faults(LEGAL.replace("64", "32"), rules=path) == []
    assert faults(LEGAL, rules=path) == [("op-lanes", 5)]
    assert ("element-type", 5) in faults(ILLEGAL, rules=path)
    assert faults(LEGAL.replace("64", "0"), rules=path)[0][0] == "lane-count"


@pytest.mark.slow
def test_the_file_says_which_unknown_names_are_surely_no_op(tmp_path):
    text = lower(LEGAL).replace("pto.vexp", "pto.vnothing")
    assert [code for code, _ in faults(text, ptoas="0.60")] == ["unknown-op"]
    assert faults(text, ptoas="0.60", rules=changed_rules(tmp_path, setting("complete", []))) == []
