"""Each op has one definition, which gives its effects and is never shadowed."""

import json

import pytest

from ptoas_check import Settings, check_text, load_rules
from ptoas_check.validator.analysis.effects import effects_of, is_pure
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.ir import dialects
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.ir.parser.reader import read_program
from ptoas_check.validator.source import Source
from tests.support import faults, write

RULES = load_rules()
UB, V, M = "!pto.ptr<f32, ub>", "!pto.vreg<64xf32>", "!pto.mask<b32>"
STORE = f"""\
func.func @kernel(%p: {UB}) {{
  %c0 = arith.constant 0 : index
  %all = pto.pset_b32 "PAT_ALL" : {M}
  %x = pto.vlds %p[%c0] : {UB} -> {V}
  pto.vsts %x, %p[%c0], %all : {V}, {UB}, {M}
  return
}}
"""


def op_in(statement):
    return read_program(Source("", statement), RULES).walk()[0]


@pytest.mark.parametrize(
    ("statement", "pure"),
    [
        (f"%y = pto.vadd %a, %b, %m : {V}, {V}, {M} -> {V}", True),
        ("%y = arith.addi %a, %b : i32", True),
        (f"%y = pto.addptr %p, %i : {UB} -> {UB}", True),
        (f"%y = pto.vlds %p[%i] : {UB} -> {V}", False),
        ("%y = pto.get_ctrl : i64", False),
        ("%y = pto.get_clock64 : i64", False),
        ("%y = func.call @elsewhere() : () -> i64", False),
    ],
)
def test_only_an_op_that_is_known_to_be_pure_is(statement, pure):
    assert is_pure(op_in(statement), RULES) is pure


def test_an_op_without_an_entry_has_unknown_effects():
    assert effects_of(op_in('"pto.vnew"() : () -> ()'), RULES) is None


def test_no_name_is_in_two_tables():
    assert dialects.OPS.keys().isdisjoint([*RULES.op_names, *RULES.aliases])
    assert {name for names in RULES.aliases.values() for name in names} <= dialects.OPS.keys()


def test_every_op_on_registers_runs_on_the_vector_pipe():
    for rule in map(RULES.op, RULES.op_names):
        patterns = [*rule.common.operands.values(), *rule.common.results.values()]
        if any(pattern.kind.endswith(("vreg", "mask")) for pattern in patterns):
            assert rule.effects.pipe == "PIPE_V", rule.name


@pytest.mark.slow
def test_a_rule_that_an_overlay_adds_to_a_physical_op_takes_effect(tmp_path):
    changes = {"ops": {"pto.vsts": {"require": {"element-type": "T.kind == 'int'"}}}}
    overlay = write(tmp_path / "mine.json", json.dumps({"extends": "builtin", **changes}))
    assert faults(STORE) == []
    assert faults(STORE, rules=str(overlay)) == [("element-type", 5)]


@pytest.mark.parametrize(
    ("name", "reason"),
    [("pto.mad", "cube"), ("pto.syncthreads", "SIMT"), ("pto.tadd", "tile"), ("x.y", "no rule")],
)
def test_an_op_without_a_rule_is_counted_whether_it_is_read_or_built(name, reason):
    builder = Builder()
    builder.create(name)
    built = Checker(Settings()).finished_report(Source("", ""), builder.top)
    for report in (built, check_text(f'"{name}"() : () -> ()')):
        (unchecked,) = report.unchecked
        assert reason in unchecked.reason
