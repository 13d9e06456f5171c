"""What is worked out once for all ops that have the same name, types and attributes."""

from collections.abc import Hashable
from functools import cached_property, lru_cache

from ptoas_check.rules.table import PATTERN_FIELDS, OpRule, Rules
from ptoas_check.validator.ir import DYNAMIC, Operation, Type
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.verify.match import Query
from ptoas_check.validator.verify.verifier import OpFault, OpVerifier

MASK_KINDS = ("mask", "physical_mask")
_FIELD_NAMES = {"lanes": "lane count", "element": "element type", "space": "memory space"}


class Outcome:
    """The verdict on an op. Equal ops share one, so an analysis can use it as a cache key."""

    def __init__(self, verifier: OpVerifier, rule: OpRule, query: Query) -> None:
        self._verifier, self.rule = verifier, rule
        verdict = verifier.verdict(rule, query)
        results = _completed(query.results, verdict.results)
        if results != query.results and any(map(verifier.type_faults, results)):
            # Verified again as IR would be, where the bad type is written out.
            verdict = verifier.verdict(rule, query._replace(results=results))
        self.verdict = verdict = verdict._replace(results=results)
        #: The rule sets that are asked about and refuse the op.
        self.refused_by = [name for name in verifier.versions if name not in verdict.taken_by]
        #: The types of the operands, and then of the results.
        self.types = (*(operand.type for operand in query.operands), *results)
        self.has_type_faults = any(map(verifier.type_verdict, self.types))
        illegal = {
            (finding.field, finding.part)
            for type in (self.types if self.has_type_faults else ())
            for finding in verifier.type_faults(type)
        }
        self.is_illegal = bool(illegal)
        #: The op's faults, without limits of lowering on a part that is illegal anyway.
        self.faults = [
            fault
            for fault in verdict.faults
            if fault.finding.stage != "lowering" or fault.finding[2:4] not in illegal
        ]
        stages = {fault.finding.stage for fault in self.faults}
        #: Whether the verifier of every version refuses the op.
        self.is_refused = not verdict.taken_by and not stages.isdisjoint(("verifier", "spec"))
        self.may_fuse = bool(rule.fuses_into and results) and any(
            fault.finding.check and "fused" in fault.finding.check.reads for fault in self.faults
        )
        #: Whether there is nothing to report and nothing unknown, as for nearly every op.
        self.plain = not (self.faults or self.has_type_faults or self.why_unchecked())
        makes_mask = any(type and type.kind in MASK_KINDS for type in results)
        #: For an op that makes a mask, whether every lane is surely on.
        self.all_active = rule.all_active(verdict.bindings) if makes_mask else None

    @cached_property
    def notes(self) -> list[str | None]:
        """For each fault, a note on the versions that were not asked about."""
        return [
            self._verifier.op_note(self.rule, self.verdict.query, fault) for fault in self.faults
        ]

    def why_unchecked(self, op: Operation | None = None) -> str | None:
        """The reason why the op is not fully checked, if it is not. `op` names the operands."""
        if self.rule.unchecked:
            return self.rule.unchecked
        query, results = self.verdict.query, self.verdict.results
        for at, (role, operand) in enumerate(zip(query.roles, query.operands, strict=True)):
            if part := _unknown_part(operand.type):
                name = op and op.name_of(op.operands[at])
                return f"the {part} of `{name or role}` is not known"
        for name, attribute in query.attributes.items():
            if attribute is None:
                return f"`{name}` is not known"
        for type in results:
            if part := _unknown_part(type):
                return f"the {part} of the result is not known"
        if query.target is None and any(check.targets for check in self.rule.common.checks):
            return "the target is not known"
        is_open = self.verdict.is_open or any(map(self._verifier.is_open_type, results))
        if is_open and not (self.faults or self.has_type_faults):
            return f"it is not known whether PTOAS {self._verifier.settings.ptoas} takes this"
        return None

    def needs_use(self, fault: OpFault) -> bool:
        """Whether a fault is an error only if the op is used. Lowering never sees an unused op."""
        # A fault of some versions is an error only because the others refuse the op too.
        causes = [other for other in self.faults if other.versions] if fault.versions else [fault]
        return any(map(self._is_late, causes))

    def _is_late(self, fault: OpFault) -> bool:
        finding, verifier = fault.finding, self._verifier
        if fault.severity != "error" or finding.stage != "lowering":
            return False
        is_limit = verifier.rules.rule(finding.code).needs_use
        return is_limit or not verifier.always_refused(finding, self.verdict.signature)


@lru_cache(maxsize=64)
def shared_outcomes(
    rules: Rules, settings: Settings, surface: str
) -> tuple[OpVerifier, dict[Hashable, Outcome]]:
    """Files repeat each other's ops, so checkers with equal settings share the outcomes."""
    return OpVerifier(rules, settings, surface), {}


def _completed(
    written: tuple[Type | None, ...], inferred: tuple[Type | None, ...]
) -> tuple[Type | None, ...]:
    """The written result types, with their unknown parts taken from the inferred types."""
    if written == inferred:
        return written
    completed = list(inferred)
    for at, (type, guess) in enumerate(zip(written, inferred, strict=False)):
        if type and guess and type.kind == guess.kind:
            completed[at] = type.completed_by(guess)
        elif type:
            completed[at] = type
    return (*completed, *written[len(inferred) :])


@lru_cache(maxsize=4096)
def _unknown_part(type: Type | None) -> str | None:
    if type is None:
        return "type"
    for field in PATTERN_FIELDS.get(type.kind, ()):
        if field in _FIELD_NAMES and getattr(type, field) is None:
            return _FIELD_NAMES[field]
    sizes = (type.rows, type.cols, type.valid_rows, type.valid_cols)
    return "shape" if type.kind == "tile" and (None in sizes or DYNAMIC in sizes) else None
