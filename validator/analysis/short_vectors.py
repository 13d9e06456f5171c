"""Short vectors, with one lane for each group. The compiler loads and stores them differently."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import is_splat, lane_flow, unified_name
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.traversal import reachable
from ptoas_check.validator.ir import Operation, Value

_MOST_VECTORS = 256


def is_short(op: Operation, vector: Value, rules: Rules) -> bool:
    """Whether `op` loads or stores `vector` as several groups of one lane."""
    lanes = vector.type.lanes if vector.type and vector.type.kind == "vreg" else None
    if lanes is None or lanes == 1 or op.attributes.get("dist_mode") == "brc":
        return False
    groups = _groups(op)
    return lanes in rules.sets.get("short_lanes", ()) if groups is None else lanes == groups


def fused_lanes(load: Operation, users: Sequence[Operation], rules: Rules) -> int | None:
    """The lanes of the grouped broadcast that alone uses a short load, and so is fused with it."""
    if len(users) != 1 or unified_name(users[0], rules) != _fuses_into(load, rules):
        return None
    made = users[0].results[0].type if users[0].results and _groups(users[0]) else None
    return made.lanes if made else None


def is_packed(vector: Value, scalars: Scalars) -> bool:
    """Whether the lanes surely lie side by side in one register, and not in one each."""
    inputs = partial(_lanewise_inputs, scalars.rules)
    sources = list(islice(reachable([vector], inputs), _MOST_VECTORS + 1))
    origins = (source for source in sources if not inputs(source))
    return len(sources) <= _MOST_VECTORS and all(_is_made_packed(v, scalars) for v in origins)


def _lanewise_inputs(rules: Rules, vector: Value) -> list[Value]:
    """The vectors whose layout `vector` takes. A repeated scalar is made in any layout."""
    op = vector.producer
    operands = op.operands if op and lane_flow(op, rules) == "lanewise" else ()
    vectors = [value for value in operands if value.kind == "vreg"]
    return [value for value in vectors if not is_splat(value.producer, rules)]


def _is_made_packed(vector: Value, scalars: Scalars) -> bool:
    op, rules = vector.producer, scalars.rules
    if op and lane_flow(op, rules) == "reduction" and (source := op.operands[0].type):
        size = (source.lanes or 0) * (scalars.element_bytes(source) or 0)
        groups = _groups(op) or 1
        return groups > 1 and 0 < size < groups * rules.constants["REGISTER_BYTES"]
    if op and _fuses_into(op, rules) and is_short(op, vector, rules):
        stride = op.operand("stride")
        return stride is None or scalars.constant(stride) == 1
    return False


def _fuses_into(op: Operation, rules: Rules) -> str | None:
    return rule.fuses_into if (rule := rules.op(unified_name(op, rules))) else None


def _groups(op: Operation) -> int | None:
    groups = op.attributes.get("group", op.attributes.get("num_groups"))
    return groups if isinstance(groups, int) else None
