"""Compiles the tables that the backend reads."""

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.schema.target import VptoModel


def compile_vpto(context: CompileContext) -> VptoModel:
    vpto, conversions = context.file.vpto, {}
    for index, row in enumerate(vpto.conversions):
        path = ("vpto", "conversions", index)
        form = context.members(row.rounding, path), row.saturates
        for source in context.elements(row.source, path):
            conversions.update({(source, to): form for to in context.elements(row.to, path)})
    for name in vpto.instructions:
        context.problems.advise_known(f"pto.{name}", context.file.ops, ("vpto", "instructions"))
    return context.compiled(
        vpto,
        ("vpto",),
        elements=context.elements(vpto.elements, ("vpto", "elements")),
        instructions={
            name: context.elements(types, ("vpto", "instructions", name))
            for name, types in vpto.instructions.items()
        },
        conversions=conversions,
    )
