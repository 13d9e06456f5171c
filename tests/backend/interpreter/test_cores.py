"""Cores that run in step give what each would give alone."""

import itertools
import random
import re

import numpy as np
import pytest

from ptoas_check import CannotRunError, Settings, load_rules, run
from ptoas_check.backend.interpreter.launch import execute
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.ops import scalars
from ptoas_check.backend.interpreter.prepare import OPS
from ptoas_check.backend.kernel import is_buffer
from ptoas_check.catalogue.op_text import statement
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.catalogue.samples import legal_samples
from ptoas_check.running import checked
from ptoas_check.validator.analysis.effects import is_pure
from ptoas_check.validator.ir import CORES, EXTENT, Operation, arith
from tests.backend.harness import fault, kernel
from tests.backend.interpreter.kernels import (
    BARRIER,
    FIRST,
    GM,
    SETTINGS,
    UB,
    VECTOR,
    binary,
    copy_in,
    first_lanes,
    load,
    results,
    store,
    whole,
)

RULES = load_rules()


class Program:
    """A random kernel whose paths, addresses and masks depend on the index of the core."""

    def __init__(self, seed):
        self.random, self.names = random.Random(seed), (f"%t{n}" for n in itertools.count())

    def number(self, numbers, bound):
        """Lines that compute an index below `bound`, and its name."""
        mixed, name = next(self.names), next(self.names)
        op = self.random.choice(["addi", "muli", "xori", "subi", "maxsi"])
        lhs, rhs = self.random.choices(numbers, k=2)
        line = f"{mixed} = arith.{op} {lhs}, {rhs} : index"
        return f"{line} {name} = arith.remui {mixed}, %c{bound} : index", name

    def place(self, numbers):
        line, block = self.number(numbers, 24)
        offset = next(self.names)
        return f"{line} {offset} = arith.muli {block}, %c8 : index", offset

    def block(self, vector, numbers, depth):
        """Lines that turn `vector` into another, and the name of that."""
        lines = []
        for _ in range(self.random.randint(1, 3)):
            kinds = [self.add, self.put, *([self.branch, self.loop, self.repeat] if depth else [])]
            line, vector = self.random.choice(kinds)(vector, numbers, depth - 1)
            lines.append(line)
        return "\n".join(lines), vector

    def add(self, vector, numbers, depth):
        (line, offset), loaded, result = self.place(numbers), next(self.names), next(self.names)
        op = self.random.choice(["vadd", "vsub", "vmax"])
        return f"{line} {load(loaded, offset=offset)} {binary(result, op, vector, loaded)}", result

    def put(self, vector, numbers, depth):
        (line, offset), (count, lanes) = self.place(numbers), self.number(numbers, 70)
        mask = next(self.names)
        return (
            f"{line} {count} {first_lanes(mask, lanes)} {store(vector, mask, '%a', offset)}",
            vector,
        )

    def branch(self, vector, numbers, depth):
        (line, number), test, result = self.number(numbers, 3), next(self.names), next(self.names)
        sides = [self.block(vector, numbers, depth) for _ in range(2)]
        then, otherwise = (f"{{\n{body} scf.yield {last} : {VECTOR} }}" for body, last in sides)
        line += f" {test} = arith.cmpi eq, {number}, %c1 : index"
        return f"{line} {result} = scf.if {test} -> ({VECTOR}) {then} else {otherwise}", result

    def loop(self, vector, numbers, depth):
        (first, start), (second, stop) = self.number(numbers, 3), self.number(numbers, 6)
        counter, carried, result = itertools.islice(self.names, 3)
        body, last = self.block(carried, [*numbers, counter], depth)
        head = f"scf.for {counter} = {start} to {stop} step %c2 iter_args({carried} = {vector})"
        return (
            f"{first} {second} {result} = {head} -> ({VECTOR}) {{\n"
            f"{body} scf.yield {last} : {VECTOR} }}",
            result,
        )

    def repeat(self, vector, numbers, depth):
        (line, start), types = self.number(numbers, 4), f"index, {VECTOR}"
        i, v, j, w, test, less, result = itertools.islice(self.names, 7)
        body, last = self.block(w, [*numbers, j], depth)
        return (
            f"{line} {result}:2 = scf.while ({i} = {start}, {v} = {vector}) "
            f": ({types}) -> ({types}) {{\n"
            f"{test} = arith.cmpi sgt, {i}, %c0 : index scf.condition({test}) {i}, {v} : {types}\n"
            f"}} do {{\n^bb0({j}: index, {w}: {VECTOR}):\n{body}\n"
            f"{less} = arith.subi {j}, %c1 : index scf.yield {less}, {last} : {types} }}"
        ), f"{result}#1"

    def text(self):
        body, last = self.block("%v", ["%core", "%core", "%c3"], depth=3)
        return whole(load("%v"), body, store(last), copied_in=1024)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_random_kernel_gives_what_each_core_gives_alone(seed):
    text, cores = Program(seed).text(), 5
    x = np.random.default_rng(seed).integers(-99, 99, (cores, 256)).astype(np.float32)
    together = results(text, x, cores)[0]
    for core in range(cores):
        alone = text.replace("pto.get_block_idx", f"arith.constant {core} : i64")
        _, y = run(alone, x, np.zeros_like(x), settings=SETTINGS)
        np.testing.assert_array_equal(together[core], y[core])


