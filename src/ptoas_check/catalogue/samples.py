"""Finds legal uses of an op, and their near misses, from the rules alone."""

import heapq
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations, product
from typing import Any, NamedTuple

from ptoas_check.catalogue.op_text import Instance
from ptoas_check.rules.evaluate import ABSENT
from ptoas_check.rules.syntax import Form
from ptoas_check.rules.table import OpRule, Pattern, Rules, Signature
from ptoas_check.validator.ir import I64, NO_LAYOUT, Dense, Layout, Type, ptr, scalar
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.verify.verifier import OpVerifier

#: A value for each variable and attribute. `None` leaves a part of a result to be inferred.
Choice = Mapping[str, Any]
_Patterns = Mapping[str, Pattern]

_MOST_STEPS = 4
_REPEATS = "repeats"
_WORD = re.compile(r"'(\w+)'|\.(rounding|saturate|part)\b|(\w+)")
_ILLEGAL_COUNT, _ILLEGAL_WORD = 96, "other"


class Sample(NamedTuple):
    shape: "Shape"
    choice: Choice
    instance: Instance


def legal_samples(rule: OpRule, rules: Rules, settings: Settings) -> list[Sample]:
    """A sample for each case and form of the op that has a legal use under `settings`."""
    verifier = OpVerifier(rules, settings, "ir")
    shapes = [
        Shape(verifier, rule, signature, form)
        for signature in rule.signatures
        for form in rule.assembly.forms or [None]
        if form is None or _fits(form, signature)
    ]
    # Some ops improve only when two parts change at once, such as a conversion's two types.
    for at_once in (1, 2):
        if samples := [sample for shape in shapes if (sample := shape.search(at_once))]:
            return samples
    return []


def _fits(form: Form, signature: Signature) -> bool:
    required = {role for role, pattern in signature.operands.items() if not pattern.optional}
    return required <= set(form.roles) <= signature.operands.keys()


def target_for(rule: OpRule) -> str | None:
    """A target that some of the op's rules are confined to."""
    checks = (check for signature in rule.signatures for check in signature.checks)
    return next((check.targets[-1] for check in checks if check.targets), None)


