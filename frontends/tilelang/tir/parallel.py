"""Explains why TileLang would not make VMI ops of a `T.Parallel` loop, at the loop's own line."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ptoas_check.frontends.common.calls import Argument, Call, Site
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.translate import translate
from ptoas_check.frontends.tilelang.dtypes import type_of
from ptoas_check.frontends.tilelang.tir import sites
from ptoas_check.frontends.tilelang.tir.nodes import nodes_in, tirx
from ptoas_check.frontends.tilelang.tir.translator import ParallelRegion
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Span
from ptoas_check.validator.ir.core import Value

VECTORISER = "tl.VectorizeParallelToPTO"


def store_lines(region: ParallelRegion) -> list[Span]:
    spans = (
        sites.statement_span(store)
        for loop in region.loops
        for store in nodes_in(loop, tirx.BufferStore)
    )
    return [span for span in spans if span]


def explain_refusal(
    session: Session, regions: Iterable[ParallelRegion], message: str
) -> list[Diagnostic]:
    """Locates TileLang's refusal of a loop: as a fault of its ops, or else in TileLang's words.

    The result is empty if `message` is not such a refusal.
    """
    if "[VerifyParallelToPTO]" not in message:
        return []
    loops = [(loop, region.lanes) for region in regions for loop in region.loops]
    named = re.search(r"loop var `(\w+)`", message)
    loops = [pair for pair in loops if named and pair[0].loop_var.name == named[1]] or loops
    for loop, lanes in loops:
        for statement in nodes_in(loop, tirx.BufferStore, tirx.Bind):
            is_store = isinstance(statement, tirx.BufferStore)
            span = sites.statement_span(statement)
            if span and (is_store or _reads_memory(statement.value)):
                stored = _Vectoriser(session, lanes, Site(span)).value(statement.value)
                session.builder.opaque([stored])
    if errors := [fault for fault in session.finish() if fault.severity == "error"]:
        return errors[:1]
    return list(_refusals(session, [loop for loop, _ in loops], message))


def _reads_memory(expression: Any) -> bool:
    return bool(nodes_in(expression, tirx.BufferLoad))


def _refusals(session: Session, loops: list[Any], message: str) -> Iterator[Diagnostic]:
    """TileLang's own refusal at the loop's line, if it is clear which loop is meant."""
    place = re.search(r"region #(\d+), unit #(\d+)", message)
    if len(loops) > 1 and place and place.groups() == ("0", "0"):
        loops = loops[:1]
    if len(loops) == 1 and (span := sites.statement_span(loops[0])):
        words = re.sub(r"^.*?\[VerifyParallelToPTO\] | \[at .*", "", message, flags=re.DOTALL)
        reason = f"TileLang cannot vectorise this loop: {words}"
        yield diagnostic(session.rules, "frontend-refusal", span, reason=reason)


class _Vectoriser:
    """Gives every operand of one statement all the lanes, as TileLang's own pass would."""

    def __init__(self, session: Session, lanes: int, site: Site) -> None:
        self._session, self._lanes, self._site = session, lanes, site

    def value(self, node: Any) -> Value:
        session, kind = self._session, type(node).__name__
        function = session.surface.vectorised.get(node.op.name if kind == "Call" else kind)
        if function is None or not _reads_memory(node):
            name = node.buffer.name if kind == "BufferLoad" else None
            register = type_of(session.surface, f"{node.dtype}x{self._lanes}")
            (value,) = session.builder.opaque([], [register]).results
            value.name = name
            if name:
                session.add_type(value, self._site)
            return value
        operands = (
            node.args if kind == "Call" else [node.value] if kind == "Cast" else [node.a, node.b]
        )
        arguments = [Argument(self.value(operand)) for operand in operands]
        arguments += [Argument(str(node.dtype))] if kind == "Cast" else []
        results = translate(session, Call(function, arguments, {}, self._site))
        return results[0] if results else Value()