class ByRow(Observer):
    """Gives each op on values three random rows at once, and then each of them alone."""

    def __init__(self):
        self.compared, self.random = set(), np.random.default_rng(0)

    def around(self, step, execute):
        if step.op.name == "pto.unspecified_value" or not is_pure(step.op, RULES):
            return execute

        def comparing(*operands):
            if step.takes_bits:
                for shared in range(-1, len(operands)):
                    self.compare(
                        step, [self.rows(x, at == shared) for at, x in enumerate(operands)]
                    )
            return execute(*operands)

        return comparing

    def rows(self, like, is_shared):
        if isinstance(like, int):
            return 1 if is_shared else np.array([1, 0, 1], np.uint64)
        bytes = self.random.integers(0, 2 if like.dtype == bool else 256, (3, like[0].nbytes), "u1")
        return bytes.view(like.dtype)[: 1 if is_shared else 3]

    def compare(self, step, operands):
        def in_row(value, row):
            value = getattr(value, "bits", value)
            if np.ndim(value) == 2:
                return value[row % len(value)][None]
            return value if isinstance(value, int) else int(value[row])

        together = step.listed(step.execute(*operands))
        for row in range(3):
            alone = step.listed(step.execute(*(in_row(value, row) for value in operands)))
            for got, want in zip(together, alone, strict=True):
                np.testing.assert_array_equal(in_row(got, row), in_row(want, 0), step.op.name)
        self.compared.add(step.op.name)


ON_VALUES = [
    rule
    for rule in map(RULES.op, RULES.op_names)
    if rule.name in OPS and "0.60" in rule.versions and rule.effects
    if rule.effects.is_pure
    and rule.effects.scope == "inside"
    and not re.search("align|layout", rule.name)
]


@pytest.mark.slow
def test_every_op_on_values_keeps_its_rows_apart():
    observer = ByRow()
    for rule in ON_VALUES:
        for sample in legal_samples(rule, RULES, SETTINGS):
            text = whole_program([statement(sample.instance)], RULES)
            if re.search(r'"merge"|tf32|layout<', text):
                continue
            head, _, body = re.sub(r"constant \d+ : index", "constant 0 : index", text).partition(
                ") {\n"
            )
            for name, type in re.findall(r"(%\w+): (!pto\.(?:vreg|mask)<\w+>)", head):
                head = head.replace(f"{name}: {type}", f"{name}_unused: i1")
                body = f"{name} = pto.unspecified_value : {type}\n{body}"
            settings = SETTINGS._replace(ptoas="any", ignore=("op-version",))
            program = checked(f"{head}) {{\n{body}", settings).kernel
            function = program.entry_function(None)
            arguments = [
                np.zeros(1 << 14, "u1") if is_buffer(it.type) else 1
                for it in function.body.arguments
            ]
            execute(program, function, arguments, [observer], cores=3, checks=False)
    assert {rule.name for rule in ON_VALUES} - observer.compared == set()