class Shape:
    """One case of an op in one form, with the values that each of its parts may take."""

    def __init__(
        self, verifier: OpVerifier, rule: OpRule, signature: Signature, form: Form | None
    ) -> None:
        self._verifier, self._rule, self._signature, self._form = verifier, rule, signature, form
        roles = form.roles if form else signature.operands
        self._operands = {role: signature.operands[role] for role in roles}
        self._results = {
            role: pattern
            for role, pattern in signature.results.items()
            if pattern.repeats or not pattern.optional
        }
        self.domains = _domains(verifier.rules, signature, self._operands)
        if form and form.selector:
            self.domains[form.selector] = self.domains[form.selector][1:]

    def search(self, at_once: int) -> Sample | None:
        """A best-first search for a use without faults. Each step changes `at_once` parts."""
        choices: Iterable[Choice] = [{name: values[0] for name, values in self.domains.items()}]
        seen: set[tuple[object, ...]] = set()
        frontier: list[tuple[int, int, Choice]] = []
        for _ in range(_MOST_STEPS // at_once + 1):
            for choice in (choice for choice in choices if tuple(choice.values()) not in seen):
                seen.add(tuple(choice.values()))
                faults, instance = self._verified(choice)
                if instance and not faults:
                    return Sample(self, choice, instance)
                heapq.heappush(frontier, (faults, len(seen), choice))
            choices = self._neighbours(heapq.heappop(frontier)[2], at_once) if frontier else ()
        return None

    def instance(self, choice: Choice) -> Instance | None:
        """The op that `choice` describes, legal or not; `None` if it leaves a result open."""
        return self._verified(choice)[1]

    def changes(self) -> Iterator[tuple[str, Any]]:
        """Each part with each of its values, and with one illegal count or word."""
        for part, values in self.domains.items():
            yield from ((part, value) for value in values)
            if counts := [value for value in values if type(value) is int and part != _REPEATS]:
                yield part, next(n for n in (_ILLEGAL_COUNT, max(counts) * 2) if n not in counts)
            elif part in self._signature.attributes and isinstance(values[-1], str):
                yield part, _ILLEGAL_WORD

    def _neighbours(self, choice: Choice, at_once: int) -> Iterator[Choice]:
        names = sorted(self.domains, key=lambda name: name not in self._signature.attributes)
        for changed in combinations(names, at_once):
            for values in product(*(self.domains[name] for name in changed)):
                yield {**choice, **dict(zip(changed, values, strict=True))}

    def _verified(self, choice: Choice) -> tuple[int, Instance | None]:
        """Counts the faults of a choice. The op is `None` if a result cannot be inferred."""
        signature, verifier = self._signature, self._verifier
        operands = _typed(self._operands, choice, verifier.rules)
        results = _typed(self._results, choice, verifier.rules)
        attributes = {n: choice[n] for n in signature.attributes if choice[n] is not ABSENT}
        op = Instance(self._rule, self._form, operands, attributes, results)
        verdict = op.verdict(verifier)
        inferred = dict(zip(verdict.result_roles, verdict.results, strict=True))
        results = [(role, type.completed_by(inferred.get(role) or type)) for role, type in results]
        if is_whole := not any(_is_open(self._results[role], type) for role, type in results):
            verdict = (op := op._replace(results=results)).verdict(verifier)
        faults = len(verdict.faults) + (verdict.signature is not signature) + (not is_whole)
        faults += sum(bool(verifier.type_faults(type)) for _, type in (*operands, *results))
        return faults, op if is_whole else None


def _typed(patterns: _Patterns, choice: Choice, rules: Rules) -> list[tuple[str, Type]]:
    typed = []
    for role, pattern in patterns.items():
        fields: dict[str, Any] = {field: choice.get(name) for field, name in pattern.variables}
        fields |= {"kind": pattern.kind, **dict(pattern.fixed)}
        if pattern.kind == "tile":
            fields |= dict.fromkeys(("cols", "valid_cols"), choice[f"{role}.cols"])
            fields |= {"rows": 1, "valid_rows": 1, "order": "row_major"}
        elif pattern.kind == "physical_vreg" and fields["element"]:
            bits = rules.elements[fields["element"]].bits
            fields["lanes"] = rules.constants["REGISTER_BITS"] // bits
        type = choice[f"{role}.type"] if pattern.kind == "any" else Type(**fields)
        typed += [(role, type)] * (choice[_REPEATS] if pattern.repeats else 1)
    return typed


def _is_open(pattern: Pattern, type: Type) -> bool:
    return any(getattr(type, field) is None for field, _ in pattern.variables)


def _domains(rules: Rules, signature: Signature, operands: _Patterns) -> dict[str, list[Any]]:
    """The values to try for each variable and attribute, with the most ordinary one first."""
    element = next(iter(rules.elements))
    full = rules.constants["REGISTER_BITS"] // rules.elements[element].bits
    lanes = sorted(rules.sets["lanes"], key=lambda lanes: (lanes < full, abs(lanes - full)))
    by_field: dict[str, list[Any]] = {
        "lanes": lanes,
        "element": list(rules.elements),
        "space": list(rules.spaces),
        "granularity": list(rules.granularities),
        "layout": [NO_LAYOUT, Layout(rules.sets["layouts"][0])],
    }
    counts = [count for count in lanes if count < full] or lanes
    domains: dict[str, list[Any]] = {}
    for at, (role, pattern) in enumerate([*operands.items(), *signature.results.items()]):
        for field, name in pattern.variables:
            if (pattern.kind, field) == ("physical_vreg", "lanes"):
                continue  # they fill the register
            values = by_field[field]
            if field == "granularity" and pattern.kind == "physical_mask":
                values = [value for value in reversed(values) if rules.granularities[value].bits]
            if at >= len(operands) and name not in signature.given:
                values = [None, *values]
            elif field == "element" and name in signature.given:  # a cast to another type
                values = [*values[1:], values[0]]
            domains.setdefault(name, values)
        if pattern.kind == "any":
            domains[f"{role}.type"] = [I64, scalar(element), ptr(element, next(iter(rules.spaces)))]
        elif pattern.kind == "tile":
            domains[f"{role}.cols"] = lanes
        if pattern.repeats:
            domains[_REPEATS] = [2, 1]
    for name, (kind, optional) in signature.attributes.items():
        by_kind: dict[str, Sequence[Any]] = {
            "int": counts,
            "count": counts,
            "flag": [True],
            "text": _texts(rules, signature, name) if kind == "text" else (),
            "ints": [tuple(range(counts[0]))],
            "dense": [Dense(element, full, (0.0,)), Dense("i1", full, (1,))],
        }
        domains[name] = [ABSENT] * optional + list(by_kind[kind] if isinstance(kind, str) else kind)
    return domains


def _texts(rules: Rules, signature: Signature, attribute: str) -> list[str]:
    """The words that the op's conditions mention for a text attribute."""
    conditions = " ".join(check.text for check in signature.checks if attribute in check.reads)
    words = [f"{prefix}1" for prefix in re.findall(r"number_after\(\w+, '(\w+)'\)", conditions)]
    for quoted, field, name in _WORD.findall(conditions):
        words += _modes(rules, field) if field else rules.sets.get(name, [quoted] if quoted else ())
    return list(dict.fromkeys(word for word in words if isinstance(word, str))) or [attribute]


@cache
def _modes(rules: Rules, field: str) -> list[str]:
    """The rounding modes, saturation modes or parts that any conversion takes."""
    pairs = product(rules.versions, rules.elements, rules.elements)
    rows = (find(*key) for key in pairs for find in (rules.conversion, rules.physical_conversion))
    return list(dict.fromkeys(mode for row in rows for mode in getattr(row, field) or ()))
