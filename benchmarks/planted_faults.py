"""Measures the static checker on other people's kernels.

    python -m benchmarks.planted_faults FOLDER... [--sample N] [--show]

It gives the share of calls of VMI and `T.simd` that are checked in full, and the share of planted
faults that give an error. Faults are planted one at a time, and no file on disk is changed. Some
slips in `T.simd` give a legal kernel that computes something else, and count as misses.
"""

from __future__ import annotations

import argparse
import ast
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import ptoas_check
from ptoas_check import Report
from ptoas_check.frontends.common.syntax import PythonFile, called_name
from ptoas_check.frontends.static import findings
from ptoas_check.frontends.tilelang.static import kernels as static_kernels

_WIDE_DTYPES = {"float": "float64", "bfloat": "float64", "int": "int64", "uint": "uint64"}
_PTODSL_DTYPE = r"(?:b?f|[su]?i)(?:8|16|32)"
_LANES = (64, 128, 256)
#: For `T.simd`: the dtype, `dist` and width of mask that an author may write in place of each.
_SLIPS: dict[object, object] = {
    "float32": "bfloat16",
    "bfloat16": "float32",
    "float16": "float32",
    "int32": "uint32",
    "uint32": "int32",
    "int16": "int32",
    "uint16": "uint32",
    "uint8": "uint16",
    "float8_e4m3fn": "uint8",
    "float4_e2m1fn": "float8_e4m3fn",
    8: 16,
    16: 32,
    32: 16,
}
_MISSPELT_DISTS = {"ONEPT_": "1PT_", "UNPK": "PK", "PK": "UNPK", "BRC": "BRD", "DINTLV": "INTLV"}
_OTHER_WIDTH = {"_B8": "_B16", "_B16": "_B32", "_B32": "_B16"}
#: The position of the dtype among the arguments of these functions of `T.simd`.
_DTYPE_AT = {"vcvt": 1, "vdup": 1, "vci": 1}


class Fault(NamedTuple):
    kind: str
    #: `inline`, `constant` or `parameter list`.
    place: str
    node: ast.expr
    text: str


