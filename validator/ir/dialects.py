"""The ops of MLIR's own dialects that the IR models. Those of `pto` are in the rules file."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ptoas_check.rules.syntax import Assembly, Form, Parameter, TypeList
from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir import arith


class Definition(NamedTuple):
    """A constraint is a scalar type, one of `integer`, `float` and `number`, or "" for any."""

    #: The assembly has no forms where the parser and the printer have code for the op.
    assembly: Assembly
    #: The constraint on each operand, by role.
    operands: Mapping[str, str]
    #: The constraint on the op's result: `any` for none, "" without a result, `*` for any number.
    result: str


OPS: dict[str, Definition] = {}
_PLAIN = "plain"


def assembly_of(name: str, rules: Rules) -> Assembly | None:
    """How an op is written, by the rules or else by `OPS`. No name is in both."""
    definition = rules.op(name) or OPS.get(name)
    return definition.assembly if definition else None


def _define(
    names: str,
    operands: str = "",
    result: str = "",
    syntax: str | None = _PLAIN,
    types: TypeList = "text",
    *,
    untyped: str = "",
    is_open: bool = False,
) -> None:
    """`operands` lists each as `role:constraint`, with `*` after one that repeats."""
    written = re.findall(r"(\w+):?(\w*)(\*?)", operands)
    parameters = tuple(
        Parameter(role, arity, typed="never", implied=constraint)
        if role == untyped
        else Parameter(role, arity)
        for role, constraint, arity in written
    )
    if syntax == _PLAIN:
        syntax = ", ".join(f"%{role}{'...' * bool(arity)}" for role, _, arity in written)
    forms = () if syntax is None else (Form(syntax),)
    implied = (result,) if result == "i1" else ()
    assembly = Assembly(parameters, forms, types, implied, is_open=is_open)
    definition = Definition(assembly, {role: need for role, need, _ in written}, result)
    dialect, _, rest = names.partition(":")
    OPS.update({f"{dialect}.{name}": definition for name in rest.split()})


# Functions and control flow.
_define("builtin: module", syntax=None)
_define("func: func", syntax=None)
_define("func: call", "argument*", "*", None)
_define("func: return", "value*")
_define("scf: yield", "value*")
_define("scf: for", "start:integer stop:integer step:integer init*", "*", None)
_define("scf: while", "init*", "*", None)
_define("scf: condition", "condition:i1 value*", "", "(%condition) %value...", untyped="condition")
_define("scf: if", "condition:i1", "*", None)
_define("scf: index_switch", "selector:index", "*", None)
_define("scf: execute_region", "", "*", None)
_define("cf: br", "argument*", syntax=None)
_define("cf: cond_br", "condition:i1 argument*", syntax=None)
_define("cf: switch", "selector:integer argument*", syntax=None)

# Scalars.
_INTEGER_OPS = " ".join(name.removeprefix("arith.") for name in arith.BINARY)
_FLOAT_OPS = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"
_FUNCTIONS = "absf ceil cos erf exp exp2 expm1 floor log log1p log2 round roundeven rsqrt sin sqrt"
_define("arith: constant", "", "number", None)
_define(f"arith: {_INTEGER_OPS}", "lhs:integer rhs:integer", "integer", types="same")
_define(f"arith: {_FLOAT_OPS}", "lhs:float rhs:float", "float", types="same")
_define("arith: negf", "operand:float", "float", types="same")
_define(f"math: {_FUNCTIONS} tanh trunc", "operand:float", "float", types="same")
_define("math: powf copysign", "lhs:float rhs:float", "float", types="same")
_define("math: fma", "lhs:float rhs:float addend:float", "float", types="same")
_define("math: absi ctpop ctlz cttz", "operand:integer", "integer", types="same")
_define("arith: cmpi", "lhs:integer rhs:integer", "i1", "$predicate, %lhs, %rhs", "same")
_define("arith: cmpf", "lhs:float rhs:float", "i1", "$predicate, %lhs, %rhs", "same")
_define("arith: select", "condition:i1 lhs rhs", "any", types="same", untyped="condition")
for _names, _from, _to in (
    ("index_cast index_castui extsi extui trunci", "integer", "integer"),
    ("sitofp uitofp", "integer", "float"),
    ("fptosi fptoui", "float", "integer"),
    ("extf truncf", "float", "float"),
    ("bitcast", "number", "number"),
):
    _define(f"arith: {_names}", f"operand:{_from}", _to, "%operand {$roundingmode}", "cast")
_define("builtin: unrealized_conversion_cast", "operand*", "*", types="cast", is_open=True)

# Mutable variables, which `variables.promote_variables` removes.
_define("var: declare", "", "any")
_define("var: read", "variable", "any")
_define("var: write", "variable value")
