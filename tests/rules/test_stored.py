"""What users stored with an earlier release still opens whole. Never edit a file in `stored/`."""

import copy
import gzip
import json
from pathlib import Path

import pytest

from ptoas_check import RulesError, Settings, check_text, load_rules, lower, resolve_settings
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.rules.loader import BUILT_IN, read_rules
from ptoas_check.rules.table import full_name
from tests.support import CHECKOUT, HAZARDOUS, ILLEGAL, LEGAL, TILELANG, faults, kernel, run, write

STORED = Path(__file__).with_name("stored")
PHYSICAL_PTODSL = """\
from ptodsl import pto


@pto.jit(target="a5")
def kernel(p: pto.ptr(pto.bf16, "ub")):
    mask = pto.pset_b16(pto.MaskPattern.ALL)
    pto.vsts(pto.vexp(pto.vlds(p, 0), mask), p, 0, mask)
"""
SHORT_BUFFER = """\
import tilelang.ascend.language as T


@T.prim_func
def kernel():
    with T.Kernel(1):
        short = T.alloc_shared((32,), "float32")
        whole = T.alloc_shared((64,), "float32")
        with T.SimdVF():
            mask = T.vmi.create_mask(64, size=64)
            T.vmi.vstore(T.vmi.vln(T.vmi.vload(short[0], size=64), mask), whole[0], mask)
"""
CONFIGURATION = """\
[tool.ptoas-check]
profile = "internal"
ptoas = "0.60"
stage = "verifier"
target = "a3"
rules = "rules.json"
select = ["lane-count", "element-type"]
ignore = ["dropped-mask"]
warnings-as-errors = true
"""


def unpacked(name):
    return gzip.decompress((STORED / name).read_bytes())


@pytest.fixture
def stored(tmp_path):
    return write(tmp_path / "rules.json", unpacked("format-1.json.gz"))


def edited(stored, change):
    document = json.loads(stored.read_bytes())
    change(document)
    return str(write(stored, json.dumps(document)))


@pytest.mark.slow
def test_a_stored_rules_file_keeps_all_its_ops_and_rules(stored):
    written, rules = json.loads(stored.read_bytes()), load_rules(stored)
    assert set(rules.op_names) >= set(map(full_name, written["ops"]))
    assert set(rules.codes) >= set(written["rules"])
    assert run("rules", "validate", stored).status == 0


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_a_stored_rules_file_opens_in_each_encoding_of_its_time(stored, encoding):
    text = stored.read_text("utf-8").replace("make the two types agree", "让两个类型一致")
    rules = load_rules(write(stored, text.encode(encoding)))
    assert rules.rule("type-mismatch").help == "让两个类型一致"


@pytest.mark.slow
def test_a_stored_rules_file_drives_every_layer(stored, tmp_path):
    assert faults(ILLEGAL, rules=str(stored)) == [("element-type", 5)]
    assert faults(HAZARDOUS, rules=str(stored))[0] == ("unaligned-offset", 4)
    assert "pto.vexp" in lower(LEGAL, settings=Settings(rules=str(stored)))
    kernel = write(tmp_path / "kernel.py", TILELANG.replace("float32", "int32"))
    assert run("--rules", stored, kernel).out.startswith("error[element-type]")


def test_a_stored_rules_file_keeps_its_own_verdicts(stored):
    wide = kernel("%z = vselr %x, %y : vreg<128xf32>, vreg<128xui32> -> vreg<128xf32>")
    assert [code for code, _ in faults(wide, ptoas="next")] == ["shape-lowering"]
    assert faults(wide, ptoas="next", rules=str(stored)) == []
    assert [code for code, _ in faults(wide, ptoas="0.60", rules=str(stored))] == ["shape-lowering"]


@pytest.mark.slow
def test_an_edited_file_with_its_own_versions_and_fewer_names(stored):
    def change(rules):
        text = json.dumps(rules).replace('"0.60"', '"ours"').replace("short_lanes", "few_lanes")
        rules.update(json.loads(text.replace("BLOCK_BYTES", "ROW_BYTES")))
        old, new = rules["versions"].values()
        rules["versions"] = {"ours": old, "between": old, "next": new}
        del rules["ops"]["addf"]

    path, merge = edited(stored, change), LEGAL.replace("vexp %x", 'vexp %x {pmode = "merge"}')
    verdicts = [faults(merge, rules=path, ptoas=name) for name in ("ours", "between", "next")]
    assert verdicts == [[("merge-mode", 5)], [], [("merge-mode", 5)]]
    assert "pto.vexp" in lower(LEGAL, settings=Settings(rules=path))


