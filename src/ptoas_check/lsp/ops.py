"""The ops that a document can name, for completion and for the hover of an op."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.api import Language
from ptoas_check.frontends.common.surface import LANGUAGES, SurfaceFunction, surface_for
from ptoas_check.rules.table import OpRule
from ptoas_check.validator.settings import Settings

_DOTTED_NAME = re.compile(r"((?:\w+\.)+)(\w*)")
#: The namespace of a Python function whose name in the rules has none.
_VMI = "vmi"


class NamedOp(NamedTuple):
    name: str
    #: The Python signatures of the op's function.
    signatures: tuple[str, ...]
    rule: OpRule


class OpName(NamedTuple):
    """The last part of a dotted name in a line, and the ops of the namespace before it."""

    start: int
    text: str
    ops: list[NamedOp]


def op_name_at(text: str, line: str, column: int, language: Language, settings: Settings) -> OpName:
    """Finds the dotted name at `column` of `line`, which is a line of `text`."""
    for match in _DOTTED_NAME.finditer(line):
        if match.start(2) <= column <= match.end():
            path = match[1].removesuffix(".")
            ops = _ir_ops(path, settings) if language == "ir" else _calls(path, text, settings)
            asked = set(settings.load_rules().timeline.select(settings.ptoas))
            existing = [op for op in ops if asked & {*op.rule.versions, *op.rule.unknown_in}]
            return OpName(match.start(2), match[2], existing)
    return OpName(column, "", [])


def _ir_ops(dialect: str, settings: Settings) -> Iterator[NamedOp]:
    rules = settings.load_rules()
    for owner, _, name in (full.rpartition(".") for full in rules.op_names):
        if owner == dialect and (rule := rules.op(f"{owner}.{name}")):
            yield NamedOp(name, (), rule)


def _calls(path: str, text: str, settings: Settings) -> Iterator[NamedOp]:
    rules, namespace = settings.load_rules(), path.rpartition(".")[2]
    # The file may have renamed the namespace, as in `S = T.simd` or `import simd as S`.
    alias = re.search(rf"\b{namespace} *= *[\w.]+\.(\w+) *$|(\w+) as {namespace}\b", text, re.M)
    namespaces = {namespace, alias and (alias[1] or alias[2])}
    for language in (name for name in LANGUAGES if name in text):
        for full, functions in surface_for(rules, language).functions.items():
            owner, _, name = full.rpartition(".")
            if (owner or _VMI) in namespaces and (rule := rules.op(functions[0].op or "")):
                signatures = (f"{name}({_parameters(function)})" for function in functions)
                yield NamedOp(name, tuple(dict.fromkeys(signatures)), rule)


def _parameters(function: SurfaceFunction) -> str:
    texts: dict[bool, list[str]] = {True: [], False: []}
    for parameter in function.parameters:
        texts[parameter.positional].append(parameter.name + "=..." * parameter.optional)
    return ", ".join([*texts[True], *["*"] * bool(texts[False]), *texts[False]])


@lru_cache(maxsize=64)
def op_manual(name: str, settings: Settings) -> str:
    """What `rules show` prints for an op, as Markdown."""
    from ptoas_check.catalogue.document import markdown
    from ptoas_check.catalogue.ops import op_page
    from ptoas_check.catalogue.source import RulesSource

    source = RulesSource(settings.rules)
    rule = source.rules.op(name)
    assert rule
    _, *blocks = op_page(rule, source, settings)  # without its heading
    return markdown(blocks)
