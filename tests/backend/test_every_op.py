"""Each unified op runs and lowers, in the uses that the rules call legal."""

import re

import numpy as np
import pytest

from ptoas_check import Settings, check_text, load_rules
from ptoas_check.catalogue.op_text import statement
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.catalogue.samples import legal_samples
from ptoas_check.rules.table import VMI_PREFIX
from tests.backend.harness import fault, run_lowered, run_vmi

RULES = load_rules()
COMPILED, VERIFIED = Settings(ptoas="0.60"), Settings(ptoas="0.60", stage="verifier")
UNIFIED = [
    rule
    for rule in map(RULES.op, RULES.op_names)
    if rule.name.startswith(VMI_PREFIX) and not rule.legacy and COMPILED.ptoas in rule.versions
]
_BUFFER_BYTES = 1 << 15
#: What docs/lowering.md lists as not implemented, and layouts, which only an argument can have.
_LEFT_OUT = re.compile(r'"merge"|"unpack"|tf32|vcvt .*(UZ|E4M3)>|layout<')


def changed_programs(rule):
    instances = (
        sample.shape.instance({**sample.choice, part: value})
        for sample in legal_samples(rule, RULES, COMPILED)
        for part, value in sample.shape.changes()
    )
    statements = dict.fromkeys(map(statement, filter(None, instances)))
    return [whole_program([each], RULES) for each in statements]


def arguments_for(text):
    random, arguments = np.random.default_rng(0), []
    for name, pointer, element in re.findall(r"%(\w+): (!pto.ptr<)?([^,)]+)", text):
        if not pointer:
            arguments.append(2)
        elif re.match("ind|offset", name):  # in range for any source, and aligned for any element
            lanes = int(re.search(rf"%{name}\[.*vreg<(\d+)", text)[1])
            indices = random.integers(0, lanes, _BUFFER_BYTES) & ~3
            arguments.append(indices.astype(f"u{RULES.elements[element]['bits'] // 8}"))
        else:
            arguments.append(random.integers(0, 256, _BUFFER_BYTES, np.uint8))
    return arguments


def assert_same_bytes(text, settings):
    arguments = arguments_for(text)
    before, after = (run(text, *arguments, settings=settings) for run in (run_vmi, run_lowered))
    assert all(map(np.array_equal, before, after)), text


@pytest.mark.slow
@pytest.mark.parametrize("rule", UNIFIED, ids=lambda rule: rule.name)
def test_each_form(rule):
    """Even a form that 0.60 verifies and then fails to lower."""
    samples = legal_samples(rule, RULES, VERIFIED)
    programs = [whole_program([statement(sample.instance)], RULES) for sample in samples]
    implemented = [text for text in programs if not _LEFT_OUT.search(text)]
    assert implemented
    for text in implemented:
        assert_same_bytes(text, VERIFIED)


@pytest.mark.parametrize("rule", UNIFIED, ids=lambda rule: rule.name)
@pytest.mark.slow
def test_each_change_of_a_type_or_an_attribute(rule):
    for text in changed_programs(rule):
        if check_text(text, settings=COMPILED).ok and not _LEFT_OUT.search(text):
            assert_same_bytes(text, COMPILED)


@pytest.mark.parametrize("group", [0, 3, 96])
def test_groups_that_do_not_divide_a_fixed_mask(run, group):
    """The verifier does not look at them."""
    pset, pge = (
        whole_program([f"%m = {op} {{group = {group}}} : mask<64xpred>"], RULES)
        for op in ('pset "PAT_ALL"', 'pge "PAT_VL1"')
    )
    data = np.arange(64, dtype=np.float32)
    assert np.array_equal(run(pset, data, np.zeros_like(data))[1], data)
    assert f"64 lanes in {group} groups" in fault(run, pge, data, data).message