@pytest.mark.slow
def test_a_check_that_never_fires_still_loads_and_validate_names_it(stored):
    check = {"element-type": "T.kind != 'flaot'"}
    path = edited(stored, lambda rules: rules["ops"]["vexp"].update(require=check))
    assert faults(LEGAL, rules=path) == []
    assert "did you mean `float`?" in run("rules", "validate", path).err


@pytest.mark.slow
def test_sorted_keys_of_format_1_are_named_as_the_cause(stored):
    write(stored, json.dumps(json.loads(stored.read_bytes()), sort_keys=True))
    with pytest.raises(RulesError, match="do not sort them"):
        load_rules(stored)


@pytest.mark.slow
def test_no_released_rule_code_is_gone(stored):
    assert set(load_rules().codes) >= set(load_rules(stored).codes)


@pytest.mark.slow
def test_a_whole_file_of_format_2_drives_every_layer(tmp_path):
    path = str(write(tmp_path / "rules.json", unpacked("format-2.json.gz")))
    written, rules = json.loads(unpacked("format-2.json.gz")), load_rules(path)
    assert set(rules.op_names) >= set(map(full_name, written["ops"]))
    assert set(load_rules().codes) >= set(written["rules"])
    assert run("rules", "validate", path).status == 0
    assert faults(ILLEGAL, rules=path) == [("element-type", 5)]
    assert faults(HAZARDOUS, rules=path)[0] == ("unaligned-offset", 4)
    assert "pto.vexp" in lower(LEGAL, settings=Settings(rules=path))
    source = write(tmp_path / "kernel.py", TILELANG.replace("float32", "int32"))
    assert run("--rules", path, source).out.startswith("error[element-type]")


@pytest.mark.parametrize(
    "table", ["versions", "releases", "constants", "elements", "sets", "terms", "templates", "ops"]
)
def test_no_name_that_an_extension_may_use_is_gone(table):
    released, built_in = json.loads(unpacked("format-2.json.gz")), json.loads(read_rules(BUILT_IN))
    assert built_in[table].keys() >= released[table].keys()


@pytest.mark.parametrize(
    ("statement", "ptoas", "expected"),
    [
        ("%y = vrsqrt %x : vreg<64xf32> -> vreg<64xf32>", "0.71", []),
        ("%y = vrsqrt %x : vreg<64xf32> -> vreg<64xf32>", "0.60", ["op-version"]),
        ("%y = vrsqrt %x : vreg<64xsi32> -> vreg<64xsi32>", "next", ["element-type"]),
        ("%y = vexp %x : vreg<32xf32> -> vreg<32xf32>", "next", []),
        ("%y = vln %x : vreg<64xf32> -> vreg<64xf32>", "next", []),
        ("%y = vln %x : vreg<256xf32> -> vreg<256xf32>", "next", ["wide-logarithm"]),
        ("%y = vload %p[%c0] : ptr<f32r, ub> -> vreg<64xf32r>", "0.71", []),
        ("%y = vload %p[%c0] : ptr<f32, fb> -> vreg<64xf32>", "next", ["unknown-space"]),
    ],
)
@pytest.mark.slow
def test_a_stored_extension_keeps_its_verdicts(statement, ptoas, expected):
    path = str(STORED / "format-2-extends.json")
    found = faults(whole_program([statement], load_rules(path)), rules=path, ptoas=ptoas)
    assert sorted({code for code, _ in found}) == expected


def test_a_stored_configuration_keeps_every_setting(tmp_path):
    write(tmp_path / "pyproject.toml", CONFIGURATION)
    assert resolve_settings(tmp_path / "kernel.pto") == Settings(
        profile="internal",
        ptoas="0.60",
        stage="verifier",
        target="a3",
        rules=str(tmp_path / "rules.json"),
        select=("lane-count", "element-type"),
        ignore=("dropped-mask",),
        warnings_as_errors=True,
    )


def overlay(tmp_path, **tables):
    document = {"format": 2, "extends": "builtin", **tables}
    return str(write(tmp_path / "overlay.json", json.dumps(document)))


@pytest.fixture(scope="module")
def released():
    return json.loads(unpacked("format-2.json.gz"))


