"""Translates a TIR function to the program IR, as written or from any stage of its lowering."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from ptoas_check.frontends.common.calls import Argument, Call, Site
from ptoas_check.frontends.common.casts import PREDICATE, REGISTER, bitcast
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.translate import translate
from ptoas_check.frontends.runtime.call_sites import SourceCall
from ptoas_check.frontends.tilelang import flags
from ptoas_check.frontends.tilelang.dtypes import holds_registers, physical_type, split_dtype
from ptoas_check.frontends.tilelang.tir import debug, sites
from ptoas_check.frontends.tilelang.tir.arithmetic import number_of
from ptoas_check.frontends.tilelang.tir.expressions import TirValues
from ptoas_check.frontends.tilelang.tir.loops import JUMPS, Loops
from ptoas_check.frontends.tilelang.tir.nodes import (
    VMI_PREFIX,
    callee,
    identity,
    literal,
    nodes_in,
    pointee,
    tirx,
)
from ptoas_check.frontends.tilelang.tir.pipes import Pipes
from ptoas_check.frontends.tilelang.tir.signature import TirSignature
from ptoas_check.frontends.tilelang.tir.simd import SIMD_PREFIX, simd_call
from ptoas_check.frontends.tilelang.tir.simt import SIMT_BLOCK, THREAD_TAG, Simt
from ptoas_check.frontends.tilelang.tir.vmi_calls import translate_call
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import INDEX, scalar

GRID_TAG = "blockIdx.x"
_REGISTER_MARK = "tl.vmi.alloc_kind"
_REGION_INDEX, _REGION_LANES = "tl.vf_source_index", "tl.simdvf_lanes"
_VECTOR_SCOPE = "SIMD_VF"
_VERSIONS, _LAYOUTS = "tl.buffer_versions_map", "layout_map"
#: The name and the op of the code of each other unit.
_OTHER_UNITS = {
    SIMT_BLOCK: ("SIMT code", "pto.section.simt"),
    "CUBE": ("cube code", "pto.section.cube"),
}
_PHYSICAL = (REGISTER, PREDICATE)
_OPERATIONS = ("tl.tileop.", "tl.ascend_", "tl.atomic_")
_HINTS = ("tl.launch_thread_idx", "tl.simd.alloc")


class ParallelRegion(NamedTuple):
    """A `T.SimdVF` block, with the `T.Parallel` loops that TileLang will make VMI ops of."""

    lanes: int
    loops: list[Any]


class Translator:
    """Builds a function's body in the session's current block. What it cannot follow is opaque.

    `store_lines` has the line of each store in each region of `T.Parallel` loops, because the ops
    that TileLang makes of them have none. `kernels` are the device functions that a host function
    calls, by name; there, buffers have their addresses.
    """

    def __init__(
        self,
        session: Session,
        store_lines: Mapping[int, list[Span]] | None = None,
        kernels: Mapping[str, Any] | None = None,
    ) -> None:
        self.values = values = TirValues(session, self._intrinsic)
        self.regions: dict[int, ParallelRegion] = {}
        self._session, self._builder, self._storage = session, session.builder, values.storage
        self._store_lines, self._kernels = store_lines or {}, kernels
        self._loops = Loops(values, self.statement)
        self._pipes, self._simt = Pipes(values), Simt(values)
        self._region: ParallelRegion | None = None
        self._generated: list[Span] = []
        self._statement: Any = None
        self._sites = sites.SiteFinder(session.builder.span)
        self._versions: dict[int, int | None] = {}
        self._visitors: dict[str, Callable[[Any], object]] = {
            "AllocBuffer": self._allocation,
            "AssertStmt": lambda node: None,
            "AttrStmt": self._attribute,
            "Bind": self._bind,
            "BufferStore": self._store,
            "DeclBuffer": lambda node: None,
            "Evaluate": self._evaluate,
            "For": self._for,
            "IfThenElse": self._branch,
            "SBlock": self._block,
            "SBlockRealize": lambda node: self._block(node.block),
            "SeqStmt": lambda node: self._loops.sequence(node.seq),
            "While": self._loops.while_loop,
        }

    def function(self, function: Any, signature: TirSignature) -> None:
        for parameter in (*signature.parameters, *signature.symbols):
            self._parameter(parameter)
        self.statement(function.body)
        self._storage.finish()

    def generated_regions(self, function: Any) -> None:
        """Translates only the regions that `store_lines` names. Their inputs are unknown."""
        for block in nodes_in(function.body, tirx.SBlock):
            if literal(block.annotations.get(_REGION_INDEX)) in self._store_lines:
                self.statement(block)
        self._storage.finish()

    def _parameter(self, node: Any) -> None:
        if isinstance(node, tirx.Buffer):
            value = Value(self._storage.pointer_type(str(node.dtype), node.scope()), node.name)
            self._storage.bind(node.data, value, is_invariant=True)
        else:
            number = number_of(str(node.dtype))
            value = Value(number and number.type, node.name)
            self.values.bind(node, [value])
        self._builder.block.add_argument(value)

    def statement(self, node: Any) -> None:
        kind = type(node).__name__
        if kind != "SeqStmt":
            self._statement, self.values.calls = node, {}
            self._session.locate(Site(self._sites.statement(node) or self._builder.span))
        if visit := self._visitors.get(kind):
            visit(node)
        else:
            self._opaque(f"`{kind}`", node)

    def _opaque(self, what: str, node: Any) -> None:
        """Builds an opaque op that uses every value and buffer of a statement."""
        values, used = self.values, list[Value]()
        for part in nodes_in(node, tirx.BufferLoad, tirx.BufferStore, tirx.Var):
            if isinstance(part, tirx.Var):
                used += filter(None, [*values.bound(part), self._storage.known_pointer(part)])
            elif pointer := self._storage.known_pointer(part.buffer.data):
                used.append(pointer)
            else:
                self._storage.forget(part.buffer.data, isinstance(part, tirx.BufferStore))
        values.opaque_value(what, [*dict.fromkeys(used)], None)

    def _block(self, block: Any) -> None:
        if block.name_hint == SIMT_BLOCK and self._kernels is not None:
            with self._simt.section(block):
                self.statement(block.body)
            return
        if block.name_hint in _OTHER_UNITS:
            what, section = _OTHER_UNITS[block.name_hint]
            with self._builder.region(section):
                self._opaque(what, block)
            return
        annotations, outer = dict(block.annotations.items()), (self._region, self._generated)
        self._storage.registers.update(map(identity, annotations.get(_REGISTER_MARK, ())))
        for data, versions in annotations.get(_VERSIONS, {}).items():
            self._versions[identity(data)] = literal(versions)
        for laid_out in annotations.get(_LAYOUTS, ()):
            self._storage.laid_out.add(identity(getattr(laid_out, "data", laid_out)))
        if _REGION_INDEX in annotations:
            index, lanes = int(annotations[_REGION_INDEX]), int(annotations.get(_REGION_LANES, 0))
            self._region = self.regions.setdefault(index, ParallelRegion(lanes, []))
            self._generated = [*self._store_lines.get(index, ())]
        with self._vector_scope() if block.name_hint == _VECTOR_SCOPE else nullcontext():
            for buffer in block.alloc_buffers:
                self._allocate(buffer)
            self.statement(block.body)
        self._region, self._generated = outer

    def _allocation(self, node: Any) -> None:
        if _REGISTER_MARK in node.annotations:
            self._storage.registers.add(identity(node.buffer.data))
        self._allocate(node.buffer)

    def _allocate(self, buffer: Any) -> None:
        storage, key, scope = self._storage, identity(buffer.data), buffer.scope()
        self._builder.span = sites.buffer_span(buffer) or self._builder.span
        if key in storage.registers:
            site = (sites.recorded(buffer.data) or SourceCall(Site(self._builder.span))).site
            name = next(iter(site.names), None) or buffer.name
            self._session.add_type(Value(storage.register_type(buffer), name), site)
            storage.declare(buffer, name)
        elif holds_registers(scope) and self._simt.is_open and not _is_scalar_variable(buffer):
            self._simt.allocate(buffer)
        elif holds_registers(scope):
            storage.declare(buffer, buffer.name)
        elif self._kernels is None:
            storage.allocate(buffer, self._versions.get(key))
        elif scope == "shared.dyn":
            storage.place_at_zero(buffer)
        else:
            self.values.opaque_value(f"cube code, with a buffer in `{scope}`", [], None)

    def _attribute(self, node: Any) -> None:
        if node.attr_key == _REGISTER_MARK:
            self._storage.registers.add(identity(node.node))
        elif node.attr_key == "thread_extent":
            self._bind_core_index(node.node.var, node.node.thread_tag, node.value)
        self.statement(node.body)

    def _vector_scope(self) -> AbstractContextManager[object]:
        """Opens a vector scope. Inside another one, TileLang emits a barrier instead."""
        parent = self._builder.block.parent
        outer = [parent, *parent.ancestors()] if parent else []
        if not any(op.name == "pto.vecscope" for op in outer):
            return self._builder.region("pto.vecscope")
        flags.memory_barrier(self._builder, "VST_VLD")
        return nullcontext()

    def _bind_core_index(self, variable: Any, tag: str, extent: Any) -> None:
        if literal(extent) == 1:
            self.values.bind(variable, [self._storage.constant(0)])
        elif tag == GRID_TAG:
            core = self._builder.value("pto.get_block_idx", [], scalar("i64"))
            index = self._builder.cast(core, INDEX)
            index.name = variable.name
            self.values.bind(variable, [index])
        elif tag.startswith(THREAD_TAG) and self._simt.is_open:
            self.values.bind(variable, [self._simt.thread_index(tag)])

    def _for(self, loop: Any) -> None:
        if loop.kind == tirx.ForKind.THREAD_BINDING:
            self._bind_core_index(loop.loop_var, loop.thread_binding.thread_tag, loop.extent)
            self.statement(loop.body)
        elif loop.kind == tirx.ForKind.PARALLEL and self._awaits_vectorising(loop):
            if self._region:
                self._region.loops.append(loop)
            else:
                self._session.count(self._builder.span, "TileLang makes the ops of this loop")
            self._opaque("`T.Parallel`", loop)
        else:
            self._loops.for_loop(loop)

    def _awaits_vectorising(self, loop: Any) -> bool:
        """A `T.Parallel` loop of vector ops that the author wrote stays a loop."""
        if self._kernels is not None:
            return False
        names = map(callee, nodes_in(loop, tirx.Call))
        return not any(name.startswith((SIMD_PREFIX, VMI_PREFIX)) for name in names)

    def _branch(self, node: Any) -> None:
        op = self._builder.if_else(self.values.condition(node.condition))
        for block, case in zip(op.blocks, (node.then_case, node.else_case), strict=True):
            if case is not None:
                with self._builder.inside(block):
                    self.statement(case)

    def _bind(self, node: Any) -> None:
        variable, value = node.var, node.value
        if callee(value) == "tirx.reinterpret" and (dtype := pointee(variable)):
            # `T.make_tensor`, whose address is data.
            type = self._storage.pointer_type(dtype, variable.type_annotation.storage_scope)
            pointer = self._builder.value("pto.castptr", [self.values.integer(value.args[0])], type)
            self._storage.bind(variable, pointer)
        elif self._simt.is_open and split_dtype(str(value.dtype))[1] > 1:
            self.values.bind(variable, self.values.lanes(value))
        elif results := self.values.results(value):
            self.values.bind(variable, results)
            if results[0].type and results[0].type.kind == "ptr":
                self._storage.bind(variable, results[0])

    def _evaluate(self, node: Any) -> None:
        if isinstance(value := node.value, tirx.Call):
            self.values.results(value)

    def _store(self, node: Any) -> None:
        values, buffer, stored = self.values, node.buffer, node.value
        is_short = self._simt.is_open or any(it.dtype.lanes > 1 for it in node.indices)
        count = split_dtype(str(stored.dtype))[1] if is_short else 1
        lanes = range(count) if count > 1 else [None]
        if self._storage.holds_registers(buffer):
            for lane in lanes:
                with values.in_lane(lane):
                    self._store_register(buffer, node.indices, stored)
            return
        # All lanes are computed before any is stored, as they may read what they replace.
        scalars = values.lanes(stored) if is_short else [values.typed(stored)]
        for lane, value in zip(lanes, scalars, strict=True):
            with values.in_lane(lane):
                address = values.placed(node, str(buffer.dtype))
                address = address or values.element(buffer, node.indices)
                values.store(address, value, str(stored.dtype))

    def _store_register(self, buffer: Any, indices: Sequence[Any], stored: Any) -> None:
        values = self.values
        if variable := values.variable_at(buffer, indices):
            self._assign(variable, stored)
        else:
            values.opaque(f"a run-time index into `{buffer.name}`", stored, [stored])
            self._storage.forget(buffer.data, is_written=True)

    def _assign(self, variable: Value, stored: Any) -> None:
        # TileLang puts a cast around a register of another dtype, and then cannot compile it.
        dtype, is_logical = str(stored.dtype), variable.type and variable.type.is_virtual
        is_wide = self.values.lane is None and split_dtype(dtype)[1] > 1
        if (is_logical or is_wide) and isinstance(stored, tirx.Cast):
            stored = stored.value
        value = self.values.typed(stored)
        if variable.type is None and value.type and value.type.kind in _PHYSICAL:
            variable.type = physical_type(self._session.surface, dtype)
        type = variable.type = variable.type or value.type
        if type and (type.is_virtual or type.kind in _PHYSICAL):
            site = (sites.recorded(stored) or SourceCall(Site(self._builder.span))).site
            self._storage.buffers.write(variable, value, site)
        elif value.type == type:
            self._builder.write(variable, value)
        else:
            what = f"this value in `{variable.name}`"
            self._builder.write(variable, self.values.opaque_value(what, [value], type))

    def _intrinsic(self, name: str, node: Any) -> list[Value] | None:
        if name.startswith(VMI_PREFIX):
            function = name.removeprefix(VMI_PREFIX)
            return translate_call(self.values, function, node, self._written(function, node))
        if name in _HINTS:
            return []
        if name == "tirx.assume":
            return self._builder.create("tl.assume").results
        if name.startswith(SIMD_PREFIX):
            function = name.removeprefix(SIMD_PREFIX)
            return simd_call(self.values, function, node, self._written(function, node))
        if name in debug.ASSERTIONS:
            return debug.assertion(self.values, node)
        if name == "tirx.call_extern" and node.args[0].value in debug.PRINTS:
            return debug.print_call(self.values, node)
        if self._simt.is_open and name in self._simt.handlers:
            return self._simt.handlers[name](node)
        if name in self._pipes.handlers:
            return self._pipes.handlers[name](node)
        if name in JUMPS:
            return self._loops.jump(name)
        if name == "tirx.reinterpret":
            return self._reinterpret(node)
        if not name and (kernel := (self._kernels or {}).get(node.op.name_hint)):
            return self._inline(kernel, node.args)
        if name.startswith(_OPERATIONS):  # this op has no rule, and so is counted
            self._builder.create(f"tl.{name.rpartition('.')[2]}")
        return None

    def _inline(self, kernel: Any, arguments: Sequence[Any]) -> list[Value]:
        for parameter, argument in zip(kernel.params, arguments, strict=True):
            self.values.bind(parameter, [value := self.values.value(argument)])
            if str(parameter.dtype) == "handle":
                self._storage.bind(parameter, value)
        self.statement(kernel.body)
        return []

    def _reinterpret(self, node: Any) -> list[Value] | None:
        if self._simt.is_open and (repacked := self.values.reinterpreted(node)):
            return [repacked]
        value, dtype = self.values.typed(node.args[0]), str(node.dtype)
        kind, number = value.type and value.type.kind, number_of(dtype)
        if kind == "vreg":
            arguments = [Argument(value), Argument(split_dtype(dtype)[0])]
            call = Call("vinterpret_cast", arguments, {}, Site(self._builder.span))
            return translate(self._session, call)
        if kind == "physical_vreg" and (type := physical_type(self._session.surface, dtype)):
            return [bitcast(self._session, value, type)] if type.kind == kind else None
        if kind == "scalar" and number and number_of(str(node.args[0].dtype)):
            same = value.type == number.type
            return [value if same else self._builder.value("arith.bitcast", [value], number.type)]
        return None

    def _written(self, function: str, call: Any) -> SourceCall:
        if lines := self._generated:
            is_done = function in ("vstore", "vsts") and len(lines) > 1
            return SourceCall(Site(lines.pop(0) if is_done else lines[0]))
        if written := sites.recorded(call):
            return written
        statement = self._statement
        is_bound = isinstance(statement, tirx.Bind) and statement.value.same_as(call)
        variable = statement.var.name if is_bound else None
        return self._sites.call(function, self._builder.span, variable)


def _is_scalar_variable(buffer: Any) -> bool:
    return bool(buffer.scope() == "local.var" and buffer.dtype.lanes == 1)