class Kernels:
    """The vector calls of one file, and the faults that can be planted in them."""

    def __init__(self, path: Path) -> None:
        self.path, self.text = path, path.read_text(encoding="utf-8")
        self.file = PythonFile(str(path), self.text)
        nodes = list(ast.walk(self.file.tree))
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self._calls = [node for node in nodes if isinstance(node, ast.Call)]
        self.ops = [call for call in self._calls if _is_op(call)]

    def check(self, fault: Fault | None = None) -> Report:
        lines = self.text.split("\n")
        if fault:
            _, line, start, _, end = self.file.span(fault.node)
            lines[line - 1] = lines[line - 1][: start - 1] + fault.text + lines[line - 1][end - 1 :]
        return ptoas_check.check_text("\n".join(lines), path=str(self.path), language="python")

    def faults(self) -> Iterator[Fault]:
        for call in self.ops:
            if _is_physical(call):
                yield from self._physical_faults(call)
                continue
            name, keywords = called_name(call), {each.arg: each.value for each in call.keywords}
            if "size" in keywords:
                for place, node in self._written(keywords["size"]):
                    if isinstance(node, ast.Constant) and node.value in _LANES:
                        yield Fault("size", place, node, "32")
            width = keywords.get("size") if name == "create_mask" else None
            if isinstance(width, ast.Constant) and width.value in _LANES and self._is_used(call):
                yield Fault("mask width", "inline", width, "128" if width.value == 256 else "256")
            if name == "vcvt" and "rounding" in keywords:
                for place, node in self._written(keywords["rounding"]):
                    if isinstance(node, ast.Constant) and isinstance(node.value, str):
                        yield Fault("rounding", place, node, '"RN"')
            elif name == "vcvt" and call.lineno == call.end_lineno and not call.keywords:
                last = call.args[-1]
                yield Fault("rounding", "inline", last, f'{ast.unparse(last)}, rounding="RN"')
            for place, node in self._dtypes(call):
                if wide := _widened(node):
                    yield Fault("dtype", place, node, wide)

    def _physical_faults(self, call: ast.Call) -> Iterator[Fault]:
        name, keywords = called_name(call), {it.arg: it.value for it in call.keywords}
        dtypes = [*self._dtypes(call)] if name == "vld" else []
        if name in _DTYPE_AT and len(call.args) > 1:
            dtypes = [*self._written(call.args[_DTYPE_AT[name]])]
        for place, node in dtypes:
            dtype = ast.unparse(node).removeprefix("T.").strip("'")
            if dtype in _SLIPS:
                yield Fault("dtype", place, node, f'"{_SLIPS[dtype]}"')
        for place, node in self._constants(keywords.get("dist")):
            for kind, slips in (("dist name", _MISSPELT_DISTS), ("dist width", _OTHER_WIDTH)):
                for old in [old for old in slips if old in str(node.value)][:1]:
                    yield Fault(kind, place, node, repr(str(node.value).replace(old, slips[old])))
        for place, node in self._constants(keywords.get("part")):
            if isinstance(node.value, int):
                yield Fault("part, another half", place, node, str(node.value ^ 1))
                yield Fault("part, a quarter", place, node, str(node.value ^ 2))
        for place, node in self._constants(call.args[0] if name == "pset" else None):
            yield Fault("mask width", place, node, str(_SLIPS[node.value]))
        for place, node in self._constants(
            call.args[1] if name == "pset" and call.args[1:] else None
        ):
            yield Fault("mask pattern", place, node, '"PAT_VL6"')
        if name in ("vld", "vld2", "vsts") and isinstance(address := call.args[0], ast.Subscript):
            last = getattr(address.slice, "elts", [address.slice])[-1]
            given = (*call.args, *keywords.values())
            is_single = any(re.match("BRC|ONEPT", str(getattr(it, "value", ""))) for it in given)
            if last.lineno == last.end_lineno:
                kind = "offset of one element" if is_single else "offset"
                yield Fault(kind, "inline", last, f"({ast.unparse(last)}) + 3")

    def _constants(self, given: ast.expr | None) -> Iterator[tuple[str, ast.Constant]]:
        for place, node in self._written(given) if given else ():
            if isinstance(node, ast.Constant):
                yield place, node

    def _is_used(self, mask: ast.Call) -> bool:
        """Whether another op takes the mask."""
        parent = self._parents[mask]
        if not isinstance(parent, ast.Assign):
            return parent in self.ops
        scope, name = self._functions(mask)[:1], ast.unparse(parent.targets[0])
        users = (call for call in self.ops if set(scope) <= set(self._functions(call)))
        return any(name == ast.unparse(argument) for call in users for argument in call.args)

    def _dtypes(self, call: ast.Call) -> Iterator[tuple[str, ast.expr]]:
        """Where the dtype of a conversion, or that of the memory of a load, is written."""
        if called_name(call) in ("vcvt", "vinterpret_cast") and len(call.args) > 1:
            yield from self._written(call.args[1])
        if called_name(call) in ("vload", "vld") and call.args:
            roots = [node for node in ast.walk(call.args[0]) if isinstance(node, ast.Name)]
            root = min(roots, key=lambda node: node.col_offset, default=None)
            for _, memory in self._written(root) if root else ():
                for each in (node for node in ast.walk(memory) if isinstance(node, ast.Call)):
                    at = {"alloc_shared": 1, "ptr": 0}.get(called_name(each) or "")
                    dtypes = [
                        k.value
                        for k in each.keywords
                        if k.arg == "dtype" and called_name(each) == "alloc_tile"
                    ]
                    for dtype in dtypes if at is None else each.args[at : at + 1]:
                        yield from self._written(dtype)

    def _functions(self, node: ast.AST) -> list[ast.FunctionDef]:
        found = []
        while node in self._parents:
            if isinstance(node := self._parents[node], ast.FunctionDef):
                found.append(node)
        return found

    def _written(
        self, node: ast.expr, place: str = "inline", depth: int = 0
    ) -> Iterator[tuple[str, ast.expr]]:
        """The expressions that give a name its value: by assignment, call or parameter list."""
        if not isinstance(node, ast.Name) or depth > 3:
            if node.lineno == node.end_lineno or isinstance(node, ast.Call):
                yield place, node
            return
        for scope in (*self._functions(node), self.file.tree):
            owned = (each for each in ast.walk(scope) if isinstance(each, ast.Assign))
            values = [
                each.value
                for each in owned
                if ast.unparse(each.targets[0]) == node.id
                and next(iter(self._functions(each)), self.file.tree) is scope
            ]
            sources = [("constant", value) for value in values[:1] if len(values) == 1]
            if isinstance(scope, ast.FunctionDef) and not values:
                sources = [("parameter list", each) for each in self._arguments(scope, node.id)]
            for found, source in sources:
                is_memory = isinstance(source, ast.Call)
                yield from self._written(source, place if is_memory else found, depth + 1)
            if values or sources:
                return

    def _arguments(self, function: ast.FunctionDef, name: str) -> Iterator[ast.expr]:
        names = [each.arg for each in function.args.args]
        for mark in function.decorator_list:
            if isinstance(mark, ast.Call) and called_name(mark) == "parametrize":
                keys = re.findall(r"\w+", ast.unparse(mark.args[0]))
                for row in getattr(mark.args[1], "elts", ()) if name in keys else ():
                    parts = getattr(row, "elts", None) or getattr(row, "args", [row])
                    yield from parts[keys.index(name) :][:1]
        for call in (each for each in self._calls if called_name(each) == function.name):
            yield from (each.value for each in call.keywords if each.arg == name)
            yield from call.args[names.index(name) :][:1] if name in names else ()