@pytest.mark.slow
def test_an_overlay_of_format_2_may_replace_any_list(released, tmp_path):
    new_op = {"summary": "is new", "use": ["unary"], "syntax": ["source", "source, mask"]}
    flow, memory, tilelang = released["flow"], released["memory"], released["surfaces"]["tilelang"]
    next(each for each in flow["behaviours"] if "vexp" in each.get("ops", ()))["ops"] += ["vnew"]
    function = {"names": ["vnew"], "takes": "source, mask?"}
    path = overlay(
        tmp_path,
        ops={"vnew": new_op},
        synonyms=[*released["synonyms"], {"of": "vexp", "ops": "vnew"}],
        missing_ops=[{"names": ["vold"], "use": "vnew"}],
        flow={"behaviours": flow["behaviours"], "scopes": flow["scopes"]},
        memory={"accesses": memory["accesses"], "lanewise": [*memory["lanewise"], "vnew"]},
        surfaces={"tilelang": {"functions": [*tilelang["functions"], function]}},
    )
    assert run("rules", "validate", path).status == 0
    assert faults(HAZARDOUS, rules=path) == faults(HAZARDOUS)
    assert "pto.vexp" in lower(LEGAL.replace("vexp", "vnew"), settings=Settings(rules=path))
    assert (
        "`vnew`"
        in run("--rules", path, write(tmp_path / "k.pto", LEGAL.replace("vexp", "vold"))).out
    )
    source = write(tmp_path / "kernel.py", TILELANG.replace("vexp", "vnew"))
    assert run("--rules", path, "--max-unchecked", 0, source).status == 0


@pytest.mark.slow
def test_a_list_of_format_2_replaces_what_the_built_in_ops_say(tmp_path):
    assert faults(HAZARDOUS, rules=overlay(tmp_path, memory={"accesses": []})) == []


@pytest.mark.slow
def test_a_name_that_is_no_op_still_loads_and_validate_refuses_it(tmp_path):
    path = overlay(tmp_path, memory={"lanewise": ["vaddd"]})
    assert faults(LEGAL, rules=path) == []
    assert "`vaddd` is not a defined op; did you mean `vadd`?" in run("rules", "validate", path).err


@pytest.mark.slow
def test_a_rule_of_format_2_for_an_op_that_is_now_built_in_keeps_its_verdicts(tmp_path):
    register, mask = "physical_vreg<N,T>", "physical_mask<G>"
    entry = {
        "summary": "the exponential",
        "in": [f"input: {register}", f"lanes_on: {mask}"],
        "out": [f"output: {register}"],
        "require": {"element-type": "input.element == 'f16'"},
    }
    path = overlay(tmp_path, ops={"pto.vexp": entry})
    lowered = lower(LEGAL)
    assert [code for code, _ in faults(lowered, rules=path)] == ["element-type"]
    assert faults(lower(LEGAL.replace("64xf32", "128xf16").replace("f32", "f16")), rules=path) == []


@pytest.mark.slow
def test_an_overlay_that_names_no_format_is_told_by_its_shape(tmp_path):
    path = write(tmp_path / "old.json", '{"extends": "builtin", "memory": {"accesses": []}}')
    assert faults(HAZARDOUS, rules=str(path)) == []


@pytest.mark.parametrize("name", ["format-1.json.gz", "format-2.json.gz"])
@pytest.mark.slow
def test_a_whole_file_gets_the_physical_ops_of_both_languages(name, tmp_path):
    path, examples = write(tmp_path / "rules.json", unpacked(name)), CHECKOUT / "examples"
    done = run("--rules", path, examples / "mistakes/decay.py")
    assert done.out.startswith("error[no-instruction]")
    assert run("--rules", path, "--max-unchecked", 0, examples / "tutorial/silu.py").status == 0
    source = write(tmp_path / "kernel.py", PHYSICAL_PTODSL)
    assert run("--rules", path, source).out.startswith("error[no-instruction]")


@pytest.mark.slow
def test_null_in_an_overlay_of_format_2_removes_a_key(tmp_path):
    path = overlay(tmp_path, memory={"tile_writes": {"pto.tgatherb": None}})
    assert load_rules(path).op("pto.tgatherb").tile_write is None
    needed = overlay(tmp_path, config_fields={"pto.ub.vgather": {"repeat": None}})
    done = run("rules", "validate", needed)
    assert (done.status, "`repeat`" in done.err) == (1, True)


@pytest.mark.parametrize("name", ["format-1.json.gz", "format-2.json.gz"])
def test_a_whole_file_still_lowers_a_conversion_to_fp8(name, tmp_path):
    path = str(write(tmp_path / "rules.json", unpacked(name)))
    statement = '%y = vcvt %x {saturate = "SAT"} : vreg<64xf32> -> vreg<64xf8E4M3FN>'
    program = whole_program([statement], load_rules())
    assert lower(program, settings=Settings(rules=path)) == lower(program)


