"""The ops that a document can name, for completion and for the hover of an op."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.catalogue.document import markdown
from ptoas_check.catalogue.ops import may_exist, op_page
from ptoas_check.frontends.common.surface import LANGUAGES, SurfaceFunction, surface_for
from ptoas_check.lsp.analysis import Analysis
from ptoas_check.rules.table import OpRule, Rules
from ptoas_check.validator.settings import Settings

#: The namespace of a Python function whose name in the rules has none.
_VMI = "vmi"


class NamedOp(NamedTuple):
    name: str
    rule: OpRule
    #: The Python signatures of the op's function.
    signatures: tuple[str, ...] = ()


def ops_in(path: str, analysis: Analysis) -> Iterator[NamedOp]:
    """The ops that may follow the dotted name `path` and a dot, in the chosen releases."""
    rules, text = analysis.settings.load_rules(), analysis.source.text
    ops = _ir_ops(path, rules) if analysis.language == "ir" else _calls(path, text, rules)
    return (op for op in ops if may_exist(op.rule, rules, analysis.settings.ptoas))


def _ir_ops(dialect: str, rules: Rules) -> Iterator[NamedOp]:
    for owner, _, name in (full.rpartition(".") for full in rules.op_names):
        if owner == dialect and (rule := rules.op(f"{owner}.{name}")):
            yield NamedOp(name, rule)


def _calls(path: str, text: str, rules: Rules) -> Iterator[NamedOp]:
    namespace = path.rpartition(".")[2]
    # The file may have renamed the namespace, as in `S = T.simd` or `import simd as S`.
    alias = re.search(rf"\b{namespace} *= *[\w.]+\.(\w+) *$|(\w+) as {namespace}\b", text, re.M)
    namespaces = {namespace, alias and (alias[1] or alias[2])}
    for language in (name for name in LANGUAGES if name in text):
        for full, functions in surface_for(rules, language).functions.items():
            owner, _, name = full.rpartition(".")
            if (owner or _VMI) in namespaces and (rule := rules.op(functions[0].op or "")):
                signatures = (f"{name}({_parameters(function)})" for function in functions)
                yield NamedOp(name, rule, tuple(dict.fromkeys(signatures)))


def _parameters(function: SurfaceFunction) -> str:
    positional, keywords = list[str](), list[str]()
    for parameter in function.parameters:
        text = f"{parameter.name}=..." if parameter.optional else parameter.name
        (positional if parameter.positional else keywords).append(text)
    return ", ".join([*positional, "*", *keywords] if keywords else positional)


@lru_cache(maxsize=64)
def op_manual(name: str, settings: Settings) -> str:
    """What `rules show` prints for an op, as Markdown."""
    _, *blocks = op_page(settings.load_rules().ops[name], settings)  # without its heading
    return markdown(blocks)