def _is_op(call: ast.Call) -> bool:
    is_declaration = called_name(call) in ("vreg", "mask", "alloc_var", "alloc_local")
    is_logical = re.fullmatch(r"(\w+\.)*(vmi|V)\.\w+", ast.unparse(call.func))
    return not is_declaration and (bool(is_logical) or _is_physical(call))


def _is_physical(call: ast.Call) -> bool:
    return re.fullmatch(r"(\w+\.)*(simd|S)\.\w+", ast.unparse(call.func)) is not None


def _widened(node: ast.expr) -> str | None:
    text = ast.unparse(node)
    if re.fullmatch(rf"pto\.{_PTODSL_DTYPE}", text):
        return "pto.si64"
    parts = re.fullmatch(r"('|T\.)(b?float|u?int)(?:8|16|32)('?)", text)
    return f"{parts[1]}{_WIDE_DTYPES[parts[2]]}{parts[3]}" if parts else None


def _keys(report: Report, severity: str) -> set[tuple[int, str, str]]:
    return {(d.line, d.code, d.message) for d in report.diagnostics if d.severity == severity}


def _outcome(before: Report, after: Report) -> str:
    news = (each for each in ("error", "warning") if _keys(after, each) - _keys(before, each))
    return next(news, "nothing")


def _is_meant_to_be_refused(kernels: Kernels, fault: Fault) -> bool:
    """Whether the checker sees the fault, but in code whose refusal a test expects."""
    if "raises" not in kernels.text and "xfail" not in kernels.text:
        return False
    never = SimpleNamespace(REFUSAL=None)
    with patch.object(findings, "Kind", never), patch.object(static_kernels, "Kind", never):
        return _outcome(kernels.check(), kernels.check(fault)) != "nothing"


def measure(folder: Path, sample: int, show: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    planted: list[tuple[Kernels, Report, Fault]] = []
    for path in sorted(folder.rglob("*.py")):
        has_ops = re.search("vmi|simd", path.read_text(encoding="utf-8"))
        if not (has_ops and (kernels := Kernels(path)).ops):
            continue
        report = kernels.check()
        unchecked = {span[1:3] for span, _ in report.unchecked if span.path == str(path)}
        counts["calls"] += len(kernels.ops)
        counts["checked"] += sum(kernels.file.span(op)[1:3] not in unchecked for op in kernels.ops)
        counts["errors unchanged"] += len(report.errors)
        for found in report.errors if show else ():
            print(f"unchanged {path}:{found.line}: {found.message}")
        faults = {(fault.node, fault.text): fault for fault in kernels.faults()}
        planted += [(kernels, report, fault) for fault in faults.values()]
    counts["possible"] = len(planted)
    for kernels, before, fault in random.Random(0).sample(planted, min(sample, len(planted))):
        outcome = _outcome(before, kernels.check(fault))
        if outcome == "nothing" and _is_meant_to_be_refused(kernels, fault):
            counts["expected"] += 1
            continue
        counts.update(["planted", outcome, f"{fault.kind}, {fault.place}: {outcome}"])
        if show and outcome != "error":
            print(f"{outcome} {kernels.path}:{fault.node.lineno}: {fault.kind}")
    return counts


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--sample", type=int, default=300, help="the most faults for a folder")
    parser.add_argument("--show", action="store_true", help="list each miss")
    options = parser.parse_args(arguments)
    for folder in options.folders:
        counts = measure(folder, options.sample, options.show)
        print(f"{folder}: {counts['checked']} of {counts['calls']} calls checked in full")
        print(f"  {counts['errors unchanged']} errors in the unchanged files")
        print(f"  {counts['possible']} possible faults; {counts['expected']} of those drawn are in")
        print(f"  code that is meant to be refused; {counts['planted']} others: ", end="")
        print(", ".join(f"{each} {counts[each]}" for each in ("error", "warning", "nothing")))
        for key in sorted(each for each in counts if ": " in each):
            print(f"    {key} {counts[key]}")


if __name__ == "__main__":
    main()