def overrun(rules, op):
    """The severities for a load that passes its buffer's end, and is stored by way of `op`."""
    source = SHORT_BUFFER.replace("vln", op)
    report = check_text(source, path="kernel.py", settings=Settings(rules=rules))
    return [fault.severity for fault in report.diagnostics if fault.code == "out-of-bounds"]


def drops_mask(rules, op):
    statements = [
        "%m = create_mask %c8 : index -> mask<64xpred>",
        "%y = vexp %x, %m : vreg<64xf32>, mask<64xpred> -> vreg<64xf32>",
        f"%z = {op} %y : vreg<64xf32> -> vreg<64xf32>",
        "vstore %z, %p[%c0] : vreg<64xf32>, ptr<f32, ub>",
    ]
    found = faults(whole_program(statements, load_rules(rules)), rules=rules, ptoas="0.60")
    return "dropped-mask" in dict(found)


@pytest.mark.slow
def test_an_op_left_out_of_lanewise_changes_only_the_memory_checks(released, tmp_path):
    lanewise = [op for op in released["memory"]["lanewise"] if op != "vln"]
    path = overlay(tmp_path, memory={"lanewise": lanewise})
    assert overrun(path, "vexp") == overrun(None, "vln") == ["warning"]
    assert overrun(path, "vln") == []
    assert drops_mask(path, "vln")


@pytest.mark.slow
def test_the_lanes_of_a_behaviour_change_only_the_mask_check(released, tmp_path):
    behaviours = copy.deepcopy(released["flow"]["behaviours"])
    rows = {row["name"]: row for row in behaviours}
    rows["elementwise"]["lanes"] = "made"
    rows["expanded_elementwise"]["ops"].append("vnew")
    ops = {"vnew": {"summary": "is new", "use": ["unary"]}}
    path = overlay(tmp_path, ops=ops, flow={"behaviours": behaviours})
    assert (drops_mask(path, "vln"), drops_mask(path, "vnew")) == (False, True)
    assert overrun(path, "vln") == ["warning"]
    assert load_rules(path).op("pto.vmi.vnew").effects.lanes is None


@pytest.mark.slow
def test_an_op_left_out_of_outside_may_stand_in_a_scope(tmp_path):
    text = "func.func @k() {\npto.vecscope {\npto.barrier <PIPE_ALL>\n}\nreturn\n}"
    path = overlay(tmp_path, flow={"scopes": {"outside": ["pto.set_flag"]}})
    assert faults(text, ptoas="0.60") == [("sync-in-scope", 3)]
    assert faults(text, ptoas="0.60", rules=path) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tables", "path"),
    [
        ({"synonyms": [{"ops": "vadd"}]}, "$.synonyms"),
        ({"synonyms": [{"of": "vaddd", "ops": "addf"}], "ops": {"addf": {}}}, "$.ops.addf.same_as"),
        ({"memory": {"lanewise": "@nothing"}}, "$.memory.lanewise"),
        ({"memory": {"lanewise": "@ring"}, "sets": {"ring": ["@ring"]}}, "$.memory.lanewise"),
        (
            {"ops": {"vexp": {"use": ["r"]}}, "templates": {"r": {"use": ["r"]}}},
            "$.templates.r.use",
        ),
        ({"ops": {"vexp": {"syntax": [7]}}}, "$.ops.vexp.syntax[0]"),
        ({"ops": []}, "$.ops"),
        (
            {"ops": {"pto.ub.vgather": {}}, "config_fields": {"pto.ub.vgather": {"repeat": 8}}},
            '$.ops["pto.ub.vgather"].config.repeat',
        ),
    ],
)
def test_a_fault_in_an_overlay_of_format_2_has_a_path(tmp_path, tables, path):
    with pytest.raises(RulesError) as caught:
        load_rules(overlay(tmp_path, **tables))
    assert caught.value.problems[0][0] == path


def test_the_stable_tables_are_plain_data():
    rules = load_rules()
    stable = ("versions", "elements", "sets", "op_names", "codes")
    exported = json.loads(json.dumps({name: getattr(rules, name) for name in stable}))
    assert exported["versions"]["0.60"]["commit"] == "e32488c9"
    assert rules.elements["f32"] == {
        "bits": 32,
        "kind": "float",
        "sign": "none",
        "packs": 1,
        "exponent": 8,
        "mantissa": 23,
        "bias": None,
        "specials": "ieee",
        "dtype": "float32",
    }
    assert (type(rules.codes), type(rules.op_names)) == (tuple, tuple)
