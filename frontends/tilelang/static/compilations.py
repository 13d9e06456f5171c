"""Works out from the source how a kernel is compiled: for which target, and with what scheduler."""

import ast
import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from ptoas_check.frontends.common.syntax import called_name
from ptoas_check.frontends.static.findings import Trace
from ptoas_check.frontends.static.functions import PyFunction
from ptoas_check.frontends.static.objects import Invocation
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.tilelang.targets import COMPILERS
from ptoas_check.validator.settings import ANY_COMPILER, ASCEND
from ptoas_check.validator.sync.analysis import SCHEDULED

#: The functions of TileLang that compile their first argument, and their keywords that say how.
_COMPILING = ("lower", "compile", "par_compile", "JITKernel")
_OPTIONS = ("target", "execution_backend", "pass_configs")


class Compilation(NamedTuple):
    compiler: str = ANY_COMPILER
    #: Whether the source names the target. If not, a kernel that uses VMI is taken for `pto`.
    is_named: bool = False
    #: Whether the source turns TileLang's scheduler off, and so has all the flags itself.
    is_manual: bool = False


def turns_scheduler_off(configs: object) -> bool:
    return isinstance(configs, dict) and configs.get("tl.enable_auto_schedule") in (False,)


def schedule(trace: Trace, is_scheduled: bool) -> None:
    """Says whether TileLang may yet place flags in the code of a trace."""
    function = trace.module.operations[0]
    function.attributes = {**function.attributes, SCHEDULED: is_scheduled}


def _compilation(target: object, backend: object, configs: object) -> Compilation:
    is_named = target not in (None, "auto")
    if not is_named:
        target = os.environ.get("TILELANG_DEFAULT_TARGET", "auto").replace("auto", "ascend")
    compiler = COMPILERS.get(target) if isinstance(target, str) else None
    if compiler == ASCEND and backend is not None:
        compiler = COMPILERS.get(backend, ASCEND) if isinstance(backend, str) else None
    is_manual = turns_scheduler_off(configs)
    return Compilation(compiler or ANY_COMPILER, is_named and bool(compiler), is_manual)


class Compilations:
    def __init__(self, machine: PyMachine) -> None:
        self._machine = machine

    def of_jit(self, function: PyFunction, options: Invocation) -> Compilation:
        own = _compilation(*(options.argument(None, name, None) for name in _OPTIONS))
        # The file may take the function out of its `jit` wrapper, and lower it for another target.
        others = () if own.is_named else self._for(function)
        is_agreed = all(other.compiler == own.compiler for other in others)
        return own if is_agreed else own._replace(compiler=ANY_COMPILER)

    def of_function(self, function: PyFunction) -> Compilation:
        """What all the file's compilations of a `prim_func` agree on. It is built before them."""
        agreed: dict[str, Any] = {}
        for field in Compilation._fields:
            if len(values := {getattr(other, field) for other in self._for(function)}) == 1:
                agreed[field] = values.pop()
        return Compilation(**agreed)

    def _for(self, function: PyFunction) -> list[Compilation]:
        """The calls that name the function or its factory; else those that name no function."""
        makers = (node for node, _ in self._machine.stack if isinstance(node, ast.FunctionDef))
        names = {function.name, *(node.name for node in makers)}
        named = [compilation for functions, compilation in self._calls if functions & names]
        return named or [compilation for functions, compilation in self._calls if not functions]

    @cached_property
    def _calls(self) -> list[tuple[set[str], Compilation]]:
        """For each call that compiles: the functions that it names, and how it compiles."""
        index, calls = self._machine.file.index, []
        defined = {node.name for node in index.of(ast.FunctionDef)}
        for call in index.of(ast.Call):
            if called_name(call) in _COMPILING and call.args and _is_tilelangs(call.func):
                names = {node.id for node in ast.walk(call.args[0]) if isinstance(node, ast.Name)}
                calls.append((names & defined, self._of_call(call, index.enclosing(call))))
        return calls

    def _of_call(self, call: ast.Call, enclosing: Iterable[ast.AST]) -> Compilation:
        keywords = {"pass_configs": _context_config(enclosing), **_keywords(call)}
        if "**" in keywords or len(call.args) > 1:
            return Compilation()
        return _compilation(*(self._constant(keywords.get(name)) for name in _OPTIONS))

    def _constant(self, node: ast.expr | None) -> object:
        """The value of a literal, or of a name that the file binds only once; else the node."""
        index = self._machine.file.index
        if isinstance(node, ast.Name) and all(arg.arg != node.id for arg in index.of(ast.arg)):
            match [index.parents[store] for store in index.stores[node.id]]:
                case [ast.Assign(value=assigned)]:
                    node = assigned
        if isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
            return {_config_key(key): getattr(value, "value", None) for key, value in pairs if key}
        return node.value if isinstance(node, ast.Constant) else node


def _context_config(enclosing: Iterable[ast.AST]) -> ast.expr | None:
    """The `config` of the innermost `with PassContext(...)` among these nodes."""
    items = (item for node in enclosing if isinstance(node, ast.With) for item in node.items)
    calls = (item.context_expr for item in items if isinstance(item.context_expr, ast.Call))
    contexts = (call for call in calls if called_name(call) == "PassContext")
    return next(filter(None, (_keywords(call).get("config") for call in contexts)), None)


def _keywords(call: ast.Call) -> dict[str, ast.expr]:
    return {keyword.arg or "**": keyword.value for keyword in call.keywords}


def _config_key(key: ast.expr) -> object:
    return config_key(key.attr) if isinstance(key, ast.Attribute) else getattr(key, "value", None)


def config_key(member: str) -> str:
    """The text that a member of `PassConfigKey` stands for."""
    return member.lower().replace("_", ".", 1)


def _is_tilelangs(function: ast.expr) -> bool:
    """Whether a callee may be TileLang's, unlike `re.compile`."""
    return isinstance(function, ast.Name) or ast.unparse(function).startswith(("tilelang.", "tl."))
