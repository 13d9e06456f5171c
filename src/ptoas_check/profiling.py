"""`profile`, for IR and for Python kernels. docs/profile.md describes it."""

from collections.abc import Callable, Mapping
from typing import Any

from ptoas_check.backend.errors import ArgumentError, importing_extra
from ptoas_check.backend.kernel import Kernel, argument_name, is_buffer
from ptoas_check.backend.profile.model import Profile
from ptoas_check.backend.vpto.program import lower_to_vpto
from ptoas_check.rules.errors import did_you_mean
from ptoas_check.running import Checked, Executable, as_python_warnings, checked
from ptoas_check.validator.analysis.effects import effects_of, is_logical
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.settings import Settings

__all__ = ["Profile", "Profiler", "profile"]

#: The bytes behind a made-up pointer that has no shape. Pages that stay untouched cost nothing.
_POINTER_BYTES = 1 << 28
_PURPOSE = "profiling a kernel"
_LOWERED = "VMI is timed as `ptoas-check lower` lowers it. PTOAS may choose other instructions."
_MADE_UP = "Inputs that were not given are zeros. If their values matter, give real ones."


def profile(
    kernel: object,
    *arguments: Any,
    entry: str | None = None,
    cores: int | None = None,
    sizes: Mapping[str, int] | None = None,
    settings: Settings | None = None,
) -> Profile:
    """Runs anything that `run` takes, and estimates where its cycles and its UB go.

    Without `arguments`, they are made up from the signature. `sizes` then gives each dynamic size
    and integer parameter by its name.
    """
    profiler = Profiler(checked(kernel, settings), entry)
    if arguments and sizes:
        raise ArgumentError("`sizes` is for made-up arguments; the arrays give their own sizes")
    if arguments:
        return profiler.run(*arguments, cores=cores)
    positions = {(value.name or "").lstrip("%"): at for at, value in enumerate(profiler.declared)}
    for name in (sizes or {}).keys() - positions.keys():
        raise ArgumentError(f"the kernel has no size `{name}`{did_you_mean(name, positions)}")
    given = {positions[name]: size for name, size in (sizes or {}).items()}
    return profiler.run_made_up(given, 'sizes={{"{}": ...}}', cores=cores)


class Profiler:
    """Profiles the launches of one kernel. It lowers the kernel's program in place."""

    def __init__(
        self,
        checked: Checked,
        entry: str | None = None,
        warn: Callable[[Report], None] = as_python_warnings,
    ) -> None:
        self._kernel, self._grid = checked.kernel, checked.grid
        function = self._kernel.entry_function(entry)
        if self._kernel.is_a2a3(function):
            raise ArgumentError("there are cycle figures only for A5, and this kernel is for A2/A3")
        self._notes = _lower_if_needed(self._kernel)
        self._executable = Executable(checked, entry, warn)
        #: The kernel's parameters, and then its dynamic sizes.
        self.declared = function.body.arguments

    def run(self, *arguments: Any, **options: Any) -> Profile:
        """Takes the options of `Executable.run`. The run looks for no race or unwritten memory."""
        with importing_extra(_PURPOSE):
            from ptoas_check.backend.profile.recorder import Recorder
            from ptoas_check.backend.profile.summary import summarise

        recorder = Recorder()
        self._executable.run(*arguments, observers=[recorder], checks=False, **options)
        return summarise(recorder, self._notes)

    def run_made_up(self, given: Mapping[int, Any], way: str, **options: Any) -> Profile:
        """Makes up the arguments that `given` lacks. `way` formats how a number can be given."""
        positions = range(len(self._executable.parameters))
        try:
            arguments = [given[at] if at in given else self._made_up(at, given) for at in positions]
        except KeyError as missing:
            (name,) = missing.args
            raise ArgumentError(f"`{name}` is not known; give it with {way.format(name)}") from None
        notes = () if all(at in given for at in positions) else (_MADE_UP,)
        try:
            result = self.run(*arguments, in_place=True, **options)
        except IllegalKernelError as error:
            noted = [fault._replace(notes=(*fault.notes, *notes)) for fault in error.diagnostics]
            raise type(error)(noted, error.source) from None
        return result._replace(notes=(*result.notes, *notes))

    def _made_up(self, position: int, given: Mapping[int, Any]) -> Any:
        """Raises `KeyError` for an integer that is needed, since it may set a trip count."""
        with importing_extra(_PURPOSE):
            import numpy as np

        parameter, layout = self.declared[position], None
        if not is_buffer(parameter.type):
            if parameter.type and self._kernel.hardware.element(parameter.type.element).is_float:
                return 1.0
            raise KeyError((parameter.name or str(position)).lstrip("%"))
        if signature := getattr(self._grid, "signature", None):
            numbers = {at: value for at, value in given.items() if isinstance(value, int)}
            layout = signature.tensor_layout(position, numbers)
        shape, strides, itemsize = layout or ([_POINTER_BYTES], [1], 1)
        if min(shape, default=0) < 0:
            raise ArgumentError(f"{argument_name(position, parameter)} would have a negative size")
        size = max(map(int.__mul__, shape, strides), default=itemsize)
        return np.ndarray(shape, f"u{itemsize}", np.zeros(size, np.uint8), strides=strides)


def _lower_if_needed(kernel: Kernel) -> list[str]:
    """Lowers VMI, and forms the scopes that a program leaves to PTOAS. Returns notes on that."""
    rules, ops = kernel.hardware.rules, kernel.program.walk()
    has_vmi = any(is_logical(op, rules) for op in ops)
    scopes = {effects.scope for op in ops if (effects := effects_of(op, rules))}
    if has_vmi or ("inside" in scopes and scopes.isdisjoint(("opens", "isolates"))):
        with kernel.reporting_faults():
            kernel.program = lower_to_vpto(kernel)
    return [_LOWERED] * has_vmi
