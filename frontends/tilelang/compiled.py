"""Turns a TileLang kernel into a program that can be run and lowered."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import tilelang
from tilelang import tvm
from tilelang.jit import JITImpl

from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.tilelang import verify
from ptoas_check.frontends.tilelang.lowered import Lowered
from ptoas_check.frontends.tilelang.targets import compiler_of
from ptoas_check.frontends.tilelang.tir import sites
from ptoas_check.frontends.tilelang.tir.nodes import (
    VMI_PREFIX,
    callee,
    identity,
    literal,
    nodes_in,
    tirx,
)
from ptoas_check.frontends.tilelang.tir.parallel import explain_refusal, store_lines
from ptoas_check.frontends.tilelang.tir.placement import placement
from ptoas_check.frontends.tilelang.tir.signature import TirSignature, evaluate
from ptoas_check.frontends.tilelang.tir.simd import SIMD_PREFIX
from ptoas_check.frontends.tilelang.tir.simt import SIMT_BLOCK
from ptoas_check.frontends.tilelang.tir.translator import GRID_TAG, Translator
from ptoas_check.validator.diagnostics.error import CannotRunError, IllegalKernelError
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Report, Span
from ptoas_check.validator.ir.core import CORES, Attribute, Program, Verbatim
from ptoas_check.validator.ir.variables import promote_variables
from ptoas_check.validator.settings import Settings, resolve_settings

_TARGET = "a5"
_MODULE: dict[str, Attribute] = {
    "pto.kernel_kind": Verbatim("#pto.kernel_kind<vector>"),
    "pto.target_arch": _TARGET,
}


class Translated(NamedTuple):
    """A kernel as IR, whose function takes the author's parameters and then the dynamic sizes."""

    program: Program
    report: Report
    signature: TirSignature
    #: The number of cores, as a TIR expression of the parameters.
    grid: Any
    #: The settings of the check, with the compiler that the kernel meets.
    settings: Settings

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
        return [sizes.get(identity(symbol), 0) for symbol in self.signature.symbols], cores


def is_kernel(given: object) -> bool:
    return isinstance(given, tirx.PrimFunc | tilelang.JITKernel | JITImpl | Lowered)


def translate(kernel: Any, settings: Settings | None = None) -> Translated:
    """Raises `IllegalKernelError` for an illegal kernel, and for one that cannot be translated."""
    if isinstance(kernel, JITImpl):
        if any(
            parameter.default is parameter.empty
            for parameter in kernel.signature.parameters.values()
        ):
            raise TypeError("this jit function needs arguments: give its `get_tir(...)` of them")
        kernel = specialised(kernel)
    elif isinstance(kernel, tilelang.JITKernel):
        kernel = Lowered(kernel.prim_func, kernel.target, kernel.pass_configs)
    lowered = kernel if isinstance(kernel, Lowered) else Lowered(kernel, _likely_target(kernel))
    function = lowered.function
    settings = settings or resolve_settings(sites.function_span(function).path)
    settings = settings._replace(compiler=compiler_of(lowered.target) or settings.compiler)
    report, regions = verify.check_written(function, settings)
    _raise_errors(settings, report.diagnostics)
    try:
        vectorised = lowered.vectorised
    except Exception as error:
        if faults := explain_refusal(Session(settings, "tilelang"), regions.values(), str(error)):
            raise IllegalKernelError(faults) from error
        raise
    lines = {index: store_lines(region) for index, region in regions.items()}
    if lines:
        (generated,) = verify.functions_of(vectorised)
        more = verify.check_generated(generated, lines, settings)
        report = report._replace(diagnostics=(*report.diagnostics, *more.diagnostics))
    _raise_errors(settings, report.diagnostics)
    program, signature, grid = _program(lowered, lines, settings)
    return Translated(program, report, signature, grid, settings)


def specialised(jit: Any, /, *arguments: Any, **keywords: Any) -> Lowered:
    """The kernel that a call of a jit function would compile."""
    function = jit.get_tir(*arguments, **keywords)
    target = _likely_target(function) if jit.target in (None, "auto") else jit.target
    return Lowered(function, target, jit.pass_configs)


def _likely_target(function: Any) -> str:
    """Code in the style of `T.simd` or SIMT, with no `T.vmi`, is written for `ascend`."""
    nodes = nodes_in(function.body, tirx.Call, tirx.SBlock)
    names = {callee(node) or getattr(node, "name_hint", "") for node in nodes}
    if any(name.startswith(VMI_PREFIX) for name in names):
        return "pto"
    is_physical = SIMT_BLOCK in names or any(name.startswith(SIMD_PREFIX) for name in names)
    return "ascend" if is_physical else "pto"


def _program(
    lowered: Lowered, lines: Mapping[int, list[Span]], settings: Settings
) -> tuple[Program, TirSignature, Any]:
    """Translates the host function, with its one launch inlined."""
    functions = {key.name_hint: it for key, it in lowered.placed.functions.items()}
    (host,) = (
        function for function in functions.values() if function.attrs.get("tirx.is_entry_func")
    )
    session, signature = Session(settings, "tilelang"), TirSignature(host)
    builder, start = session.builder, sites.function_span(lowered.function)
    if (grid := _grid(host, functions)) is None:
        what = "a function that does not launch exactly one kernel"
        raise not_implemented(settings, start, what)
    attributes: dict[str, Attribute] = {"pto.kernel": True}
    if literal(grid) is not None:
        attributes[CORES] = literal(grid)
    builder.span, builder.target = start, _TARGET
    module = builder.region("builtin.module", (), _MODULE)
    with module, builder.function(signature.name, [], attributes):
        translator = Translator(session, lines, functions)
        translator.values.places = placement(lowered.vectorised, lowered.unmerged, lowered.placed)
        translator.values.is_fast_math = bool(lowered.config.get("tl.enable_fast_math"))
        translator.function(host, signature)
    if untranslated := translator.values.untranslated:
        raise not_implemented(settings, *untranslated[0])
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
    if len(launches) != 1 or any(isinstance(node, tirx.For | tirx.While) for node in nodes):
        return None
    kernel, substitute = functions[launches[0].op.name_hint], tirx.stmt_functor.substitute
    grid = tirx.const(1)
    for node in nodes_in(kernel.body, tirx.AttrStmt):
        if node.attr_key == "thread_extent" and node.node.thread_tag == GRID_TAG:
            grid = substitute(node.value, dict(zip(kernel.params, launches[0].args, strict=True)))
    for node in reversed(nodes):
        if isinstance(node, tirx.Bind):
            grid = substitute(grid, {node.var: node.value})
    return grid


def not_implemented(settings: Settings, span: Span, what: str) -> CannotRunError:
    refusal = diagnostic(settings.load_rules(), "not-implemented", span, reason=what)
    return CannotRunError([refusal._replace(help="run this kernel on a device")])
