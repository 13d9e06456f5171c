"""Checks one call of a function that the rules cover, for the guards of both frontends."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ptoas_check.frontends.common.calls import Bound, Call, bind
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.translate import leave_unchecked, translate, translate_bound
from ptoas_check.frontends.runtime.call_sites import SourceCall
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.validator.ir.core import Value


def source_call(
    function: str, written: SourceCall, real: partial[Any], convert: Callable[[Any], object]
) -> Call:
    positional = [written.argument(convert(value), at) for at, value in enumerate(real.args)]
    named = {name: written.argument(convert(value), name) for name, value in real.keywords.items()}
    return Call(function, positional, named, written.site)


def bind_if_known(session: Session, call: Call) -> Bound | None:
    """Binds a call, unless the installed frontend takes arguments that the rules do not know."""
    if call.function not in session.surface.functions:
        return None
    bound = bind(session.surface, call, session.versions)
    return bound if isinstance(bound, Bound) else None


def guarded_call(
    session: Session,
    call: Call,
    build: Callable[[], Any],
    deliver: Callable[[], None],
    reporter: Reporter,
) -> tuple[Any, list[Value]]:
    """Checks a call, then runs `build`. Returns the built value, and the results in our IR."""
    __tracebackhide__ = True
    results: list[Value] = []
    if bound := bind_if_known(session, call):
        with reporter.isolated():
            results = translate_bound(session, bound, call.site) or []
            deliver()
        return build(), results
    try:
        built = build()
    except TypeError:
        with reporter.isolated():
            translate(session, call)
            deliver()
        raise
    leave_unchecked(session, call)
    return built, []
