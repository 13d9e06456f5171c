"""A rules file's model beside its compiled table, which no longer has the text of expressions."""

from collections.abc import Iterable
from typing import NamedTuple

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.document import read_document, read_model
from ptoas_check.rules.compile.signatures import Part, merged_parts
from ptoas_check.rules.loader import BUILT_IN, load_rules, read_rules
from ptoas_check.rules.problems import Problems
from ptoas_check.rules.schema import file as model
from ptoas_check.rules.table import OpRule, full_name


class CaseText(NamedTuple):
    """The condition of a case, and a sentence for each variable that it derives."""

    when: str | None
    bindings: list[str]


class RulesSource:
    def __init__(self, path: str | None) -> None:
        self.rules = load_rules(path)
        problems = Problems()
        document = read_document(read_rules(path or BUILT_IN), read_rules(BUILT_IN), problems)
        self.file = read_model(document, problems)
        self._context = CompileContext(self.file, problems)
        self._ops = {full_name(name): op for name, op in self.file.ops.items()}

    def definitions(self, op: OpRule) -> list[CaseText]:
        """The definition of the op's common part, and then of each of its cases."""
        parts = list(merged_parts(self._context, self._ops[op.name], ()))
        cases = (
            c for part, _ in parts if isinstance(part, model.TemplateModel) for c in part.cases
        )
        return [
            _definition(None, parts),
            *(_definition(case.when, merged_parts(self._context, case, ())) for case in cases),
        ]


def _definition(when: str | None, parts: Iterable[Part]) -> CaseText:
    sentences: dict[str, str] = {}
    for part, _ in parts:
        sentences |= {name: f"`{name}` is `{text}`" for name, text in part.let.items()}
        sentences |= {name: f"`{name}` defaults to `{text}`" for name, text in part.infer.items()}
    return CaseText(when, list(sentences.values()))
