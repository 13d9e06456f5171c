"""Turns a TileLang kernel into a program that can be run and lowered.

TileLang's own passes come first. After them, copies are DMA, buffers have addresses, flags are in
place and `T.Parallel` loops are VMI ops.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import tilelang
from tilelang import tvm
from tilelang.backend.target import determine_target
from tilelang.jit import JITImpl
from tilelang.transform.pass_config import normalize_pass_configs

from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.tilelang import verify
from ptoas_check.frontends.tilelang.tir import sites
from ptoas_check.frontends.tilelang.tir.nodes import identity, literal, nodes_in, tirx
from ptoas_check.frontends.tilelang.tir.parallel import VECTORISER, explain_refusal, store_lines
from ptoas_check.frontends.tilelang.tir.signature import Signature, evaluate
from ptoas_check.frontends.tilelang.tir.translator import GRID_TAG, Translator
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Report, Span
from ptoas_check.validator.ir.core import Attribute, Program, Verbatim
from ptoas_check.validator.ir.variables import promote_variables
from ptoas_check.validator.settings import Settings, resolve_settings

#: This pass hides the author's parameters behind a calling convention.
_PACKER = "tl.MakePackedAPI"
_TARGET = "a5"
_MODULE: dict[str, Attribute] = {
    "pto.kernel_kind": Verbatim("#pto.kernel_kind<vector>"),
    "pto.target_arch": _TARGET,
}
_PASS_CONFIGS = "tilelang_pass_configs"
_CORES = "ptoas_check.cores"


class Lowered:
    """A function, and what TileLang's passes make of it. Their errors pass through."""

    def __init__(self, function: Any, pass_configs: Mapping[str, Any] | None = None) -> None:
        self.function = function
        self.stages: dict[str, Any] = {}
        own = function.attrs.get(_PASS_CONFIGS, {}) if function.attrs else {}
        config = normalize_pass_configs({**own, **(pass_configs or {})})
        target = determine_target("pto", return_object=True)
        instruments = [_Recorder(self.stages)]
        with tvm.transform.PassContext(opt_level=3, config=config, instruments=instruments), target:
            self.artifact = tilelang.lower(function, target=target)


@tvm.ir.instrument.pass_instrument
class _Recorder:
    def __init__(self, stages: dict[str, Any]) -> None:
        self._stages = stages

    def run_before_pass(self, module: Any, info: Any) -> None:
        if info.name == _PACKER:
            self._stages[_PACKER] = module

    def run_after_pass(self, module: Any, info: Any) -> None:
        if info.name == VECTORISER:
            self._stages[VECTORISER] = module


class Translated(NamedTuple):
    """The function takes the author's parameters in order, and then the variables of shapes."""

    program: Program
    report: Report
    signature: Signature
    #: How many cores run it, in terms of its parameters.
    grid: Any

    @property
    def arity(self) -> int:
        return len(self.signature.parameters)

    @property
    def strided(self) -> set[int]:
        return self.signature.strided

    def bind(self, arguments: Sequence[Any]) -> tuple[list[int], int]:
        """The arguments that follow the author's, and the number of cores."""
        sizes = self.signature.sizes(arguments)
        if (cores := evaluate(self.grid, sizes)) is None:
            raise ValueError(f"the arguments do not settle the grid, `{self.grid}`")
        # A variable that only absent tensors have is 0, as in TileLang.
        return [sizes.get(identity(each), 0) for each in self.signature.symbols], cores


def is_kernel(given: object) -> bool:
    return isinstance(given, tirx.PrimFunc | tilelang.JITKernel | JITImpl | Lowered)


def translate(kernel: Any, settings: Settings | None = None) -> Translated:
    """Raises `IllegalKernelError` for an illegal kernel, and for one that cannot be translated."""
    if isinstance(kernel, JITImpl):
        if any(each.default is each.empty for each in kernel.signature.parameters.values()):
            raise TypeError("this jit function needs arguments: give its `get_tir(...)` of them")
        kernel = specialised(kernel)
    function, _ = _function_of(kernel)
    settings = settings or resolve_settings(sites.function_span(function).path)
    report, regions = verify.check_written(function, settings)
    _raise_errors(settings, report.diagnostics)
    try:
        lowered = kernel if isinstance(kernel, Lowered) else _lowered(kernel)
    except Exception as error:
        if found := explain_refusal(Session(settings, "tilelang"), regions.values(), str(error)):
            raise IllegalKernelError(found) from error
        raise
    lines = {index: store_lines(region) for index, region in regions.items()}
    if lines:
        (vectorised,) = verify.functions_of(lowered.stages[VECTORISER])
        more = verify.check_generated(vectorised, lines, settings)
        report = report._replace(diagnostics=(*report.diagnostics, *more.diagnostics))
    _raise_errors(settings, report.diagnostics)
    program, signature, grid = _program(lowered, lines, settings)
    return Translated(program, report, signature, grid)


