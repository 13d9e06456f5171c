"""Accounts for every vector op in a file: it is checked, proved dead, or counted as unchecked."""

import ast
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property

from ptoas_check.frontends.common.syntax import PythonFile, called_name, children, descendants
from ptoas_check.frontends.static.effects import FunctionNode, body_of
from ptoas_check.frontends.static.project import NAMESPACES
from ptoas_check.validator.diagnostics.model import Span, Unchecked

_MOST_FUNCTIONS_IN_A_PROOF = 32

#: Maps a function to whether all its uses that were not followed are dead.
_Proofs = dict[ast.AST, bool]


class Coverage:
    """Records which nodes of the file have run, and which were ruled out."""

    def __init__(self, file: PythonFile) -> None:
        self._file = file
        #: The statements that have run, and the calls whose callee was known.
        self.reached: set[ast.AST] = set()
        self._ruled_out: set[ast.AST] = set()
        #: Nodes that some run rules out, but that are not dead: branches of expressions that were
        #: taken, and statements that an error or the budget has kept from running.
        self.live: set[ast.AST] = set()
        #: The calls that were reached with a callee that is not known.
        self._unresolved: set[ast.AST] = set()
        #: The functions that unknown code has got hold of.
        self.escaped: set[ast.AST] = set()
        self._followed_alone: set[ast.AST] = set()
        self.unchecked: list[Unchecked] = []

    @cached_property
    def _namespaces(self) -> set[str | None]:
        """The names that stand for a frontend's namespace of vector ops."""
        index, names = self._file.index, set[str | None](NAMESPACES)
        for alias in index.of(ast.alias):
            if alias.name.rpartition(".")[2] in NAMESPACES:
                names.add(alias.asname or alias.name)
        for assignment in index.of(ast.Assign):
            if _last_name(assignment.value) in NAMESPACES:
                names.update(filter(None, map(_last_name, assignment.targets)))
        return names

    def rule_out(self, nodes: Iterable[ast.AST]) -> None:
        """Notes that known values keep these nodes from running on the current path."""
        self._ruled_out.update(nodes)

    def has_run(self, function: FunctionNode) -> bool:
        return body_of(function)[0] in self.reached

    def follow_alone(self, function: FunctionNode) -> None:
        """Notes that a function will run with unknown arguments. Earlier proofs in it lapse."""
        if function not in self._followed_alone and self.has_run(function):
            self._ruled_out.difference_update(descendants(function))
        self._followed_alone.add(function)

    def note_call(self, node: ast.Call, is_known: bool) -> None:
        (self.reached if is_known else self._unresolved).add(node)

    def count(self, span: Span, reason: str) -> None:
        self.unchecked.append(Unchecked(span, reason))

    def is_reached(self, node: ast.AST) -> bool:
        """Whether the statement that holds the node has run."""
        enclosing = self._file.index.enclosing(node)
        return next(outer for outer in enclosing if isinstance(outer, ast.stmt)) in self.reached

    def is_dead(self, node: ast.AST, proofs: _Proofs | None = None) -> bool:
        """Whether the node was always ruled out, or is in a function that only dead code names."""
        is_ruled_out, proofs = False, proofs or {}
        for outer in self._file.index.enclosing(node):
            if outer in self._ruled_out:
                is_ruled_out |= outer not in self.reached and outer not in self.live
            if isinstance(outer, ast.FunctionDef):
                uses = self._file.index.reads.get(outer.name, [])
                if uses and not self.has_run(outer) and self._are_dead(outer, uses, proofs):
                    return True
                if is_ruled_out and children(outer.args):
                    # A call that was not followed may give other arguments.
                    unseen = [use for use in uses if not self.is_reached(use)]
                    has_others = outer in self.escaped or not self._are_dead(outer, unseen, proofs)
                    is_ruled_out = outer in self._followed_alone or not has_others
        return is_ruled_out

    def _are_dead(self, function: ast.AST, uses: Sequence[ast.AST], proofs: _Proofs) -> bool:
        if uses and function not in proofs and len(proofs) < _MOST_FUNCTIONS_IN_A_PROOF:
            proofs[function] = False  # a recursion proves nothing
            proofs[function] = all(self.is_dead(use, proofs) for use in uses)
        return not uses or proofs.get(function, False)

    def unreached(self, op_names: Container[str]) -> list[ast.Call]:
        """Returns the calls that look like vector ops, and have not come up."""
        return [
            call
            for call in self._file.index.of(ast.Call)
            if call not in self.reached and call not in self._unresolved
            if self._looks_like_op(call, op_names) or self._passes_op_on(call)
        ]

    def gaps(self, op_names: Container[str]) -> Iterator[Unchecked]:
        yield from self.unchecked
        for call in self._file.index.of(ast.Call):
            if call in self._unresolved and self._looks_like_op(call, op_names):
                callee = self._file.short_text(call.func)
                yield Unchecked(self._file.span(call), f"it is not known what `{callee}` is")
        for call in self.unreached(op_names):
            if not self.is_dead(call):
                yield Unchecked(self._file.span(call), "the check did not reach it")

    def _looks_like_op(self, call: ast.Call, op_names: Container[str]) -> bool:
        name = called_name(call) or ""
        owner = _last_name(call.func.value) if isinstance(call.func, ast.Attribute) else None
        return owner in self._namespaces or name in op_names or f"{owner}.{name}" in op_names

    def _passes_op_on(self, call: ast.Call) -> bool:
        """Whether a call passes an op or its namespace on, as `map(vmi.vexp, rows)` does."""
        owners = (given.value for given in call.args if isinstance(given, ast.Attribute))
        return any(_last_name(node) in self._namespaces for node in (*call.args, *owners))


def _last_name(node: ast.expr) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", None)
