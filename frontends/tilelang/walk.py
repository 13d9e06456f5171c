"""Walks a TIR function, and hands its VMI calls and registers to the engine."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ptoas_check.frontends.common.calls import Address, Argument, Call, Site
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import ELEMENT, LANES
from ptoas_check.frontends.common.translate import translate_bound
from ptoas_check.frontends.runtime.call_sites import Written
from ptoas_check.frontends.runtime.guarded_call import fitted
from ptoas_check.frontends.tilelang import sites
from ptoas_check.frontends.tilelang.dtypes import split_dtype, type_of
from ptoas_check.frontends.tilelang.tir import TirValues, identity, tirx, vmi_name
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir.core import Value

_REGISTER_MARK = "tl.vmi.alloc_kind"
_REGION_INDEX, _REGION_LANES = "tl.vf_source_index", "tl.simdvf_lanes"
_VECTOR_SCOPE = "tl.simdvf_scope"
# TIR gives these an offset after their address, which their functions do not take.
_INDEXED = {"vgather": 1, "vscatter": 2}
_IN_DTYPE = (ELEMENT, LANES)


class Region(NamedTuple):
    """A `T.SimdVF` block, with the `T.Parallel` loops that TileLang will make VMI ops of."""

    lanes: int
    loops: list[Any]


class Walk:
    """If `generated` is given, only the regions that it names are checked. It has the line of each
    of their stores, because the ops that TileLang makes have none.
    """

    def __init__(self, session: Session, generated: Mapping[int, list[Span]] | None = None) -> None:
        self.session = session
        self.regions: dict[int, Region] = {}
        self.has_vmi = False
        self._generated = generated
        self._values = TirValues(session, self._build)
        self._region: Region | None = None
        self._in_vector_scope = False
        self._statement: Any = None
        self._store_lines: list[Span] = []
        self._taken: set[ast.Call] = set()
        self._visitors: dict[str, Callable[[Any], None]] = {
            "AllocBuffer": lambda node: self._allocation(node.buffer),
            "AttrStmt": self._attribute,
            "Bind": self._bind,
            "BufferStore": self._store,
            "Evaluate": self._evaluate,
            "For": self._loop,
            "IfThenElse": lambda node: self._all((node.then_case, node.else_case)),
            "SBlock": self._block,
            "SBlockRealize": lambda node: self._block(node.block),
            "SeqStmt": lambda node: self._all(node.seq),
        }

    def function(self, function: Any) -> None:
        for parameter in function.params:
            if (dtype := str(parameter.dtype)) != "handle":
                value = Value(type_of(self.session.surface, dtype), runtime=True)
                self._values.remember(parameter, [value])
        self._all([function.body])

    def _all(self, statements: Any) -> None:
        for statement in statements:
            if visit := self._visitors.get(type(statement).__name__):
                visit(statement)
            elif statement is not None:
                self._all([getattr(statement, "body", None)])

    def _block(self, block: Any) -> None:
        annotations, outer = block.annotations, self._region
        if _REGISTER_MARK in annotations:
            self._values.registers.update(map(identity, annotations[_REGISTER_MARK]))
        if _REGION_INDEX in annotations:
            index = int(annotations[_REGION_INDEX])
            if self._generated is not None:
                if index not in self._generated:
                    return
                self._store_lines = [*self._generated[index]]
            lanes = int(annotations.get(_REGION_LANES, 0))
            self._region = self.regions.setdefault(index, Region(lanes, []))
        if self._values.registers:
            for buffer in block.alloc_buffers:
                self._allocation(buffer)
        self._all([block.body])
        self._region = outer

    def _attribute(self, node: Any) -> None:
        key, outer = node.attr_key, self._in_vector_scope
        if key == _REGISTER_MARK:
            self._values.registers.add(identity(node.node))
        self._in_vector_scope |= key == _VECTOR_SCOPE
        self._all([node.body])
        self._in_vector_scope = outer

    def _loop(self, loop: Any) -> None:
        if self._region and loop.kind == tirx.ForKind.PARALLEL:
            self._region.loops.append(loop)
            return
        self._values.definitions[identity(loop.loop_var)] = loop
        self._all([loop.body])

    def _allocation(self, buffer: Any) -> None:
        if identity(buffer.data) in self._values.registers:
            self.has_vmi = True
            written = sites.recorded(buffer.data) or Written(Site(sites.buffer_span(buffer)))
            name = next(iter(written.site.names), buffer.name)
            self.session.add_type(Value(self._values.register_type(buffer), name), written.site)

    def _bind(self, node: Any) -> None:
        variable, value = node.var, node.value
        self._values.definitions[identity(variable)] = value
        if vmi_name(value):
            self._statement = node
            self._values.remember(variable, self._values.results(value))
        elif self._in_vector_scope:
            self._statement = node
            self._values.read(variable)

    def _evaluate(self, node: Any) -> None:
        self._statement = node
        if vmi_name(value := node.value):
            self._values.results(value)
        elif self._in_vector_scope:
            self._values.keep_all(value)

    def _store(self, node: Any) -> None:
        self._statement, buffer, stored = node, node.buffer, node.value
        if identity(buffer.data) not in self._values.registers:
            if self._in_vector_scope:
                self._values.keep_all(stored)
            return
        # TileLang puts a cast round a value of another dtype, and then cannot compile it.
        if isinstance(stored, tirx.Cast) and split_dtype(str(stored.dtype))[1] > 1:
            stored = stored.value
        if not isinstance(value := self._values.read(stored), Address):
            written = sites.recorded(stored) or Written(
                Site(self._line() or sites.buffer_span(buffer))
            )
            name = next(iter(written.site.names), None) or buffer.name
            self.session.assign(name, self._values.register_type(buffer), value, written.site)

    def _line(self) -> Span | None:
        return sites.statement_span(self._statement)

    def _written(self, function: str, call: Any) -> Written:
        if self._generated is not None and self._store_lines:
            is_done = function == "vstore" and len(self._store_lines) > 1
            return Written(Site(self._store_lines.pop(0) if is_done else self._store_lines[0]))
        if written := sites.recorded(call):
            return written
        statement = self._statement
        is_bound = isinstance(statement, tirx.Bind) and statement.value.same_as(call)
        return sites.search(
            function, self._line(), statement.var.name if is_bound else None, self._taken
        )

    def _build(self, function: str, node: Any) -> list[Value]:
        self.has_vmi = True
        session, neutral = self.session, self._values.neutral
        values = [neutral(argument) for argument in node.args]
        keywords = {str(key): self._annotation(value) for key, value in node.annotations.items()}
        if function in _INDEXED:
            del values[_INDEXED[function]]
        written = self._written(function, node)
        entries = session.surface.functions.get(function, ())
        names = [each.name for each in entries[0].parameters] if entries else []
        self._complete(keywords, function, node)
        call = Call(
            function,
            [self._argument(written, value, at, names) for at, value in enumerate(values)],
            {key: written.argument(value, key) for key, value in keywords.items()},
            written.site,
        )
        if bound := fitted(session, call):
            return translate_bound(session, bound, call.site) or []
        for value in values:
            if isinstance(value, Value):
                session.keep(value)
        session.skip(written.site, f"the rules do not cover this form of `{function}`")
        return []

    def _argument(self, written: Written, value: object, at: int, names: list[str]) -> Argument:
        """TIR has an offset after each address, whether or not the author wrote one."""
        by_name = written.argument(value, names[at] if at < len(names) else "")
        if by_name.text or written.node is None:
            return by_name
        if "offset" in names and at >= names.index("offset"):
            is_mask = at > names.index("offset")
            return written.argument(value, len(written.node.args) - 1 if is_mask else "")
        return written.argument(value, at)

    def _annotation(self, value: Any) -> object:
        if isinstance(value, tirx.IntImm):
            return bool(value.value) if str(value.dtype) == "bool" else value.value
        return self._values.neutral(value)

    def _complete(self, keywords: dict[str, object], function: str, node: Any) -> None:
        """A call that TileLang made itself may say only in its dtype what its result is."""
        for entry in self.session.surface.functions.get(function, ())[:1]:
            for name, (role, *_), _, optional in entry.parameters:
                if role in _IN_DTYPE and not optional and name not in keywords:
                    keywords[name] = split_dtype(str(node.dtype))[_IN_DTYPE.index(role)]
