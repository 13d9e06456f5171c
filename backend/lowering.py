"""Chooses the form to lower a kernel to, lowers it and prints it."""

from typing import Literal, get_args

from ptoas_check.backend.a2a3.expansion import is_for_tiles, lower_to_ub
from ptoas_check.backend.errors import importing_extra, not_implemented
from ptoas_check.backend.kernel import Kernel
from ptoas_check.backend.vpto.program import lower_to_vpto
from ptoas_check.validator.ir.parser.comments import insert_comments
from ptoas_check.validator.ir.parser.syntax import ParsedOperation
from ptoas_check.validator.ir.printer import print_program
from ptoas_check.validator.ir.respelling import Respelling

Form = Literal["vpto", "ub", "llvm", "vmi"]

FORMS: tuple[Form, ...] = get_args(Form)


def lowered(kernel: Kernel, form: Form | None) -> str:
    """Changes the kernel's program in place, so the kernel cannot be used again."""
    rules, settings = kernel.hardware.rules, kernel.settings
    release = settings.ptoas if settings.names_release else None
    spelling = Respelling.for_program(kernel.program, rules, release)
    with kernel.reporting_faults():
        _refuse_stand_ins(kernel)
        if form == "llvm":
            with importing_extra("lowering to LLVM IR"):
                from ptoas_check.backend.a2a3.llvm import lower_to_llvm
            return lower_to_llvm(kernel)
        insert_comments(kernel.program)
        if form == "vmi":
            program = kernel.program
        elif form == "ub" or (form is None and is_for_tiles(kernel)):
            program = lower_to_ub(kernel)
        else:
            program = lower_to_vpto(kernel)
    return print_program(program, rules, spelling)


def _refuse_stand_ins(kernel: Kernel) -> None:
    """A frontend builds SIMT code, prints and asserts only to be run. PTOAS cannot read them."""
    for op in kernel.program.walk():
        rule = kernel.hardware.rules.op(op.name)
        is_stand_in = op.name.startswith("tl.") or bool(rule and rule.unchecked)
        if is_stand_in and not isinstance(op, ParsedOperation):
            raise not_implemented("lowering SIMT code, `T.print` or `T.device_assert`", at=op)
