"""`ptoas-check rules`: lists, explains, validates, compares and exports the rules."""

import argparse
import os
import shutil
import sys
from collections.abc import Iterable

from ptoas_check.catalogue import codes, conversions, header, ops, reference, tables, versions
from ptoas_check.catalogue.differences import differences
from ptoas_check.catalogue.document import Block, markdown, terminal_lines
from ptoas_check.catalogue.types import types_page
from ptoas_check.cli import common
from ptoas_check.cli.arguments import PTOAS_HELP, RULES_HELP
from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.rules.compile.document import BUILT_IN_NAME
from ptoas_check.rules.compile.file import compile_rules
from ptoas_check.rules.errors import RulesError, did_you_mean
from ptoas_check.rules.loader import BUILT_IN, SCHEMA, read_rules
from ptoas_check.rules.table import OpRule, Rules, full_name, short_name
from ptoas_check.validator.diagnostics.model import UNCHECKED, UNFINISHED
from ptoas_check.validator.diagnostics.render.terminal import print_lines
from ptoas_check.validator.diagnostics.render.text import printable
from ptoas_check.validator.settings import Settings, resolve_settings

_COMMANDS = {
    "list": "list the ops and the rule codes",
    "show": "show an op's signature and conditions",
    "explain": "explain a rule, with examples",
    "types": "show the element types, lane counts and memory spaces",
    "conversions": "show the matrix of conversions",
    "versions": "list the PTOAS versions and releases, with their evidence",
    "validate": "check a rules file",
    "schema": "print the JSON Schema of a rules file",
    "export": "write the rules file, or its tables for other programs",
    "diff": "show what differs between two PTOAS versions, or two rules files",
    "drift": "check that every layer and installed frontend agrees with the rules",
}


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    settings = resolve_settings(None, **common.flags_of(options))
    match options.command:
        case "validate":
            return _validate(options.file or settings.rules)
        case "drift":
            return _drift(options, settings)
        case "schema":
            common.write_output(None, read_rules(SCHEMA))
        case "export":
            common.protect_inputs(options.output, settings.rules or BUILT_IN)
            common.write_output(options.output, _exported(options.format, settings))
        case "diff":
            _print(list(_diff(options.old, options.new, settings)) or ["No rule differs."])
        case _:
            _print(_page(options, settings))
    return 0


def _parser() -> argparse.ArgumentParser:
    # Without a default, a flag is as good before the subcommand as after it.
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("--rules", metavar="FILE", help=RULES_HELP)
    shared.add_argument("--ptoas", metavar="RELEASE", help=PTOAS_HELP)
    parser = argparse.ArgumentParser(
        "ptoas-check rules", description="Shows the rules.", parents=[shared], allow_abbrev=False
    )
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    add = {
        name: commands.add_parser(
            name, help=summary, description=summary, parents=[shared], allow_abbrev=False
        ).add_argument
        for name, summary in _COMMANDS.items()
    }
    add["show"]("op", metavar="OP")
    add["explain"]("code", metavar="CODE")
    add["validate"]("file", nargs="?", metavar="FILE")
    uses = "the rules file to edit (default), JSON with all spelt out, a reference, or a header"
    add["export"]("--format", choices=("json", "tables", "markdown", "cpp"), help=uses)
    add["export"]("-o", "--output", metavar="OUT", help="by default, standard output")
    add["diff"]("old", metavar="OLD", help=f"a version, a rules file, or `{BUILT_IN_NAME}`")
    add["diff"]("new", metavar="NEW")
    add["drift"]("ops", nargs="*", metavar="OP", help="make programs for these ops alone")
    add["drift"]("--thorough", action="store_true", help="try every value of every part")
    add["drift"]("--ptoas-bin", metavar="PATH", help="also compare with this `ptoas`")
    return parser


def _print(blocks: Iterable[Block]) -> None:
    print_lines(terminal_lines(blocks), sys.stdout)


