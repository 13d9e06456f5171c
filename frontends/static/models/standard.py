"""Finds the model of a dotted name that belongs to neither frontend."""

from __future__ import annotations

import math
from functools import partial

from ptoas_check.frontends.static.models import arrays, builtins, options, records, testing
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import Builtin, External

_MODELS = {**builtins.MODELS, **options.MODELS, **records.MODELS, **testing.MODELS}
_CONSTANTS = {"math.inf": math.inf, "math.pi": math.pi, "typing.TYPE_CHECKING": False}


def standard(machine: Machine, path: str) -> object:
    if path in _MODELS:
        return Builtin(path, partial(_MODELS[path], machine))
    if path == "sys.modules":
        return builtins.LoadedModules(machine)
    if path in _CONSTANTS:
        return _CONSTANTS[path]
    return testing.mark(machine, path) or arrays.member(machine, path) or External(path)
