"""Turns a TileLang kernel into a program that can be run and lowered."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tilelang
from tilelang import tvm
from tilelang.ascend import debug
from tilelang.jit import JITImpl

from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import KernelWarning
from ptoas_check.frontends.tilelang.lowered import Lowered
from ptoas_check.frontends.tilelang.targets import compiler_of
from ptoas_check.frontends.tilelang.tir import nodes, sites
from ptoas_check.frontends.tilelang.tir.debug import ASSERTIONS
from ptoas_check.frontends.tilelang.tir.nodes import has_call, literal, nodes_in, tirx
from ptoas_check.frontends.tilelang.tir.signature import TirSignature, evaluate
from ptoas_check.frontends.tilelang.tir.simt import SIMT_BLOCK
from ptoas_check.frontends.tilelang.tir.translator import GRID_TAG
from ptoas_check.frontends.tilelang.verify import KernelCheck, functions_of
from ptoas_check.validator.diagnostics.error import CannotRunError, IllegalKernelError
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Report, Span
from ptoas_check.validator.ir import CORES, Attribute, Program, Verbatim
from ptoas_check.validator.ir.variables import promote_variables
from ptoas_check.validator.settings import Settings, resolve_settings

_TARGET = "a5"
_LOST_ASSERTION = (
    "ptoas-check: this assertion is not checked, since TileLang saw no device and left it out; "
    "define the kernel inside `simulate()`, or in a `jit` function"
)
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

    def bind(self, arguments: Sequence[Any]) -> tuple[list[int], int]:
        """The arguments that follow the author's, and the number of cores."""
        sizes = self.signature.sizes(arguments)
        if (cores := evaluate(self.grid, sizes)) is None:
            raise ValueError(f"the arguments do not settle the grid, `{self.grid}`")
        # A variable that only absent tensors have is 0, as in TileLang.
        return [sizes.get(symbol, 0) for symbol in self.signature.symbols], cores


def is_kernel(given: object) -> bool:
    return isinstance(given, tirx.PrimFunc | tilelang.JITKernel | JITImpl | Lowered)


def translate(kernel: Any, settings: Settings | None = None) -> Translated:
    """Raises `IllegalKernelError` for an illegal kernel, and for one that cannot be translated."""
    lowered = _lowered(kernel)
    settings = settings or resolve_settings(sites.function_span(lowered.function).path)
    settings = settings._replace(compiler=compiler_of(lowered.target) or settings.compiler)
    check = KernelCheck(lowered.function, settings)
    report = check.written()
    _raise_errors(settings, report.diagnostics)
    try:
        (vectorised,) = functions_of(lowered.stage("vectorised"))
    except Exception as error:
        if faults := check.explain(error):
            raise IllegalKernelError(faults) from error
        raise
    if check.regions:
        more = check.generated(vectorised).diagnostics
        report = report._replace(diagnostics=(*report.diagnostics, *more))
        _raise_errors(settings, report.diagnostics)
    _warn_of_lost_assertion(check)
    return _with_launch_inlined(lowered, check, report)


def _warn_of_lost_assertion(check: KernelCheck) -> None:
    span = sites.sure_call(check.start, "device_assert")
    if span and not has_call(check.function.body, *ASSERTIONS):
        warnings.warn_explicit(_LOST_ASSERTION, KernelWarning, span.path, span.line)


def _lowered(kernel: Any) -> Lowered:
    if isinstance(kernel, tilelang.JITKernel):
        return Lowered(kernel.prim_func, kernel.target, kernel.pass_configs)
    if not isinstance(kernel, JITImpl):
        return kernel if isinstance(kernel, Lowered) else Lowered(kernel, _likely_target(kernel))
    if any(taken.default is taken.empty for taken in kernel.signature.parameters.values()):
        raise TypeError("this jit function needs arguments: give its `get_tir(...)` of them")
    return specialised(kernel)


def keep_assertions(patches: Patches) -> None:
    """TileLang looked for a device when it was imported. Without one it leaves out assertions."""
    patches.replace(debug, "_IS_ASCEND_AVAILABLE", True)


def specialised(jit: Any, /, *arguments: Any, **keywords: Any) -> Lowered:
    """The kernel that a call of a jit function would compile."""
    with Patches() as patches:
        keep_assertions(patches)
        function = jit.get_tir(*arguments, **keywords)
    target = _likely_target(function) if jit.target in (None, "auto") else jit.target
    return Lowered(function, target, jit.pass_configs)


def _likely_target(function: Any) -> str:
    """Code in the style of `T.simd` or SIMT, with no `T.vmi`, is written for `ascend`."""
    has_simt = any(block.name_hint == SIMT_BLOCK for block in nodes_in(function.body, tirx.SBlock))
    is_physical = has_simt or has_call(function.body, nodes.SIMD_PREFIX)
    return "ascend" if is_physical and not has_call(function.body, nodes.VMI_PREFIX) else "pto"


def _with_launch_inlined(lowered: Lowered, check: KernelCheck, report: Report) -> Translated:
    """Translates the host function, which must launch one kernel."""
    translator, settings = check.translator(), check.settings
    host, builder = translator.load_kernels(lowered.stage), translator.session.builder
    if (grid := _grid(host, translator.kernels)) is None:
        what = "a function that does not launch exactly one kernel"
        raise not_implemented(settings, check.start, what)
    cores = {} if literal(grid) is None else {CORES: literal(grid)}
    builder.target = _TARGET
    translator.values.is_fast_math = bool(lowered.config.get("tl.enable_fast_math"))
    with builder.region("builtin.module", (), _MODULE):
        signature = translator.function(host, {"pto.kernel": True, **cores})
    if untranslated := translator.values.untranslated:
        raise not_implemented(settings, *untranslated[0])
    _raise_errors(settings, translator.session.flush())
    promote_variables(builder.top)
    program = Program(sites.source_at(check.start), [builder.top.operations])
    return Translated(program, report, signature, grid, settings)


def _raise_errors(settings: Settings, diagnostics: Sequence[Diagnostic]) -> None:
    """Stops early at an error that is never waived. The backend decides on the others."""
    errors = (fault for fault in diagnostics if fault.severity == "error" and not fault.versions)
    if not all(settings.load_rules().may_be_waived(fault.code) for fault in errors):
        raise IllegalKernelError(diagnostics)


def _grid(host: Any, functions: Mapping[str, Any]) -> Any:
    """The number of cores of the one launch, in terms of the host's parameters."""
    parts = nodes_in(host.body, tirx.Bind, tirx.Call, tirx.For, tirx.While)
    launches = [node for node in parts if isinstance(getattr(node, "op", None), tvm.ir.GlobalVar)]
    if len(launches) != 1 or any(isinstance(node, tirx.For | tirx.While) for node in parts):
        return None
    kernel, substitute = functions[launches[0].op.name_hint], tirx.stmt_functor.substitute
    grid = tirx.const(1)
    for node in nodes_in(kernel.body, tirx.AttrStmt):
        if node.attr_key == "thread_extent" and node.node.thread_tag == GRID_TAG:
            grid = substitute(node.value, dict(zip(kernel.params, launches[0].args, strict=True)))
    for node in reversed(parts):
        if isinstance(node, tirx.Bind):
            grid = substitute(grid, {node.var: node.value})
    return grid


def not_implemented(settings: Settings, span: Span, what: str) -> CannotRunError:
    refusal = diagnostic(settings.load_rules(), "not-implemented", span, reason=what)
    return CannotRunError([refusal._replace(help="run this kernel on a device")])
