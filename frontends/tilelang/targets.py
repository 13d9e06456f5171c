"""Tells which compiler a TileLang target leads to, and refuses VMI where PTOAS is not reached."""

from typing import Any

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.session import Session
from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.ir import Block, walk
from ptoas_check.validator.settings import ASCEND, PTO

#: The compiler for each name of a target.
COMPILERS = {"pto": PTO, "ascend": ASCEND, "asc": ASCEND}


def compiler_of(target: Any) -> str | None:
    """The compiler for a TVM target, or `None` if the target is not an Ascend NPU."""
    keys = () if target is None else target.keys
    return next((compiler for key, compiler in COMPILERS.items() if key in keys), None)


def refuse_vmi_on_ascend(session: Session, kernel: Block) -> None:
    """Reports a kernel for Ascend C that uses VMI, at its first VMI op."""
    ops = walk(kernel.operations) if session.settings.compiler == ASCEND else []
    if op := next((op for op in ops if op.name.startswith(VMI_PREFIX)), None):
        refuse_target(session, Site(op.span, callers=tuple(op.labels)), "T.vmi", ASCEND, PTO)


def refuse_target(session: Session, site: Site, function: str, given: str, needed: str) -> None:
    words = {"op": f"`{function}`", "expected": f'"{needed}"'}
    session.report([session.fault("wrong-target", site, f'"{given}"', **words)])
