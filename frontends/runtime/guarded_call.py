"""Checks one call of a function that the rules cover, for the guards of both frontends."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ptoas_check.frontends.common.calls import Call
from ptoas_check.frontends.common.forms import CallForm, bind
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.translate import leave_unchecked, translate, translate_form
from ptoas_check.frontends.runtime.call_sites import SourceCall
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.validator.ir import Value


def source_call(
    function: str, written: SourceCall, real: partial[Any], convert: Callable[[Any], object]
) -> Call:
    positional = [written.argument(convert(value), at) for at, value in enumerate(real.args)]
    named = {name: written.argument(convert(value), name) for name, value in real.keywords.items()}
    return Call(function, positional, named, written.site)


def guarded_call(
    session: Session,
    call: Call,
    build: Callable[[], Any],
    deliver: Callable[[Session], None],
    reporter: Reporter,
) -> tuple[Any, list[Value]]:
    """Checks a call, then runs `build`. Returns the built value, and the results in our IR."""
    __tracebackhide__ = True
    form, results = None, list[Value]()
    with reporter.isolated():
        if isinstance(form := bind(session, call), CallForm):
            results = translate_form(form) or []
            deliver(session)
    if isinstance(form, CallForm):
        return build(), results
    try:
        built = build()
    except TypeError:
        with reporter.isolated():
            translate(session, call)
            deliver(session)
        raise
    leave_unchecked(session, call)
    return built, []