def _page(options: argparse.Namespace, settings: Settings) -> Iterable[Block]:
    rules, ptoas = settings.load_rules(), settings.ptoas
    match options.command:
        case "list":
            listed = (op for op in rules.ops.values() if ops.may_exist(op, rules, ptoas))
            return ops.op_list(listed, rules), codes.code_list(rules)
        case "show":
            op = _op_named(options.op, rules)
            return *ops.op_page(op, settings), ops.terms_in(op, rules)
        case "explain":
            return _explained(options.code, rules, settings.rules)
        case "types":
            return types_page(rules)
        case "conversions":
            return conversions.conversions_page(rules, rules.timeline.enclosing_versions(ptoas))
        case "versions":
            return versions.versions_page(rules)
    more = "`ptoas-check rules --help` lists the commands that show more."
    return *reference.overview(rules), more


def _op_named(name: str, rules: Rules) -> OpRule:
    # Authors write `T.vmi.vadd` or `T.simd.vld`, and `tgather` for `pto.tgather`.
    bare = name.rpartition("vmi.")[2]
    called = surface_for(rules, "tilelang").functions.get(name.removeprefix("T."), ())
    spellings = full_name(name), f"pto.{name}", full_name(bare), *(entry.op for entry in called)
    for spelling in spellings:
        if spelling and (op := rules.op(spelling)):
            return op
    if name in rules.codes:
        raise common.UsageError(f"`{name}` is a rule; see `ptoas-check rules explain {name}`")
    if bare in rules.missing_ops:
        use, help = rules.missing_ops[bare]
        raise common.UsageError(f"there is no op `{name}`; {f'use `{use}`' if use else help}")
    suggestion = did_you_mean(bare, map(short_name, rules.op_names))
    raise common.UsageError(f"there is no op `{name}`{suggestion}")


def _explained(code: str, rules: Rules, rules_path: str | None) -> Iterable[Block]:
    if code in rules.codes:
        return codes.code_page(rules.rule(code), rules, rules_path)
    if rules.op(full_name(code)):
        raise common.UsageError(f"`{code}` is an op; see `ptoas-check rules show {code}`")
    if code in (UNCHECKED, *UNFINISHED):
        raise common.UsageError(f"`{code}` is no rule: it marks code that could not be checked")
    raise common.UsageError(f"there is no rule `{code}`{did_you_mean(code, rules.codes)}")


def _validate(path: str | None) -> int:
    """Compiles a rules file afresh, and also reports what an older format let through."""
    data, name = read_rules(path or BUILT_IN), path or "the built-in rules file"
    try:
        rules = compile_rules(data, read_rules(BUILT_IN), validating=True)
    except RulesError as error:
        common.complain(str(RulesError(error.problems, name)))
        return 1
    _print([f"{name} is valid: {len(rules.ops)} ops, {len(rules.codes)} rules"])
    return 0


def _drift(options: argparse.Namespace, settings: Settings) -> int:
    from ptoas_check.drift.checks import outcomes

    rules, ptoas = settings.load_rules(), None
    chosen = [_op_named(name, rules) for name in options.ops] or list(rules.ops.values())
    if options.ptoas_bin is not None:
        if (program := shutil.which(options.ptoas_bin)) is None:
            raise common.UsageError(f"cannot run {options.ptoas_bin}: there is no such program")
        ptoas = os.path.abspath(program)
    status = 0
    for subject, drifts in outcomes(chosen, settings, options.thorough, ptoas):
        word = ("drift", "bold red") if drifts else ("skipped" if drifts is None else "ok", "bold")
        title, *details = subject.split("\n")
        lines = [[(f"  {printable(text)}", "")] for text in (*details, *(drifts or ()))]
        print_lines([[word, (f": {printable(title)}", "")], *lines], sys.stdout)
        sys.stdout.flush()
        status |= bool(drifts)
    return status


def _exported(format: str | None, settings: Settings) -> str | bytes:
    rules = settings.load_rules()
    match format:
        case "markdown":
            return markdown(reference.reference(settings.rules))
        case "cpp":
            return header.as_header(rules)
        case "tables":
            return tables.as_json(rules)
    return read_rules(settings.rules or BUILT_IN)


def _diff(old: str, new: str, settings: Settings) -> Iterable[Block]:
    sides = old, new
    if BUILT_IN_NAME in sides or any(s.endswith(".json") or os.path.isfile(s) for s in sides):
        return differences(*(BUILT_IN if side == BUILT_IN_NAME else side for side in sides))
    for side in sides:
        rules = settings._replace(ptoas=side).load_rules()  # refuses a name that is no release
    return versions.changes(rules, old, new) if old != new else ()
