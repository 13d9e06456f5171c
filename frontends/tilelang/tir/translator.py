"""Translates a TIR function to the program IR, as written or from any stage of its lowering."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from ptoas_check.frontends.common.calls import Argument, Call, Site
from ptoas_check.frontends.common.casts import PREDICATE, REGISTER, bitcast
from ptoas_check.frontends.common.scalars import is_register
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.translate import translate
from ptoas_check.frontends.runtime.call_sites import SourceCall
from ptoas_check.frontends.tilelang.dtypes import (
    holds_registers,
    physical_type,
    pointer_to,
    split_dtype,
)
from ptoas_check.frontends.tilelang.tir import arithmetic, debug, nodes, sites
from ptoas_check.frontends.tilelang.tir.arithmetic import number_of
from ptoas_check.frontends.tilelang.tir.expressions import NotFollowedError, TirValues
from ptoas_check.frontends.tilelang.tir.loops import JUMPS, Loops
from ptoas_check.frontends.tilelang.tir.nodes import SIMD_PREFIX, VMI_PREFIX, literal, tirx
from ptoas_check.frontends.tilelang.tir.parallel import ParallelRegion
from ptoas_check.frontends.tilelang.tir.pipes import Pipes
from ptoas_check.frontends.tilelang.tir.placement import placement
from ptoas_check.frontends.tilelang.tir.signature import TirSignature
from ptoas_check.frontends.tilelang.tir.simt import SIMT_BLOCK, THREAD_TAG, Simt
from ptoas_check.frontends.tilelang.tir.vector_calls import simd_call, vmi_call
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir import I32, I64, INDEX, Value
from ptoas_check.validator.ir.builder import Attributes
from ptoas_check.validator.settings import Settings

GRID_TAG = "blockIdx.x"
_REGISTER_MARK = "tl.vmi.alloc_kind"
_REGION_INDEX, _REGION_LANES = "tl.vf_source_index", "tl.simdvf_lanes"
_VERSIONS, _LAYOUTS = "tl.buffer_versions_map", "layout_map"
#: The name and the op of the code of each unit but the vector one.
_OTHER_UNITS = {
    SIMT_BLOCK: ("SIMT code", "pto.section.simt"),
    "CUBE": ("cube code", "pto.section.cube"),
}
_PHYSICAL = (REGISTER, PREDICATE)
_OPERATIONS = ("tl.tileop.", "tl.ascend_", "tl.atomic_")


class Translator:
    """Builds one function in a session of its own. What it cannot follow is opaque.

    `written` has the regions of `T.Parallel` loops as the author wrote them, because the ops that
    TileLang makes of those loops have no lines.
    """

    def __init__(self, settings: Settings, start: Span, written: Mapping[int, ParallelRegion]):
        self.session = session = Session(settings, "tilelang")
        self.values = values = TirValues(session)
        self.regions: dict[int, ParallelRegion] = {}
        #: The functions of a lowered module by name, in which buffers have their addresses.
        self.kernels: dict[str, Any] = {}
        self._builder, self._storage = values.builder, values.storage
        self._written_regions = written
        self._builder.span, self._sites = start, sites.SiteFinder(start)
        self._loops, self._simt = Loops(values, self._visit), Simt(values)
        self._region: ParallelRegion | None = None
        self._generated: list[Span] = []
        self._statement: Any = None
        self._versions: dict[Any, int] = {}
        values.fallback = self._intrinsic
        values.handlers |= {
            **Pipes(values).handlers,
            **dict.fromkeys(debug.ASSERTIONS, partial(debug.assertion, values)),
            **dict.fromkeys(JUMPS, self._loops.jump),
            **dict.fromkeys(("tl.launch_thread_idx", "tl.simd.alloc"), lambda node: None),
            "Call": self._inline,
            "tirx.assume": lambda node: self._builder.create("tl.assume"),
            "tirx.call_extern": self._external,
            "tirx.reinterpret": self._reinterpret,
        }
        self._visitors: dict[str, Callable[[Any], object]] = {
            **dict.fromkeys(("AssertStmt", "DeclBuffer"), lambda node: None),
            "AllocBuffer": lambda node: self._allocate(node.buffer, node.annotations),
            "AttrStmt": self._attribute,
            "Bind": self._bind,
            "BufferStore": self._store,
            "Evaluate": self._evaluate,
            "For": self._for,
            "IfThenElse": self._branch,
            "SBlock": self._block,
            "SBlockRealize": lambda node: self._block(node.block),
            "SeqStmt": lambda node: self._loops.sequence(node.seq),
            "While": self._loops.while_loop,
        }

    def function(self, function: Any, attributes: Attributes) -> TirSignature:
        signature = TirSignature(function)
        with self._function(signature.name, attributes):
            for parameter in (*signature.parameters, *signature.symbols):
                self._builder.block.add_argument(self._parameter(parameter))
            self._visit(function.body)
        return signature

    def generated_regions(self, function: Any) -> None:
        """Translates only the regions that had `T.Parallel` loops. Their inputs are unknown."""
        with self._function("regions", {}):
            for block in nodes.nodes_in(function.body, tirx.SBlock):
                if literal(block.annotations.get(_REGION_INDEX)) in self._written_regions:
                    self._visit(block)

    def load_kernels(self, stage: Callable[[str], Any]) -> Any:
        """Loads the kernels and UB addresses of a lowered module, and returns its host function."""
        self.kernels = {key.name_hint: kernel for key, kernel in stage("placed").functions.items()}
        self.values.places = placement(*map(stage, ("vectorised", "unmerged", "placed")))
        return next(host for host in self.kernels.values() if host.attrs.get("tirx.is_entry_func"))

    @contextmanager
    def _function(self, name: str, attributes: Attributes) -> Iterator[None]:
        with self._builder.function(name, [], attributes) as function:
            yield
            for op in self._storage.prologue.operations:
                op.block = function.body
            function.body.operations[:0] = self._storage.prologue.operations

    def _parameter(self, node: Any) -> Value:
        if isinstance(node, tirx.Buffer):
            type = pointer_to(self.session.surface, str(node.dtype), node.scope())
            return self._storage.pointers.setdefault(node.data, Value(type, node.name))
        number = number_of(str(node.dtype))
        self.values.bound[node] = [value := Value(number and number.type, node.name)]
        return value

    def _visit(self, node: Any) -> None:
        kind = type(node).__name__
        if kind != "SeqStmt":
            self._statement, self.values.calls = node, {}
            self.session.locate(Site(self._sites.statement(node) or self._builder.span))
        self._visitors.get(kind, partial(self._opaque, f"`{kind}`"))(node)

    def _opaque(self, what: str, node: Any) -> None:
        """Builds an opaque op that uses every value and buffer of a statement."""
        storage, used = self._storage, list[Value | None]()
        for part in nodes.nodes_in(node, tirx.BufferLoad, tirx.BufferStore, tirx.Var):
            data = part if isinstance(part, tirx.Var) else part.buffer.data
            used += [*self.values.bound.get(data, ()), storage.pointers.get(data)]
            if data is not part:
                storage.escape(storage.slots.get(data, []), isinstance(part, tirx.BufferStore))
        self.values.opaque_value(what, [*filter(None, dict.fromkeys(used))])

    def _block(self, block: Any) -> None:
        if block.name_hint == SIMT_BLOCK and self.kernels:
            with self._simt.section(block):
                self._visit(block.body)
        elif block.name_hint in _OTHER_UNITS:
            what, section = _OTHER_UNITS[block.name_hint]
            with self._builder.region(section):
                self._opaque(what, block)
        else:
            self._plain_block(block)

    def _plain_block(self, block: Any) -> None:
        annotations, outer = dict(block.annotations.items()), (self._region, self._generated)
        self._storage.registers.update(annotations.get(_REGISTER_MARK, ()))
        self._storage.laid_out.update(getattr(k, "data", k) for k in annotations.get(_LAYOUTS, ()))
        for data, versions in annotations.get(_VERSIONS, {}).items():
            self._versions[data] = literal(versions) or 0
        if _REGION_INDEX in annotations:
            index, lanes = int(annotations[_REGION_INDEX]), int(annotations.get(_REGION_LANES, 0))
            self._region = self.regions.setdefault(index, ParallelRegion(lanes, []))
            self._generated = self._written_regions.get(index, ParallelRegion(0, [])).store_lines()
        with self._storage.vector_scope() if block.name_hint == "SIMD_VF" else nullcontext():
            for buffer in block.alloc_buffers:
                self._allocate(buffer, {})
            self._visit(block.body)
        self._region, self._generated = outer

    def _allocate(self, buffer: Any, annotations: Mapping[str, Any]) -> None:
        storage, data, scope, dtype = self._storage, buffer.data, buffer.scope(), str(buffer.dtype)
        self._builder.span = sites.buffer_span(buffer) or self._builder.span
        if _REGISTER_MARK in annotations:
            storage.registers.add(data)
        is_scalar_variable = scope == "local.var" and buffer.dtype.lanes == 1
        if type := storage.register_type(buffer):
            site = sites.site_of(data, self._builder.span)
            self.session.add_type(Value(type, site.name or buffer.name), site)
            storage.declare(buffer, site.name or buffer.name)
        elif holds_registers(scope) and self._simt.is_open and not is_scalar_variable:
            self._simt.allocate(buffer)
        elif holds_registers(scope):
            storage.declare(buffer, buffer.name)
        elif not self.kernels:
            is_dense = not (data in storage.laid_out or buffer.strides)
            shape = [literal(size) for size in buffer.shape] if is_dense else []
            pointer = storage.allocate(dtype, scope, shape, self._versions.get(data, 0))
            pointer.name, storage.pointers[data] = buffer.name, pointer
        elif scope == "shared.dyn":  # TileLang has merged all buffers of UB into this one
            storage.pointers[data] = storage.in_ub(0, dtype)
        else:
            self.values.opaque_value(f"cube code, with a buffer in `{scope}`", [])

    def _attribute(self, node: Any) -> None:
        if node.attr_key == _REGISTER_MARK:
            self._storage.registers.add(node.node)
        elif node.attr_key == "thread_extent":
            self._bind_core_index(node.node.var, node.node.thread_tag, node.value)
        self._visit(node.body)

    def _bind_core_index(self, variable: Any, tag: str, extent: Any) -> None:
        bound, builder = self.values.bound, self._builder
        if literal(extent) == 1:
            bound[variable] = [self._storage.constant(0)]
        elif tag == GRID_TAG:
            bound[variable] = [builder.cast(builder.value("pto.get_block_idx", [], I64), INDEX)]
            bound[variable][0].name = variable.name
        elif tag.startswith(THREAD_TAG) and self._simt.is_open:
            bound[variable] = [builder.value(f"pto.get_tid_{tag[-1]}", [], I32)]

    def _for(self, loop: Any) -> None:
        is_parallel = loop.kind == tirx.ForKind.PARALLEL and not self.kernels
        if loop.kind == tirx.ForKind.THREAD_BINDING:
            self._bind_core_index(loop.loop_var, loop.thread_binding.thread_tag, loop.extent)
            self._visit(loop.body)
        # A `T.Parallel` loop of vector ops that the author wrote stays a loop.
        elif is_parallel and not nodes.has_call(loop, SIMD_PREFIX, VMI_PREFIX):
            if self._region:
                self._region.loops.append(loop)
            else:
                self.session.skip(Site(self._builder.span), "TileLang makes the ops of this loop")
            self._opaque("`T.Parallel`", loop)
        else:
            self._loops.for_loop(loop)

    def _branch(self, node: Any) -> None:
        op = self._builder.if_else(self.values.condition(node.condition))
        for block, case in zip(op.blocks, (node.then_case, node.else_case), strict=True):
            if case is not None:
                with self._builder.inside(block):
                    self._visit(case)

    def _bind(self, node: Any) -> None:
        values, pointers = self.values, self._storage.pointers
        variable, value = node.var, node.value
        if nodes.callee(value) == "tirx.reinterpret" and (dtype := nodes.pointee(variable)):
            # `T.make_tensor`, whose address is data.
            type = pointer_to(self.session.surface, dtype, nodes.scope_of(variable))
            address = values.integer(value.args[0])
            pointers[variable] = self._builder.value("pto.castptr", [address], type)
        elif self._simt.is_open and value.dtype.lanes > 1:
            values.bound[variable] = values.lanes(value)
        elif results := values.results(value):
            values.bound[variable] = results
            if results[0].kind == "ptr":
                pointers[variable] = results[0]

    def _evaluate(self, node: Any) -> None:
        if isinstance(node.value, tirx.Call):
            self.values.results(node.value)

    def _store(self, node: Any) -> None:
        values, stored = self.values, node.value
        is_short = self._simt.is_open or any(index.dtype.lanes > 1 for index in node.indices)
        lanes = range(stored.dtype.lanes) if is_short and stored.dtype.lanes > 1 else [None]
        if self._storage.holds_registers(node.buffer):
            for lane in lanes:
                with values.in_lane(lane):
                    self._store_register(node)
            return
        # All lanes are computed before any is stored, as they may read what they replace.
        scalars = values.lanes(stored) if is_short else [values.typed(stored)]
        for lane, value in zip(lanes, scalars, strict=True):
            with values.in_lane(lane):
                values.store(values.element(node), value, str(stored.dtype))

    def _store_register(self, node: Any) -> None:
        values, storage, stored = self.values, self._storage, node.value
        if (variable := values.slot(node)) is None:
            values.opaque(f"a run-time index into `{node.buffer.name}`", stored, [stored])
            storage.escape(storage.slots.get(node.buffer.data, []), is_written=True)
            return
        # TileLang puts a cast around a register of another dtype, and then cannot compile it.
        dtype, is_logical = str(stored.dtype), is_register(variable)
        is_wide = values.lane is None and stored.dtype.lanes > 1
        if (is_logical or is_wide) and isinstance(stored, tirx.Cast):
            stored = stored.value
        value = values.typed(stored)
        if variable.type is None and value.kind in _PHYSICAL:
            variable.type = physical_type(self.session.surface, dtype)
        type = variable.type = variable.type or value.type
        if is_register(variable) or variable.kind in _PHYSICAL:
            storage.write(variable, value, sites.site_of(stored, self._builder.span))
        elif value.type == type:
            self._builder.write(variable, value)
        else:
            what = f"this value in `{variable.name}`"
            self._builder.write(variable, values.opaque_value(what, [value], type))

    def _intrinsic(self, node: Any) -> list[Value]:
        """Translates a vector op. Any other node without a handler is not followed."""
        name = nodes.callee(node)
        bare = name.rpartition(".")[2]
        if name.startswith(VMI_PREFIX):
            return vmi_call(self.values, bare, node, self._written(bare, node))
        if name.startswith(SIMD_PREFIX):
            function = name.removeprefix("tl.")
            return simd_call(self.values, function, node, self._written(function, node))
        if name.startswith(_OPERATIONS):  # this op has no rule, and so is counted
            self._builder.create(f"tl.{bare}")
        raise NotFollowedError

    def _external(self, node: Any) -> object:
        if node.args[0].value in debug.PRINTS:
            return debug.print_call(self.values, node)
        return self._simt.all_reduce(node)

    def _inline(self, call: Any) -> None:
        if (kernel := self.kernels.get(call.op.name_hint)) is None:
            raise NotFollowedError(f" of `{call.op.name_hint}`")
        for parameter, argument in zip(kernel.params, call.args, strict=True):
            self.values.bound[parameter] = [value := self.values.value(argument)]
            if str(parameter.dtype) == "handle":
                self._storage.pointers[parameter] = value
        self._visit(kernel.body)

    def _reinterpret(self, node: Any) -> list[Value] | Value | None:
        if self._simt.is_open and (repacked := self.values.reinterpreted(node)):
            return repacked
        value, dtype = self.values.typed(node.args[0]), str(node.dtype)
        kind, number = value.kind, number_of(dtype)
        if kind == "vreg":
            arguments = [Argument(value), Argument(split_dtype(dtype)[0])]
            call = Call("vinterpret_cast", arguments, {}, Site(self._builder.span))
            return translate(self.session, call)
        type = physical_type(self.session.surface, dtype)
        if type and kind == type.kind == REGISTER:
            return bitcast(self.session, value, type)
        if not (kind == "scalar" and number and number_of(str(node.args[0].dtype))):
            raise NotFollowedError
        return arithmetic.bitcast(self._builder, value, number.type)

    def _written(self, function: str, call: Any) -> SourceCall:
        if lines := self._generated:  # each store ends the ops of one line
            is_done = len(lines) > 1 and self._stores(function)
            return SourceCall(Site(lines.pop(0) if is_done else lines[0]))
        statement, bare = self._statement, function.rpartition(".")[2]
        is_bound = isinstance(statement, tirx.Bind) and statement.value.same_as(call)
        variable = statement.var.name if is_bound else None
        return sites.recorded(call) or self._sites.call(bare, self._builder.span, variable)

    def _stores(self, function: str) -> bool:
        entries = self.session.surface.functions.get(function, [])
        effects = self.session.rules.ops[entries[0].op or ""].effects if entries else None
        return bool(effects and effects.is_store)
