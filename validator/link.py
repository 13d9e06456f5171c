"""Joins modules into one. It works on text alone, so no MLIR object is shared or changed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import (
    Diagnostic,
    IllegalKernelError,
    Label,
    Report,
    Span,
)
from ptoas_check.validator.ir.parser.scanner import ALIAS, STRING, without_comments
from ptoas_check.validator.ir.parser.syntax import ParsedOperation, Program
from ptoas_check.validator.settings import Settings, resolve_settings
from ptoas_check.validator.source import Source, source_of
from ptoas_check.validator.text import check_program

_MODULE, _FUNCTION = "builtin.module", "func.func"
_TARGET = "pto.target_arch"
_INDENT = "  "


class Kernel(Protocol):
    """A PTODSL kernel, or one of its compiled specialisations."""

    def mlir_text(self) -> str: ...


def merge(*modules: str | os.PathLike[str] | Kernel, settings: Settings | None = None) -> str:
    """IR text of one module that holds each of `modules`: IR text, a path or a PTODSL kernel.

    Raises `IllegalKernelError` if one is illegal, if their targets differ, or if two define the
    same public function.
    """
    if not modules:
        raise ValueError("there is nothing to merge")
    sources = [_source(each, number) for number, each in enumerate(modules, 1)]
    return merged(sources, settings or resolve_settings())[0]


def _source(module: object, number: int) -> Source:
    given = module.mlir_text() if hasattr(module, "mlir_text") else module
    if not isinstance(given, str | os.PathLike):
        kind = type(module).__name__
        raise TypeError(f"module {number} is a {kind}, not IR text, a path or a PTODSL kernel")
    return source_of(given, f"<module {number}>")


def merged(sources: Sequence[Source], settings: Settings) -> tuple[str, list[Report]]:
    """The text, and each input's report, which may hold warnings."""
    checked = [check_program(source, settings) for source in sources]
    for _, report in checked:
        if report.errors:
            raise IllegalKernelError(report.diagnostics, report.source)
    programs = [program for program, _ in checked]
    for source, conflict in _conflicts(programs, settings):
        raise IllegalKernelError([conflict], source.text)
    target = next((op.target for program in programs for op in program.walk() if op.target), None)
    target = target or settings.target
    pieces = [_Pieces.of(program, f"m{number}_") for number, program in enumerate(programs, 1)]
    header = f'module attributes {{{_TARGET} = "{target}"}} {{' if target else "module {"
    aliases = [alias for each in pieces for alias in each.aliases]
    children = [_indented(child) for each in pieces for child in each.children]
    return "\n".join([*aliases, header, *children, "}", ""]), [report for _, report in checked]


def _conflicts(
    programs: Sequence[Program], settings: Settings
) -> Iterator[tuple[Source, Diagnostic]]:
    rules = settings.load_rules()

    def conflict(op: ParsedOperation, earlier: Span, reason: str, label: str) -> Diagnostic:
        found = diagnostic(rules, "merge-conflict", op.span, reason=reason)
        return found._replace(related=(Label(earlier, label),))

    targeted: ParsedOperation | None = None
    entries: dict[str, ParsedOperation] = {}
    for program in programs:
        functions = [op for op in program.walk() if op.name == _FUNCTION]
        if not functions:
            reason = "it holds no function"
            yield (
                program.source,
                diagnostic(rules, "merge-conflict", Span(program.source.path, 1), reason=reason),
            )
        for op in functions:
            targeted = targeted or (op if op.target else None)
            if targeted and op.target not in (None, targeted.target):
                first = f"`{targeted.symbol}` is for {targeted.target}"
                reason = f"`{op.symbol}` is for {op.target}, but {first}"
                yield program.source, conflict(op, targeted.span, reason, f"for {targeted.target}")
        # One input may have a kernel's cube and vector halves under one name.
        public = {op.symbol: op for op in functions if op.symbol and _is_exported(op)}
        for name in filter(entries.__contains__, public):
            reason = f"`{name}` is defined by two of the modules"
            yield (
                program.source,
                conflict(public[name], entries[name].span, reason, "first defined here"),
            )
        entries.update(public)


def _is_exported(function: ParsedOperation) -> bool:
    """PTODSL's own helpers are public in name only: each kernel has its copy of them."""
    header = function.unit.source.text[function.start : function.header_end]
    is_private = re.match(r"func\.func\s+(private|nested)\b", header) or "sym_visibility" in header
    return bool(function.regions and not is_private and "pto.ptodsl.callable_kind" not in header)


class _Pieces(NamedTuple):
    """One input as the definitions of its aliases, and the modules that go into the result."""

    aliases: list[str]
    children: list[str]

    @classmethod
    def of(cls, program: Program, prefix: str) -> _Pieces:
        text = program.source.text
        code = without_comments(text)
        pieces, start = cls([], []), 0
        for number, section in enumerate(program.sections):
            later = (each[0].start for each in program.sections[number + 1 :] if each)
            limit = _section_end(text, section, next(later, len(text)))
            bounds = [start, *(at for op in section for at in (op.start, op.end)), limit]
            between = "\n".join(code[a:b] for a, b in zip(bounds[::2], bounds[1::2], strict=True))
            definitions = [each.strip() for each in re.split(rf"(?m)^\s*(?={ALIAS}\s*=)", between)]
            names = {name[0] for each in definitions if (name := re.match(ALIAS, each))}
            unique = f"{prefix}{number}_" if number else prefix
            pieces.aliases.extend(_renamed(each, names, unique) for each in definitions if each)
            pieces.children.extend(
                _renamed(each, names, unique) for each in _modules(section, text)
            )
            start = limit
        return pieces


def _section_end(text: str, section: Sequence[ParsedOperation], next_op: int) -> int:
    """Aliases of locations follow their module, up to the `// -----` that ends the section."""
    after = section[-1].end if section else next_op
    split = text.find("// -----", after, next_op)
    return next_op if split < 0 else split


def _modules(tops: Sequence[ParsedOperation], text: str) -> Iterator[str]:
    """Each input keeps modules of its own, so that its private names and attributes stay apart."""
    if any(op.name != _MODULE for op in tops):
        body = "\n".join(_indented(_text_of(op, text)) for op in tops)
        yield f"module {{\n{body}\n}}"
        return
    for module in tops:
        inner = [op for region in module.regions for block in region for op in block.operations]
        header = without_comments(text[module.start : module.header_end])
        only_groups = re.fullmatch(
            rf'module\s*(attributes\s*\{{\s*{_TARGET}\s*=\s*"\w+"\s*\}})?\s*\{{?\s*', header
        )
        if only_groups and all(op.name == _MODULE for op in inner):
            yield from _modules(inner, text)
        else:
            yield _text_of(module, text)


def _text_of(op: ParsedOperation, text: str) -> str:
    """Without the indent of its first line, which its other lines share."""
    indent = text[text.rfind("\n", 0, op.start) + 1 : op.start]
    whole = text[op.start : op.end].rstrip()
    return whole.replace(f"\n{indent}", "\n") if indent.isspace() else whole


def _indented(text: str) -> str:
    return "\n".join(_INDENT + line if line else line for line in text.split("\n"))


def _renamed(text: str, aliases: set[str], prefix: str) -> str:
    """Aliases belong to the whole file, so each input's get a prefix."""

    def replacement(found: re.Match[str]) -> str:
        name = found[0]
        return f"{name[0]}{prefix}{name[1:]}" if name in aliases else name

    return re.sub(rf"{STRING}|//[^\n]*|(?<![\w%]){ALIAS}", replacement, text) if aliases else text
