"""`T.Parallel` loops: their lines, and why TileLang would not make VMI ops of one."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ptoas_check.frontends.common.calls import Argument, Call, Site
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.translate import translate
from ptoas_check.frontends.tilelang.dtypes import type_of
from ptoas_check.frontends.tilelang.tir.nodes import kind_of, nodes_in, operands_of, tirx
from ptoas_check.frontends.tilelang.tir.sites import statement_span
from ptoas_check.validator.diagnostics.model import Diagnostic, Span
from ptoas_check.validator.ir import Value


class ParallelRegion(NamedTuple):
    """A `T.SimdVF` block, with the `T.Parallel` loops that TileLang will make VMI ops of."""

    lanes: int
    loops: list[Any]

    def store_lines(self) -> list[Span]:
        stores = (store for loop in self.loops for store in nodes_in(loop, tirx.BufferStore))
        return list(filter(None, map(statement_span, stores)))


def explain_refusal(
    session: Session, regions: Iterable[ParallelRegion], message: str
) -> list[Diagnostic]:
    """Locates TileLang's refusal of a loop: as a fault of its ops, or else in TileLang's words.

    The result is empty if `message` is no such refusal, or if it is not clear which loop is meant.
    """
    if "[VerifyParallelToPTO]" not in message:
        return []
    loops = [(loop, region.lanes) for region in regions for loop in region.loops]
    named = re.search(r"loop var `(\w+)`", message)
    loops = [pair for pair in loops if named and pair[0].loop_var.name == named[1]] or loops
    for loop, lanes in loops:
        for statement in nodes_in(loop, tirx.BufferStore, tirx.Bind):
            is_store, span = isinstance(statement, tirx.BufferStore), statement_span(statement)
            if span and (is_store or nodes_in(statement.value, tirx.BufferLoad)):
                session.builder.opaque([_vectorised(session, statement.value, lanes, Site(span))])
    for fault in session.checker.finish(session.builder.top):
        if fault.severity == "error":
            return [fault]
    is_first = len(loops) == 1 or (loops and re.search(r"region #0, unit #0\b", message))
    if not (is_first and (span := statement_span(loops[0][0]))):
        return []
    words = re.sub(r"^.*?\[VerifyParallelToPTO\] | \[at .*", "", message, flags=re.DOTALL)
    reason = f"TileLang cannot vectorise this loop: {words}"
    return [session.fault("frontend-refusal", Site(span), reason=reason)]


def _vectorised(session: Session, node: Any, lanes: int, site: Site) -> Value:
    """Gives every operand of an expression all the lanes, as TileLang's own pass would."""
    function = session.surface.vectorised.get(kind_of(node))
    if function is None or not nodes_in(node, tirx.BufferLoad):
        value = session.builder.unknown(type_of(session.surface, f"{node.dtype}x{lanes}"))
        if isinstance(node, tirx.BufferLoad):
            value.name = node.buffer.name
            session.add_type(value, site)
        return value
    arguments = [Argument(_vectorised(session, part, lanes, site)) for part in operands_of(node)]
    arguments += [Argument(str(node.dtype))] if isinstance(node, tirx.Cast) else []
    results = translate(session, Call(function, arguments, {}, site))
    return results[0] if results else Value()
