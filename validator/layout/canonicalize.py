"""Simplifies the graph as `canonicalize`, `cse` and `vmi-pre-assignment-combine` do.

They matter to layouts: equal ops become one value, which then has one layout for all its users.
"""

from collections.abc import Hashable

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import scope_of
from ptoas_check.validator.analysis.traversal import reachable
from ptoas_check.validator.analysis.users import deciding_values, yielded
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.layout.graph import Edge, Node, is_register, post_order
from ptoas_check.validator.layout.plans import Planner


def canonicalize(body: list[Node], planner: Planner) -> list[Node]:
    """Returns the nodes that remain, in post-order."""
    nodes = surviving(body)
    if _drop_unused_scalars(nodes):
        nodes = surviving(body)
    _reorder_uses(nodes)
    if _merge_equal(body, {}, planner.rules):
        nodes = surviving(body)
    combining = (node for node in nodes if node.plan and node.plan.behaviour.combines)
    combined = [node for node in combining if _combine(node, planner)]
    return surviving(body) if combined else nodes


def surviving(body: list[Node]) -> list[Node]:
    """Erases the unused nodes, and returns the others in post-order."""
    _erase_unused(body)
    return post_order(body)


def _drop_unused_scalars(nodes: list[Node]) -> bool:
    """Marks the nodes whose numbers nothing needs, and returns whether there are any."""
    if not (scalars := [node for node in nodes if node.is_used]):
        return False
    needed = (node.op for node in nodes if not node.is_used or node.writes)
    used = set(reachable((value for op in needed for value in _numbers(op)), _sources))
    for node in scalars:
        node.is_used = not used.isdisjoint(node.op.results)
        node.numbers = [[value for value in given if value in used] for given in node.numbers]
    return not all(node.is_used for node in scalars)


def _sources(number: Value) -> list[Value]:
    """The numbers that `number` is computed from."""
    if (op := number.producer) is None:
        return []
    if op.name == "scf.if":
        at = op.results.index(number)
        return [*op.operands, *(yielded(block)[at] for block in op.blocks)]
    return [value for value in deciding_values(op) if not is_register(value)]


def _reorder_uses(nodes: list[Node]) -> None:
    """Leaves uses as `vmi-lower-unified-to-legacy` does, since layouts propagate in their order.

    It replaces ops from the last to the first, and replacing a value reverses its uses.
    """
    shared = {use.register for node in nodes for use in node.operands if len(use.register.uses) > 1}
    places = {node: at for at, node in enumerate(nodes)} if shared else {}

    def age(use: Edge) -> int:
        at = places[use.node]
        return 2 * len(nodes) - at if _is_replaced(use.node) else at

    for register in shared:
        uses = sorted(register.uses, key=age, reverse=_is_replaced(register.producer))
        register.uses = dict.fromkeys(uses)


def _is_replaced(node: Node | None) -> bool:
    return bool(node and node.plan and node.plan.is_replaced)


def _erase_unused(body: list[Node]) -> None:
    kept = []
    for node in reversed(body):
        if node.bodies:
            _simplify_region(node)
        if node.writes or node.is_used or _has_users(node):
            kept.append(node)
        else:
            node.erase()
    body[:] = kept[::-1]


def _has_users(node: Node) -> bool:
    for result in node.results:
        if result.uses or result.is_open:
            return True
    # A value that is only carried from one iteration to the next does not keep the loop alive.
    return any(result.uses for phi in node.phis for result in phi.results if not result.is_argument)


def _simplify_region(node: Node) -> None:
    while True:
        for body in node.bodies:
            _erase_unused(body)
        phis = [phi for phi in node.phis if not _fold_phi(phi)]
        if len(phis) == len(node.phis):
            break
        node.phis = phis
    node.writes |= any(child.writes for child in node.children)


def _fold_phi(phi: Node) -> bool:
    """Erases a carried value or a branch result that is unused, or is always the same value."""
    incoming = set(phi.inputs)
    # A loop that yields its initial value stays as it is while it reads its argument.
    is_read = any(made.uses and made.is_argument and made not in incoming for made in phi.results)
    incoming.difference_update(phi.results)
    if len(incoming) == 1 < len(phi.operands) and not is_read:
        (same,) = incoming
        for result in phi.results:
            result.replace_with(same)
    elif _has_users(phi):
        return False
    phi.erase()
    return True


def _merge_equal(body: list[Node], known: dict[Hashable, Node], rules: Rules) -> bool:
    """A load is merged only within its block, and only until something may write to memory."""
    outer = len(known)
    loads: dict[Hashable, Node] = {}
    changed = False
    for node in body:
        for inner in node.bodies:
            is_isolated = scope_of(node.op, rules) == "isolates"
            changed |= _merge_equal(inner, {} if is_isolated else known, rules)
        if node.identity is not None:
            key = (node.identity, *node.inputs)
            table = loads if node.reads else known
            if (first := table.setdefault(key, node)) is not node:
                # Only now are the scalars worth working out.
                table.setdefault((key, _scalars(first)), first)
                first = table.setdefault((key, _scalars(node)), node)
            if first is not node:
                for result, earlier in zip(node.results, first.results, strict=True):
                    result.replace_with(earlier)
                node.is_used, changed = False, True
        elif loads and (node.writes or not node.bodies):
            loads = {}
    while len(known) > outer:
        known.popitem()
    return changed


def _scalars(node: Node) -> Hashable:
    return node.frame.numbers(_numbers(node.op)) if node.frame else ()


def _numbers(op: Operation) -> list[Value]:
    return [value for value in op.operands if not is_register(value)]


def _combine(node: Node, planner: Planner) -> bool:
    """Fuses `node` with the load that only it uses, if the compiler does."""
    source = node.operands[0].register
    producer = source.producer
    if not (node.plan and producer and producer.plan) or len(source.uses) > 1 or source.is_open:
        return False
    if plan := planner.combined(producer.plan, node.plan):
        node.erase()
        node.plan, node.reads = plan, True
    return plan is not None
