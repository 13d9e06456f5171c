"""The physical ops: their conditions, the compiler that judges them, and their repairs."""

import random
import re
import runpy

import ml_dtypes
import numpy as np
import pytest

from ptoas_check import Settings, check_file, check_text, load_rules, run
from ptoas_check.validator.diagnostics.model import Repair
from tests import support

RULES = load_rules()


def register(element):
    bits = RULES.elements[element].bits if element in RULES.elements else 64
    return f"!pto.vreg<{2048 // bits}x{element}>"


class Program:
    """Builds one vector scope. A value is its name and its type."""

    def __init__(self):
        self.arguments, self.lines = [], []

    def argument(self, type):
        self.arguments.append(value := (f"%a{len(self.arguments)}", type))
        return value

    def op(self, name, operands, result, text=""):
        """`text` follows the operands."""
        value = (f"%v{len(self.lines)}", result)
        names, types = (", ".join(column) for column in zip(*operands, strict=True))
        self.lines.append(f"{value[0]} = pto.{name} {names}{text} : {types} -> {result}")
        return value

    def load(self, element, text=""):
        name, type = self.argument(f"!pto.ptr<{element}, ub>")
        value = (f"%v{len(self.lines)}", register(element))
        self.lines.append(f"{value[0]} = pto.vlds {name}[%c0] {text} : {type} -> {value[1]}")
        return value

    def mask(self, bits, pattern="PAT_ALL"):
        value = (f"%v{len(self.lines)}", f"!pto.mask<b{bits}>")
        self.lines.append(f'{value[0]} = pto.pset_b{bits} "{pattern}" : {value[1]}')
        return value

    def mask_for(self, value):
        return self.mask(min(32, 2048 // int(re.search(r"\d+", value[1])[0])))

    def convert(self, value, element, **modes):
        text = ", ".join(f'{name} = "{mode}"' for name, mode in modes.items())
        return self.op("vcvt", [value, self.mask_for(value)], register(element), f" {{{text}}}")

    def store(self, value, mask=None, text=""):
        to = self.argument(f"!pto.ptr<{value[1].split('x', 1)[1][:-1]}, ub>")
        mask = mask or self.mask_for(value)
        types = f"{value[1]}, {to[1]}, {mask[1]}"
        self.lines.append(f"pto.vsts {value[0]}, {to[0]}[%c0], {mask[0]} {text} : {types}")
        return self

    def text(self):
        arguments = ", ".join(f"{name}: {type}" for name, type in self.arguments)
        head = [f"func.func @kernel({arguments}) {{", "%c0 = arith.constant 0 : index"]
        return "\n".join([*head, "pto.vecscope {", *self.lines, "}", "return", "}", ""])

    def check(self, ptoas="0.60", **settings):
        return check_text(self.text(), settings=Settings(ptoas=ptoas, **settings))

    def faults(self, **settings):
        report = self.check(**settings)
        assert report.diagnostics or not report.unchecked
        return [(fault.code, fault.severity) for fault in report.diagnostics]


def lanewise(name, *elements, mask_bits=None, pattern="PAT_ALL"):
    p = Program()
    operands = [p.load(element) for element in elements]
    mask = p.mask(mask_bits, pattern) if mask_bits else p.mask_for(operands[0])
    return p.store(p.op(name, [*operands, mask], operands[0][1]))


def conversion(source, result, **modes):
    p = Program()
    return p.store(p.convert(p.load(source), result, **modes), text='{dist = "NORM_B32"}')


def error(code):
    return [(code, "error")]


def warning(code):
    return [(code, "warning")]


@pytest.mark.parametrize(
    ("name", "elements", "faults"),
    [
        ("vexp", "f16", []),
        ("vexp", "bf16", error("no-instruction")),
        ("vsqrt", "si32", error("no-instruction")),
        ("vmul", "si16 si16", []),
        ("vmul", "ui8 ui8", error("no-instruction")),
        ("vadd", "f8E4M3FN f8E4M3FN", error("element-type")),
        ("vadd", "f32 f16", error("element-mismatch")),
        ("vadd", "si32 i32", error("element-mismatch")),
        ("vand", "bf16 bf16", []),
        ("vdiv", "si32 si32", []),
        ("vdiv", "ui32 ui32", error("element-lowering")),
        ("vshr", "ui32 si32", []),
        ("vshr", "ui32 ui32", error("offset-type")),
        ("vshr", "ui32 si16", error("offset-type")),
        ("vcgmax", "ui16", []),
        ("vcadd", "si16", error("result-type")),
    ],
)
def test_element_types(name, elements, faults):
    assert lanewise(name, *elements.split()).faults() == faults


@pytest.mark.parametrize(
    ("source", "result", "modes", "code"),
    [
        ("f32", "bf16", {"rnd": "R", "sat": "SAT", "part": "ODD"}, None),
        ("f32", "bf16", {"rnd": "ROUND_R", "sat": "RS_ENABLE", "part": "PART_ODD"}, None),
        ("f32", "bf16", {"round_mode": "Z", "sat": "SAT", "part": "EVEN"}, None),
        ("f32", "bf16", {"sat": "SAT", "part": "ODD"}, "rounding"),
        ("f32", "bf16", {"rnd": "R", "part": "ODD"}, "saturate"),
        ("f32", "bf16", {"rnd": "R", "sat": "SAT"}, "conversion-part"),
        ("f32", "f8E5M2", {"rnd": "R", "sat": "SAT", "part": "EVEN"}, "conversion-part"),
        ("f32", "f8E5M2", {"rnd": "F", "sat": "SAT", "part": "P3"}, "rounding"),
        ("f16", "f32", {"rnd": "R", "part": "EVEN"}, "rounding"),
        ("i32", "f32", {"rnd": "R"}, None),
        ("ui32", "f32", {"rnd": "R"}, "conversion"),
        ("si32", "si64", {"part": "EVEN"}, None),
    ],
)
def test_conversions(source, result, modes, code):
    assert conversion(source, result, **modes).faults() == (error(code) if code else [])


def test_an_unused_op_that_only_lowering_refuses_gets_a_warning():
    p = Program()
    value = p.load("bf16")
    p.op("vexp", [value, p.mask(16)], value[1])
    assert p.faults() == warning("no-instruction")
    assert lanewise("vexp", "bf16").faults(stage="verifier") == []


@pytest.mark.parametrize(
    ("mask_bits", "pattern", "faults"),
    [
        (32, "PAT_ALL", warning("mask-width")),
        (8, "PAT_VL8", warning("mask-width")),
        (8, "PAT_ALL", []),
    ],
)
def test_a_mask_that_ptoas_lets_through_warns_if_it_turns_on_other_lanes(
    mask_bits, pattern, faults
):
    assert lanewise("vneg", "f16", mask_bits=mask_bits, pattern=pattern).faults() == faults


def test_a_word_in_the_wrong_case_has_a_quick_fix():
    p = Program()
    (fault,) = p.store(p.load("f32", '{dist = "brc_b32"}')).check().diagnostics
    assert (fault.help, fault.repair) == ('write "BRC_B32"', Repair("dist", "BRC_B32"))


def test_a_vector_op_that_does_not_exist_is_an_error_only_where_all_ops_are_known():
    assert lanewise("vrsqrt", "f32").faults() == error("unknown-op")
    report = lanewise("vrsqrt", "f32").check(ptoas="any")
    assert (report.diagnostics, len(report.unchecked)) == ((), 1)


@pytest.mark.parametrize(
    ("program", "code", "severities"),
    [
        (lanewise("vexp", "bf16"), "no-instruction", ["error", "error", "error"]),
        (lanewise("vexp", "f16", mask_bits=32), "mask-width", ["error", None, "warning"]),
        (lanewise("vshr", "ui32", "ui32"), "offset-type", ["error", None, "warning"]),
        (conversion("f16", "bf16", rnd="R"), "conversion", ["error", None, "warning"]),
    ],
)
def test_each_compiler_has_its_own_limits(program, code, severities):
    for compiler, severity in zip(("pto", "ascend", "any"), severities, strict=True):
        faults = [f for f in program.check(compiler=compiler).diagnostics if f.code == code]
        assert [fault.severity for fault in faults] == ([severity] if severity else [])
        notes = [note for fault in faults for note in fault.notes]
        assert (notes == ['this holds for target="pto" only']) == (severity == "warning")
        assert compiler != "ascend" or not notes


@pytest.mark.parametrize(
    ("element", "space", "loops", "bursts", "codes"),
    [
        ("i8", "gm", 2, 1, []),
        ("ui8", "gm", 3, 1, []),
        ("i8", "gm", 3, 1, ["element-lowering"]),
        ("f32", "ub", 0, 1, ["copy-direction"]),
        ("f32", "gm", 0, 1 << 21, ["config-field"]),
    ],
)
def test_copies(element, space, loops, bursts, codes):
    ends = f"!pto.ptr<{element}, ub>", f"!pto.ptr<{element}, {space}>"
    groups, types = " loop(%n, %n, %n)" * loops, ", loop i64, i64, i64" * loops
    text = f"""func.func @kernel(%from: {ends[0]}, %to: {ends[1]}, %n: i64) {{
        %k = arith.constant {bursts} : i64
        pto.mte_ub_gm %from, %to, %n nburst(%k, %n, %n){groups}
            : {ends[0]}, {ends[1]}, i64, i64, i64, i64{types}
        return
        }}"""
    assert [code for code, _ in support.faults(text, ptoas="0.60")] == codes


def stream(*lines, arguments=""):
    """`A = store B` and `A = load B` continue a stream, and `flush A` ends one."""
    pointer, vector, state = "!pto.ptr<f32, ub>", register("f32"), "!pto.align"
    stored, loaded = f"{state}, i32, {vector}, {pointer}", f"{vector}, {state}"
    text = "\n".join(lines)
    for short, whole in {
        r"store (%\w+)": rf"pto.vstus \1, %n, %x, %p : {stored} -> {state}",
        r"(%\w+) = load (%\w+)": rf"\1_x, \1 = pto.vldus %p, \2 : {pointer}, {state} -> {loaded}",
        r"flush (%\w+)": rf"pto.vstas \1, %p, %n : !pto.align, {pointer}, i32",
        r"yield (%\w+)": r"scf.yield \1 : !pto.align",
        "start stores": "pto.init_align : !pto.align",
        "start loads": f"pto.vldas %p : {pointer} -> !pto.align",
        "for ": "scf.for %i = %c0 to %count step %c1 ",
    }.items():  # fmt: skip
        text = re.sub(short, whole, text)
    program = f"""func.func @kernel(%p: {pointer}, %n: i32, %count: index, %flag: i1{arguments}) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        pto.vecscope {{
        %x = pto.vlds %p[%c0] : {pointer} -> {vector}
        {text}
        }}
        return
        }}"""
    report = check_text(program, settings=Settings(ptoas="0.60", ignore=("missing-barrier",)))
    return [(fault.code, fault.line - 5) for fault in report.diagnostics]


CARRIED = "%r = for iter_args(%s = %a) -> (!pto.align) {"
BRANCH = "%r = scf.if %flag -> (!pto.align) {"


@pytest.mark.parametrize(
    ("lines", "faults"),
    [
        (["%a = start stores", "%b = store %a", "flush %b"], []),
        (["%a = start loads", "%b = load %a", "%c = load %b"], []),
        (["%a = start stores", CARRIED, "%b = store %s", "yield %b", "}", "flush %r"], []),
        (["%a = start stores", BRANCH, "%b = store %a", "yield %b", "} else {",
          "%c = store %a", "yield %c", "}", "flush %r"], []),
        (["%a = start stores", "%b = store %a"], [("unflushed-store", 2)]),
        (["%a = start stores", CARRIED, "%b = store %s", "yield %b", "}"],
         [("unflushed-store", 2)]),
        (["%a = start stores", "%b = store %a", "flush %a"], [("align-chain", 3)]),
        (["%a = start loads", "flush %a"], [("align-chain", 2)]),
        (["%a = start stores", "%b = load %a"], [("align-chain", 2)]),
        (["%a = start loads", "for {", "%b = load %a", "}"], [("align-chain", 3)]),
        (["%a = start loads", CARRIED, "%b = load %s", "yield %s", "}"], [("align-chain", 4)]),
        (["for {", "scf.if %flag {", "%a = start loads", "%b = load %a", "}", "}"],
         [("align-chain", 4)]),
        ([BRANCH, "%a = start stores", "yield %a", "} else {", "%b = start stores", "yield %b", "}",
          "flush %r"], [("align-chain", 8)]),
        (["pto.vecscope {", "}"], [("op-placement", 1)]),
    ],
)  # fmt: skip
def test_streams_and_scopes(lines, faults):
    assert stream(*lines) == faults


def test_a_stream_cannot_come_from_an_argument():
    assert stream("flush %a", arguments=", %a: !pto.align") == [("align-chain", 1)]


def modes_in(text):
    return dict(re.findall(r'(\w+)="(\w+)"', text))


def exponential(numbers):
    """Rounded to f32 first, as the kernel's is."""
    return np.exp(numbers.astype("f8")).astype("f4").astype(numbers.dtype)


def test_the_repair_of_a_missing_instruction_gives_every_lane():
    (fault,) = lanewise("vexp", "bf16").check().diagnostics
    wide, parts = re.search(
        r"convert to (\w+), once for each `part` \((.*?)\)", fault.help
    ).groups()
    assert fault.help.endswith("into the same parts, and join those with `vor`")
    p = Program()
    value, halves = p.load("bf16"), []
    for part in re.findall(r"\w+", parts):
        half = p.convert(value, wide, part=part)
        half = p.op("vexp", [half, p.mask_for(half)], half[1])
        halves.append(p.convert(half, "bf16", **modes_in(fault.help), part=part))
    assert p.store(p.op("vor", [*halves, p.mask(16)], value[1])).faults() == []
    numbers = np.array([*np.linspace(-8, 8, 126), np.inf, -np.inf]).astype(ml_dtypes.bfloat16)
    _, made = run(p.text(), numbers, np.zeros_like(numbers))
    np.testing.assert_array_equal(made, exponential(numbers))


@pytest.mark.parametrize(
    ("source", "result", "numbers", "wanted"),
    [
        ("f32", "si8", np.array([100.501, -2.5, 300, -1e9], "f4"), [101, -2, 127, -128]),
        ("ui16", "f32", np.array([65535, 0, 32768, 1], "u2").repeat(2), [65535, 0, 32768, 1]),
    ],
)
def test_a_chain_of_conversions_gives_the_numbers_of_one(source, result, numbers, wanted):
    (fault,) = conversion(source, result).check().diagnostics
    assert "can lose" not in fault.help
    p = Program()
    value, element = p.load(source), source
    for verb, to, modes in re.findall(r"(convert to|view as) (\w+)(?: \((.*?)\))?", fault.help):
        if verb == "view as":
            value = p.op("vbitcast", [value], register(to))
        else:
            parts = RULES.physical_conversion("0.60", element, to).part
            value = p.convert(value, to, **modes_in(modes), **({"part": parts[0]} if parts else {}))
        element = to
    assert p.store(value).faults() == []
    dtype = np.dtype({"si8": "i1", "f32": "f4"}[result])
    _, made = run(p.text(), np.tile(numbers, 16), np.zeros(256 // dtype.itemsize, dtype))
    assert made[:: 4 // dtype.itemsize][:4].tolist() == wanted


def test_the_repair_of_a_mask_turns_on_the_lanes_that_were_counted():
    (fault,) = lanewise("vneg", "f16", mask_bits=32, pattern="PAT_VL8").check().diagnostics
    p = lanewise(
        "vneg", "f16", mask_bits=int(re.search(r"b(\d+)", fault.help)[1]), pattern="PAT_VL8"
    )
    _, made = run(p.text(), np.ones(128, "f2"), np.zeros(128, "f2"))
    assert made.tolist() == [-1] * 8 + [0] * 120


@pytest.mark.slow
def test_the_repair_of_the_first_example_of_the_readme_gives_the_exponential(tmp_path):
    pytest.importorskip("tilelang")
    example = support.CHECKOUT / "examples/mistakes/decay.py"
    (fault,) = check_file(example).diagnostics
    modes = re.search(r"convert to bfloat16 \((.*?)\)", fault.help)[1]
    half = 'S.vcvt(S.vexp(S.vcvt(gate, "float32", part={0})), "bfloat16", {1}, part={0})'
    repair = f"S.vor({half.format(0, modes)}, {half.format(1, modes)})"
    mended = support.write(
        tmp_path / "decay.py", example.read_text().replace("S.vexp(gate)", repair)
    )
    assert check_file(mended).diagnostics == ()
    kernel = runpy.run_path(str(mended))["get_decay_kernel"].get_tir()
    gates = np.linspace(-20, 20, 8 * 1024).reshape(8, -1).astype(ml_dtypes.bfloat16)
    gates[0, :2] = np.inf, -np.inf
    _, made = run(kernel, gates, np.zeros_like(gates))
    np.testing.assert_array_equal(made, exponential(gates))


def random_statement(generator, rule):
    """The op in generic form, with operands, attributes and results that seldom fit."""
    elements = [*RULES.elements, "si64", "f64", "i1", "index"]
    words = [word for members in RULES.sets.values() for word in members if isinstance(word, str)]

    def type_like(pattern):
        element, space = generator.choice(elements), generator.choice(["ub", "ub", "gm", "l1"])
        types = {
            "physical_vreg": register(element),
            "physical_mask": f"!pto.mask<b{generator.choice([8, 16, 32, 32, 64])}>",
            "ptr": f"!pto.ptr<{element}, {space}>",
            "scalar": dict(pattern.fixed).get("element", element),
        }
        fits = pattern.kind in types and generator.random() < 0.95
        return types[pattern.kind if fits else generator.choice(list(types))]

    signature = generator.choice(rule.signatures)
    operands, results = (
        [type_like(p) for p in patterns.values() if not p.optional or generator.random() < 0.3]
        for patterns in (signature.operands, signature.results)
    )
    attributes = ", ".join(
        f'{name} = "{generator.choice(domain if isinstance(domain, tuple) else words)}"'
        for name, (domain, _) in signature.attributes.items()
        if generator.random() < 0.8
    )
    names = [f"%a{at}" for at in range(len(operands))]
    arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, operands, strict=True))
    made = f"%r:{len(results)} = " if results else ""
    types = f"({', '.join(operands)}) -> ({', '.join(results)})"
    statement = f'{made}"{rule.name}"({", ".join(names)}) {{{attributes}}} : {types}'
    return f"func.func @kernel({arguments}) {{\n{statement}\nreturn\n}}\n"


def assert_well_worded(text, **settings):
    for fault in check_text(text, settings=Settings(**settings)).diagnostics:
        words = f"{fault.message} {fault.detail or ''} {fault.help}"
        assert fault.code != "internal-error" and fault.help, (text, fault)
        assert not re.search(r"None|Operand\(|absent|\?\s+mask| $", words), (text, words)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["pto", "ascend", "any"])
def test_fuzz_of_types_and_attributes(compiler):
    generator = random.Random(compiler)
    for rule in map(RULES.op, RULES.op_names):
        if not rule.is_logical and rule.effects and rule.effects.pipe:
            for _ in range(3):
                assert_well_worded(random_statement(generator, rule), compiler=compiler)


@pytest.mark.slow
def test_fuzz_of_the_custom_syntax():
    generator = random.Random(0)
    texts = [conversion("f32", "bf16", rnd="R", sat="SAT", part="ODD").text()]
    texts += [lanewise("vshr", "ui32", "si32").text()]
    for text in texts * 100:
        tokens = re.findall(r"[%!\w.]+|\s+|.", text)
        for _ in range(generator.randint(1, 3)):
            tokens[generator.randrange(len(tokens))] = generator.choice(["", *tokens])
        assert_well_worded("".join(tokens), ptoas="0.60")