def specialised(jit: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """The function that a call would compile, with the jit function's pass configuration."""
    function = jit.get_tir(*arguments, **keywords)
    configs = {**function.attrs.get(_PASS_CONFIGS, {}), **(jit.pass_configs or {})}
    return function.with_attr(_PASS_CONFIGS, configs) if configs else function


@lru_cache(maxsize=8)
def _lowered(kernel: Any) -> Lowered:
    """Cached, since the passes take far longer than a run and tests run a kernel many times."""
    return Lowered(*_function_of(kernel))


def _function_of(kernel: Any) -> tuple[Any, Mapping[str, Any] | None]:
    if isinstance(kernel, Lowered):
        return kernel.function, None
    if isinstance(kernel, tilelang.JITKernel):
        return kernel.prim_func, kernel.pass_configs
    return kernel, None


def _program(
    lowered: Lowered, lines: Mapping[int, list[Span]], settings: Settings
) -> tuple[Program, Signature, Any]:
    """The host function, with its one launch inlined."""
    functions = {key.name_hint: it for key, it in lowered.stages[_PACKER].functions.items()}
    (host,) = (each for each in functions.values() if each.attrs.get("tirx.is_entry_func"))
    session, signature = Session(settings, "tilelang"), Signature(host)
    builder, start = session.builder, sites.function_span(lowered.function)
    if (grid := _grid(host, functions)) is None:
        what = "a function that does not launch exactly one kernel"
        raise _not_implemented(settings, start, what)
    attributes: dict[str, Attribute] = {"pto.kernel": True}
    if literal(grid) is not None:
        attributes[_CORES] = literal(grid)
    builder.span, builder.target = start, _TARGET
    module = builder.region("builtin.module", (), _MODULE)
    with module, builder.function(signature.name, [], attributes):
        translator = Translator(session, lines, functions)
        translator.function(host, signature)
    if untranslated := translator.values.untranslated:
        raise _not_implemented(settings, *untranslated[0])
    session.flush(partial(_raise_errors, settings))
    promote_variables(builder.top)
    return Program(sites.source_at(start), [builder.top.operations]), signature, grid


def _raise_errors(settings: Settings, diagnostics: Sequence[Diagnostic]) -> None:
    """Stops early at an error that is never waived. The backend decides on the others."""
    errors = (it for it in diagnostics if it.severity == "error" and not it.versions)
    if not all(settings.load_rules().may_be_waived(it.code) for it in errors):
        raise IllegalKernelError(diagnostics)


def _grid(host: Any, functions: Mapping[str, Any]) -> Any:
    """The number of cores of the one launch, in terms of the host's parameters."""
    nodes = nodes_in(host.body, tirx.Bind, tirx.Call, tirx.For, tirx.While)
    launches = [it for it in nodes if isinstance(getattr(it, "op", None), tvm.ir.GlobalVar)]
    if len(launches) != 1 or any(isinstance(each, tirx.For | tirx.While) for each in nodes):
        return None
    kernel, substitute = functions[launches[0].op.name_hint], tirx.stmt_functor.substitute
    grid = tirx.const(1)
    for each in nodes_in(kernel.body, tirx.AttrStmt):
        if each.attr_key == "thread_extent" and each.node.thread_tag == GRID_TAG:
            grid = substitute(each.value, dict(zip(kernel.params, launches[0].args, strict=True)))
    for each in reversed(nodes):
        if isinstance(each, tirx.Bind):
            grid = substitute(grid, {each.var: each.value})
    return grid


def _not_implemented(settings: Settings, span: Span, what: str) -> IllegalKernelError:
    found = diagnostic(settings.load_rules(), "not-implemented", span, reason=what)
    return IllegalKernelError([found._replace(help="run this kernel on a device")])
