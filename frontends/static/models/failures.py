"""The ways in which a program stops, goes on after an error, or expects one."""

import ast
import re
from contextlib import suppress
from functools import partial
from typing import TypeGuard

from ptoas_check.frontends.common.syntax import called_name
from ptoas_check.frontends.static.conditions import Kind
from ptoas_check.frontends.static.effects import own_nodes
from ptoas_check.frontends.static.functions import PyFunction
from ptoas_check.frontends.static.models.pure import Behaviour
from ptoas_check.frontends.static.objects import Invocation, Model, Native, Suppressor
from ptoas_check.frontends.static.state import PyMachine, RaisedError, SkippedError

_RAISES = r"(?i)raises|(assert|expect|must|should)_?(error|fail(s|ure)?|raise|re(fus|ject)\w*)$"
_EXITS = ("builtins.exit", "builtins.quit", "os._exit", "pytest.fail", "sys.exit")


def _raising(error: type[RaisedError], machine: PyMachine, call: Invocation) -> object:
    raise error


def is_named_like_raises(node: ast.AST) -> TypeGuard[ast.Call]:
    """Whether a node calls `self.assertRaises`, or another library's helper of that kind."""
    return isinstance(node, ast.Call) and bool(re.search(_RAISES, called_name(node) or ""))


def raises(machine: PyMachine, call: Invocation) -> object:
    """Models `pytest.raises`, as a context manager or with a function to call."""
    for at, callee in enumerate(call.positional, 1):
        if isinstance(callee, Model) and not isinstance(callee, str):
            expected = machine.condition(call.node, kind=Kind.REFUSAL)
            with suppress(RaisedError), machine.assuming(expected):
                for argument in call.positional:
                    if isinstance(argument, Model):
                        argument.on_read(machine.scope.file, call.node)
                machine.invoke(callee, Invocation(call.positional[at:], call.keywords))
            break
    return Suppressor(Kind.REFUSAL)


def _context_manager(machine: PyMachine, call: Invocation) -> object:
    """Models `contextmanager`. The generator is not followed, but it may catch errors."""
    function = call.argument(0, "")
    nodes = list(own_nodes(function.node)) if isinstance(function, PyFunction) else []
    machine.spend_on(len(nodes))
    kinds = [Kind.REFUSAL for node in nodes if is_named_like_raises(node)]
    kinds += [Kind.OPAQUE for node in nodes if isinstance(node, ast.ExceptHandler)]

    def enter(call: Invocation) -> object:
        unknown = machine.escape(function, *call.arguments)
        return Suppressor(kinds[0]) if kinds else unknown

    return Native(enter)


FUNCTIONS: dict[str, Behaviour] = {
    **dict.fromkeys(_EXITS, partial(_raising, RaisedError)),
    **dict.fromkeys(("pytest.skip", "pytest.xfail"), partial(_raising, SkippedError)),
    "contextlib.contextmanager": _context_manager,
    "contextlib.suppress": lambda machine, call: Suppressor(Kind.OPAQUE),
    "pytest.raises": raises,
}
