"""Finds a running call in the user's source, from Python's frames."""

import ast
import linecache
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter
from types import CodeType, FrameType
from typing import NamedTuple

from ptoas_check.frontends.common.calls import Argument, NamedElement, Site
from ptoas_check.frontends.common.syntax import PythonFile, called_name, callers
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.source import normalised

#: The packages whose frames can lie between two frames of the user's kernel.
FRONTEND_PACKAGES = ("ptodsl", "ptoas", "tilelang", "tvm", "tvm_ffi")
_PASSED_OVER = (*FRONTEND_PACKAGES, "ptoas_check", "contextlib", "functools")
_CHOICES = (int, str, NamedElement)
_RUNNERS = ("_pytest.", "pluggy.", "IPython.", "ptoas_check.cli")


class SourceCall(NamedTuple):
    """A call in the source. `node` is `None` if only the line is known."""

    site: Site
    file: "IndexedFile | None" = None
    node: ast.Call | None = None

    def argument(self, value: object, key: int | str) -> Argument:
        """Adds what the author wrote for the argument at a position, or of a name."""
        if not (self.file and self.node):
            return Argument(value)
        nodes: dict[object, ast.expr] = {named.arg: named.value for named in self.node.keywords}
        if not any(isinstance(argument, ast.Starred) for argument in self.node.args):
            nodes.update(enumerate(self.node.args))
        node = nodes.get(key)
        origin = self.file.choice(node, value) if node and isinstance(value, _CHOICES) else None
        return Argument(value, self.file.short_text(node) if node else None, origin)

    def is_written(self, function: str) -> bool:
        """Whether the source calls `function` here. A frontend's rewrite adds calls of its own."""
        return self.node is not None and called_name(self.node) == function


class IndexedFile(PythonFile):
    """A Python file, in which a running call, a loop or an assignment can be found by its line."""

    def __init__(self, path: str, text: str) -> None:
        super().__init__(path, text)
        #: The calls that cover each line, from left to right.
        self.calls_on: defaultdict[int, list[ast.Call]] = defaultdict(list)
        for call in sorted(self.index.of(ast.Call), key=attrgetter("lineno", "col_offset")):
            for line in range(call.lineno, (call.end_lineno or 0) + 1):
                self.calls_on[line].append(call)
        # The frontends compile a function again without its indent, which shifts its columns.
        self._indents = {0, *(function.col_offset for function in self.index.of(ast.FunctionDef))}

    def names_for(self, call: ast.Call) -> tuple[str | None, ...]:
        match parent := self.index.parents[call]:
            case ast.Assign([target, *_]) | ast.AnnAssign(target) | ast.NamedExpr(target):
                return self.assigned_names(target) if parent.value is call else ()
        return ()

    def enclosing_loop(self, line: int, counter: str) -> ast.For | None:
        """Returns the innermost loop over `counter` that holds a line."""
        holders = map(self.index.parents.get, self.index.stores[counter])
        loops = (loop for loop in holders if isinstance(loop, ast.For))
        around = (loop for loop in loops if loop.lineno <= line <= (loop.end_lineno or 0))
        return max(around, key=self.span, default=None)

    def last_assignment(self, line: int, name: str) -> ast.Name | None:
        """Returns the last assignment to `name` that is not past a line."""
        earlier = (store for store in self.index.stores[name] if store.lineno <= line)
        return max(earlier, key=self.span, default=None)

    def written(self, call: ast.Call) -> SourceCall:
        return SourceCall(Site(self.span(call), self.names_for(call)), self, call)

    def running_call(self, frame: FrameType, function: str | None) -> ast.Call | None:
        candidates = self.calls_on[frame.f_lineno]
        positions = _positions(frame.f_code)
        first, last, start, end = positions[frame.f_lasti // 2] if positions else (None,) * 4
        if start is None or end is None:  # Python 3.10 keeps no columns
            named = [call for call in candidates if called_name(call) == function]
            on_line = [call for call in candidates if call.lineno == frame.f_lineno]
            return next(iter(named[::-1] if len(on_line) < 2 and named else named or on_line), None)
        for call in candidates:
            shift = (call.end_col_offset or 0) - end
            starts_alike = call.lineno != first or call.col_offset - start == shift
            if call.end_lineno == last and shift in self._indents and starts_alike:
                return call
        return None


@lru_cache(maxsize=64)
def _positions(code: CodeType) -> list[tuple[int | None, ...]]:
    """Returns the lines and columns of each instruction."""
    return list(code.co_positions()) if hasattr(code, "co_positions") else []


_FILES: dict[str, tuple[list[str], IndexedFile | None]] = {}


def indexed_file(path: str) -> IndexedFile | None:
    """Returns the file as Python's tracebacks see it, which also covers a notebook's cells."""
    lines = linecache.getlines(path)
    if path not in _FILES or _FILES[path][0] is not lines:
        try:
            _FILES[path] = lines, IndexedFile(path, normalised("".join(lines))) if lines else None
        except (SyntaxError, ValueError, RecursionError):
            _FILES[path] = lines, None
    return _FILES[path][1]


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def user_frames() -> Iterator[FrameType]:
    """Yields the user's frames, innermost first, up to the module or test that runs them."""
    frame: FrameType | None = sys._getframe()
    while frame and not str(frame.f_globals.get("__name__")).startswith(_RUNNERS):
        if package_of(frame) not in _PASSED_OVER:
            yield frame
            caller = package_of(frame.f_back) if frame.f_back else ""
            is_standard = caller in sys.stdlib_module_names and caller not in _PASSED_OVER
            if frame.f_code.co_name == "<module>" or is_standard:
                return
        frame = frame.f_back


def current_call(function: str) -> SourceCall:
    """Returns the user's call that has led to the guard of `function`."""
    running = (_call_in(frame, None if at else function) for at, frame in enumerate(user_frames()))
    call = next(running, None) or SourceCall(Site(Span("<unknown>", 1)))
    outer = [(file, node) for _, file, node in running if file and node]
    return call._replace(site=call.site._replace(callers=callers(outer, call.site.span.path)))


def _call_in(frame: FrameType, function: str | None) -> SourceCall:
    file, line = indexed_file(path := frame.f_code.co_filename), frame.f_lineno
    if file and (node := file.running_call(frame, function and function.rpartition(".")[2])):
        return file.written(node)
    return SourceCall(Site(file.line_span(line) if file else Span(path, line)))