@pytest.mark.parametrize("bits", [1, 8, 32, 64])
def test_integer_ops_on_rows_follow_their_definition(bits):
    edges = [0, 1, 2, 3, 7, bits - 1, bits, -1, -2, -7, 1 << bits - 1, (1 << bits - 1) - 1]
    pairs = [(a, b) for a in edges for b in edges]
    forms = [(name, None) for name in arith.OPS - {"arith.cmpi"}]
    for name, predicate in [*forms, *(("arith.cmpi", it) for it in arith.PREDICATES["arith.cmpi"])]:
        op = Operation(name, [], (), {"predicate": predicate}, [], None)
        cases = [tuple(arith.wrapped(x, bits) for x in pair) for pair in pairs]
        if name in arith.CASTS:
            cases = [case[:1] for case in cases]
        elif re.search("div|rem|shrsi", name):
            cases = [(a, b) for a, b in cases if b and (b < bits or "shr" not in name)] or [(0, 1)]
        widths = bits, 16 if name in arith.CASTS else 1 if predicate else bits
        with np.errstate(all="ignore"):
            got = scalars.by_row(op, *widths)(*np.array(cases, np.uint64).T)
        want = [arith.evaluator(op, *widths)(*case) for case in cases]
        assert np.broadcast_to(got, len(want)).tolist() == want, name


def test_more_cores_than_a_batch_each_find_ub_fresh():
    x = np.arange(150 * 64).reshape(150, 64)
    y, warnings = results(whole(load("%v"), store("%v"), copied_out=288), x, cores=150)
    assert (y[:, :64].tolist(), np.isnan(y[:, 64:72]).all(), warnings) == (x.tolist(), True, [])


def test_a_fault_in_a_branch_names_its_core():
    text = whole(
        "%is = arith.cmpi sgt, %core, %c65 : index %less = arith.subi %core, %c68 : index",
        "scf.if %is { %q = arith.divsi %c1, %less : index }",
    )
    assert fault(results, text, cores=70).message == "it divides by zero (on core 68)"


def test_a_loop_with_a_known_count_never_meets_the_step_limit():
    text = whole("scf.for %i = %c0 to %c999 step %c1 {", load("%v"), store("%v"), "}")
    assert results(text, max_steps=1)[0][0, 0] == 1


def test_each_while_loop_has_the_whole_step_limit():
    text = whole(
        "scf.for %i = %c0 to %c9 step %c1 {",
        "%n = scf.while (%k = %c0) : (index) -> index {",
        "%is = arith.cmpi slt, %k, %c5 : index scf.condition(%is) %k : index } do {",
        "^bb0(%j: index): %next = arith.addi %j, %c1 : index scf.yield %next : index } }",
        copied_out=0,
    )
    results(text, max_steps=5)
    assert fault(results, text, max_steps=4).code == "step-limit"


def test_copies_of_lengths_that_differ_by_core():
    text = whole(
        f"%size = arith.muli %id, %n32 : i64 {BARRIER}",
        copy_in(0, destination="%b").replace("%n0, %n0 ", "%n0, %size "),
        copied_out=96,
    )
    y = results(text, cores=3)[0]
    assert (y[:, :24] == 1).sum(axis=1).tolist() == [0, 8, 16]


def test_atomic_copies_that_overlap_in_part():
    body = f"%to = pto.addptr %y, %core : {GM} -> {GM} pto.set_atomic_f32 pto.set_atomic_add"
    text = whole(body, load("%v"), store("%v"), copied_out=12).replace("%b, %out", "%b, %to")
    assert results(text, cores=4)[0][0, :7].tolist() == [1, 2, 3, 3, 2, 1, 0]


SIGNAL, WAIT = (
    f"pto.sync.{name} <PIPE_MTE3>, 3 {{ffts_mode = 0 : i32}}" for name in ("set", "wait")
)


