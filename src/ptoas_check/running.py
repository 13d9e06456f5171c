"""`run` and `lower`, for IR and for Python kernels. docs/running.md describes them."""

import operator
import os
import sys
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ptoas_check.backend.errors import ArgumentError, importing_extra
from ptoas_check.backend.interpreter.options import MAX_STEPS
from ptoas_check.backend.kernel import Kernel, is_buffer
from ptoas_check.backend.lowering import FORMS, Form, lowered
from ptoas_check.frontends.ptodsl import compiled as ptodsl
from ptoas_check.frontends.runtime.reporter import KernelWarning
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.diagnostics.render.text import plain_text
from ptoas_check.validator.ir import Value
from ptoas_check.validator.settings import Settings, resolve_settings
from ptoas_check.validator.source import (
    Source,
    UnreadableError,
    is_python,
    is_text,
    source_of,
    with_bytes_escaped,
)
from ptoas_check.validator.text import check_source

if TYPE_CHECKING:
    from ptoas_check.frontends.tilelang.compiled import Translated


class NotAKernelError(TypeError):
    """An object of a kind that cannot be run."""


class Checked(NamedTuple):
    """A kernel that has passed the check. Only one from TileLang has a `grid`."""

    kernel: Kernel
    grid: "Translated | None" = None


def run(
    kernel: object,
    *arguments: Any,
    entry: str | None = None,
    cores: int | None = None,
    max_steps: int = MAX_STEPS,
    poison: bool = True,
    trap_nan: bool = False,
    settings: Settings | None = None,
) -> tuple[Any, ...]:
    """Runs IR text, the file at a path, or a TileLang or PTODSL kernel on the CPU.

    Give an array or a tensor for each pointer argument and a number for each scalar. They are left
    as they are; the result holds what each array has become, with the same type and shape.
    """
    loaded = load(kernel, entry=entry, settings=settings)
    return loaded.run(
        *arguments, cores=cores, max_steps=max_steps, poison=poison, trap_nan=trap_nan
    )


def lower(kernel: object, *, emit: Form | None = None, settings: Settings | None = None) -> str:
    """Lowers anything that `run` takes: by default to "ub" for A2/A3, and else to "vpto"."""
    if emit not in (None, *FORMS):
        raise ValueError(f"emit cannot be {emit!r}; choose from {', '.join(map(repr, FORMS))}")
    return with_bytes_escaped(lowered(checked(kernel, settings).kernel, emit))


def checked(kernel: object, settings: Settings | None) -> Checked:
    """Checks anything that `run` takes. Raises `IllegalKernelError` if it has an error."""
    if isinstance(kernel, Source):
        source = kernel
    elif isinstance(kernel, str | os.PathLike):
        source = source_of(kernel, "<text>")
        settings = settings or resolve_settings(None if is_text(kernel) else source.path)
    else:
        return _from_python(kernel, settings)
    if is_python(source.path):
        raise UnreadableError(f"{source.path} is Python; import it, and give the kernel itself")
    settings = settings or resolve_settings()
    return Checked(Kernel(*check_source(source, settings), settings))


def _from_python(kernel: object, settings: Settings | None) -> Checked:
    if hasattr(kernel, "mlir_text"):
        program, report = ptodsl.translate(kernel, settings)
        path = next((function.span.path for function in program.functions), None)
        return Checked(Kernel(program, report, settings or resolve_settings(path), "ptodsl"))
    if "tilelang" in sys.modules:  # else it is not one, and the import would take seconds
        from ptoas_check.frontends.tilelang import compiled as tilelang

        if tilelang.is_kernel(kernel):
            made = tilelang.translate(kernel, settings)
            return Checked(Kernel(made.program, made.report, made.settings, "tilelang"), made)
    kinds = "IR text, a path, or a TileLang or PTODSL kernel"
    raise NotAKernelError(f"the kernel must be {kinds}, not of the type `{type(kernel).__name__}`")


class Executable:
    """A checked kernel that can run many times. Each warning is delivered once."""

    def __init__(self, checked: Checked, entry: str | None, warn: Callable[[Report], None]) -> None:
        self._kernel, self._grid, self._warn = checked.kernel, checked.grid, warn
        self._delivered: set[tuple[object, ...]] = set()
        self._deliver(self._kernel.report)
        self._function = self._kernel.entry_function(entry)

    @property
    def parameters(self) -> list[Value]:
        """The parameters that the caller gives; TileLang adds others for dynamic sizes."""
        count = len(self._grid.signature.parameters) if self._grid else None
        return self._function.body.arguments[:count]

    def run(
        self, *arguments: Any, in_place: bool = False, cores: int | None = None, **launch: Any
    ) -> tuple[Any, ...]:
        """Runs the kernel. With `in_place`, it writes to the caller's arrays, as on a device.

        The other keywords are those of `execute`.
        """
        with importing_extra("running a kernel"):
            from ptoas_check.backend.interpreter.arguments import copied
            from ptoas_check.backend.interpreter.launch import execute

        if cores is not None and (cores := operator.index(cores)) < 1:
            raise ArgumentError(f"the number of cores must be positive, not {cores}")
        given, sizes = list(arguments), list[int]()
        if not in_place:
            strided = self._grid.signature.strided if self._grid else ()
            given = [copied(argument, at in strided) for at, argument in enumerate(given)]
        if self._grid:
            try:
                sizes, grid = self._grid.bind(given)
            except ValueError as error:
                raise ArgumentError(str(error)) from None
            if cores not in (None, grid):
                raise ArgumentError(f"the kernel has a grid of {grid}, so it cannot run on {cores}")
            cores = grid
        report = execute(self._kernel, self._function, given + sizes, cores=cores, **launch)
        if not report.ok:
            raise IllegalKernelError(report.diagnostics, report.source)
        self._deliver(report)
        pairs = zip(given, self.parameters, strict=True)
        return tuple(array for array, parameter in pairs if is_buffer(parameter.type))

    def _deliver(self, report: Report) -> None:
        keyed = [((fault.code, fault.span, fault.value), fault) for fault in report.diagnostics]
        new = tuple(fault for key, fault in keyed if key not in self._delivered)
        self._delivered.update(key for key, _ in keyed)
        self._warn(report._replace(diagnostics=new))


def as_python_warnings(report: Report) -> None:
    for diagnostic in report.diagnostics:
        text = plain_text(report._replace(diagnostics=(diagnostic,), unchecked=())).rstrip()
        warnings.warn_explicit(f"\n{text}", KernelWarning, diagnostic.span.path, diagnostic.line)


def load(
    kernel: object, *, entry: str | None = None, settings: Settings | None = None
) -> Executable:
    """Checks a kernel for many runs, whose warnings become Python warnings."""
    return Executable(checked(kernel, settings), entry, as_python_warnings)
