"""Tells which compiler a TileLang target leads to, and refuses VMI where PTOAS is not reached."""

from collections.abc import Iterable, Iterator
from typing import Any

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.session import Session
from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.core import Operation, walk
from ptoas_check.validator.settings import ASCEND, PTO

#: The compiler for each name of a target.
COMPILERS = {"pto": PTO, "ascend": ASCEND, "asc": ASCEND}
#: The pass configuration that turns TileLang's scheduler on or off.
SCHEDULER = "tl.enable_auto_schedule"


def compiler_of(target: Any) -> str | None:
    """The compiler for a TVM target, or `None` if the target is not an Ascend NPU."""
    keys = () if target is None else target.keys
    return next((compiler for key, compiler in COMPILERS.items() if key in keys), None)


def wrong_target(session: Session, roots: Iterable[Operation]) -> Iterator[Diagnostic]:
    """The fault of a kernel for Ascend C that uses VMI, at its first VMI op."""
    if session.settings.compiler != ASCEND:
        return
    if op := next((op for op in walk(list(roots)) if op.name.startswith(VMI_PREFIX)), None):
        site = Site(op.span, callers=tuple(op.labels))
        yield session.fault("wrong-target", site, f'"{ASCEND}"', op="`T.vmi`", expected=f'"{PTO}"')