def meeting(*body):
    """Each core stores its row, meets the others, and then takes the row of the next core."""
    text = whole(
        f"{load('%v')} {store('%v')} {BARRIER}",
        f"pto.mte_ub_gm %b, %out, %n256 nburst(%n1, %n256, %n256) : {UB}, {GM}, i64, i64, i64, i64",
        f"{BARRIER} %is = arith.cmpi eq, %core, %c1 : index",
        *body,
        "%cores = pto.get_block_num %count = arith.index_cast %cores : i64 to index",
        "%after = arith.addi %core, %c1 : index %next = arith.remui %after, %count : index",
        f"%at = arith.muli %next, %c256 : index %from = pto.addptr %y, %at : {GM} -> {GM}",
        f"%to = pto.addptr %out, %c64 : {GM} -> {GM} {BARRIER} {copy_in(256, '%from', '%b')}",
    )
    return "%b, %to".join(text.rsplit("%b, %out", 1))


def test_cores_meet_at_a_flag():
    x = np.arange(70)[:, None] * np.ones(64)
    y, warnings = results(meeting(SIGNAL, WAIT), x, cores=70)
    assert (y[:, 64].tolist(), warnings) == ([*range(1, 70), 0], [])


@pytest.mark.parametrize(
    "body",
    [(f"scf.if %is {{ {SIGNAL} }}", WAIT), (f"{SIGNAL} {WAIT}", f"scf.if %is {{ {WAIT} }}")],
    ids=["one sets", "one waits again"],
)
def test_a_wait_for_a_core_that_never_comes(body):
    error = fault(results, meeting(*body), cores=3)
    assert (error.code, error.line) == ("unmatched-wait", FIRST + 4)
    assert "core 0 does not set flag 3" in error.message


def test_cores_that_meet_in_different_branches_cannot_be_run():
    with pytest.raises(CannotRunError, match="different branches"):
        results(meeting(f"scf.if %is {{ {SIGNAL} {WAIT} }} else {{ {SIGNAL} {WAIT} }}"), cores=3)


def test_pointers_in_a_table_reach_other_tensors():
    text = kernel(
        f"%table: ptr<i64, gm>, %own: {GM}",
        "%id = pto.get_block_idx %core = arith.index_cast %id : i64 to index",
        "%address = pto.load_scalar %table[%core] : ptr<i64, gm> -> i64",
        f"%p = pto.castptr %address : i64 -> {GM} %q = pto.addptr %p, %c1 : {GM} -> {GM}",
        f"%number = arith.sitofp %id : i64 to f32 pto.store_scalar %number, %q[%c0] : {GM}, f32",
    ).replace(") {", f") attributes {{{CORES} = 4}} {{", 1)
    own, *others = tensors = [np.full(4, -1, np.float32) for _ in range(3)]
    table = np.array([*(tensor.ctypes.data for tensor in tensors), own.ctypes.data + 8])

    def reach(address):
        return next((it for it in others if 0 <= address - it.ctypes.data < it.nbytes), None)

    program = checked(text, Settings()).kernel
    execute(program, program.entry_function(None), [table, own], reach=reach)
    assert np.array(tensors).tolist() == [[-1, 0, -1, 3], [-1, 1, -1, -1], [-1, 2, -1, -1]]
    error = fault(execute, program, program.entry_function(None), [table, own])
    assert (error.code, error.message[-11:]) == ("out-of-bounds", "(on core 1)")


def with_extent(size, copied_out=256):
    """The arguments of `execute` for a kernel that stores 256 bytes to a buffer of `size`."""
    program = checked(whole(load("%v"), store("%v"), copied_out=copied_out), SETTINGS).kernel
    (buffer,) = (
        op.results[0] for op in program.program.walk() if op.results and op.results[0].name == "%b"
    )
    buffer.attributes = {EXTENT: size}
    return program, program.entry_function(None), list(np.ones((2, 256), np.float32))


def test_a_store_may_not_leave_the_last_block_of_its_buffer():
    assert not execute(*with_extent(256), cores=1).diagnostics
    assert not execute(*with_extent(228), cores=1).diagnostics
    assert "bytes 0 to 255 of `%b`, which has 224" in fault(execute, *with_extent(224)).message


def test_a_copy_that_reads_past_the_last_block_of_its_buffer_is_a_warning():
    (warning,) = execute(*with_extent(256, copied_out=260), cores=1).diagnostics
    assert (warning.code, warning.severity) == ("out-of-bounds", "warning")
    assert "bytes 0 to 259 of `%b`, which has 256" in warning.message
