"""`ptoas-check rules`: lists, explains, validates, compares and exports the rules."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Iterable

from ptoas_check.catalogue import codes, conversions, ops, reference, schema, tables, versions
from ptoas_check.catalogue.differences import differences
from ptoas_check.catalogue.document import Block, Paragraph, markdown, terminal_lines
from ptoas_check.catalogue.header import as_header
from ptoas_check.catalogue.source import RulesSource
from ptoas_check.catalogue.types import types_page
from ptoas_check.cli import common
from ptoas_check.cli.arguments import PTOAS_HELP, RULES_HELP
from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.rules.compile.document import BUILT_IN_NAME
from ptoas_check.rules.errors import RulesError, did_you_mean
from ptoas_check.rules.loader import BUILT_IN, SCHEMA, read_rules
from ptoas_check.rules.table import OpRule, Rules, full_name, short_name
from ptoas_check.validator.diagnostics.model import UNCHECKED, UNFINISHED
from ptoas_check.validator.diagnostics.render.terminal import print_lines
from ptoas_check.validator.settings import Settings, resolve_settings

Command = Callable[[argparse.Namespace, Settings], int]


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    chosen = {name: getattr(options, name, None) for name in ("rules", "ptoas")}
    command: Command = options.command
    return command(options, resolve_settings(**chosen))


def _parser() -> argparse.ArgumentParser:
    # Without a default, a flag is as good before the subcommand as after it.
    shared = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    shared.add_argument("--rules", metavar="FILE", help=RULES_HELP)
    shared.add_argument("--ptoas", metavar="RELEASE", help=PTOAS_HELP)
    parser = argparse.ArgumentParser(
        "ptoas-check rules", description="Shows the rules.", parents=[shared], allow_abbrev=False
    )
    parser.set_defaults(command=_overview)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def add(command: Command, summary: str) -> argparse.ArgumentParser:
        name = command.__name__.lstrip("_")
        added = commands.add_parser(
            name, help=summary, description=summary, parents=[shared], allow_abbrev=False
        )
        added.set_defaults(command=command)
        return added

    add(_list, "list the ops and the rule codes")
    add(_show, "show an op's signature and conditions").add_argument("op", metavar="OP")
    add(_explain, "explain a rule, with examples").add_argument("code", metavar="CODE")
    add(_types, "show the element types, lane counts and memory spaces")
    add(_conversions, "show the matrix of conversions")
    add(_versions, "list the PTOAS versions and releases, with their evidence")
    add(_validate, "check a rules file").add_argument("file", nargs="?", metavar="FILE")
    add(_schema, "print the JSON Schema of a rules file")
    export = add(_export, "write the rules file, or its tables for other programs")
    export.add_argument(
        "--format",
        choices=("json", "tables", "markdown", "cpp"),
        default="json",
        help="the rules file to edit (default), JSON with all spelt out, a reference, or a header",
    )
    export.add_argument("-o", "--output", metavar="OUT", help="by default, standard output")
    diff = add(_diff, "show what differs between two PTOAS versions, or two rules files")
    diff.add_argument("old", metavar="OLD", help=f"a version, a rules file, or `{BUILT_IN_NAME}`")
    diff.add_argument("new", metavar="NEW")
    drift = add(_drift, "check that every layer and installed frontend agrees with the rules")
    drift.add_argument("ops", nargs="*", metavar="OP", help="make programs for these ops alone")
    drift.add_argument("--thorough", action="store_true", help="try every value of every part")
    drift.add_argument("--ptoas-bin", metavar="PATH", help="also compare with this `ptoas`")
    return parser


def _print(blocks: Iterable[Block]) -> int:
    print_lines(terminal_lines(blocks), sys.stdout)
    return 0


def _overview(_: argparse.Namespace, settings: Settings) -> int:
    more = Paragraph("`ptoas-check rules --help` lists the commands that show more.")
    return _print([*reference.overview(settings.load_rules()), more])


def _list(_: argparse.Namespace, settings: Settings) -> int:
    rules = settings.load_rules()
    asked = set(rules.timeline.select(settings.ptoas))
    listed = (op for op in ops.every_op(rules) if asked & {*op.versions, *op.unknown_in})
    return _print([ops.op_list(listed, rules), codes.code_list(rules)])


def _show(options: argparse.Namespace, settings: Settings) -> int:
    op = _op_named(options.op, settings.load_rules())
    source = RulesSource(settings.rules)
    return _print([*ops.op_page(op, source, settings), ops.terms_in([op], source)])


def _op_named(name: str, rules: Rules) -> OpRule:
    # Authors write `T.vmi.vadd` or `T.simd.vld`, and `tgather` for `pto.tgather`.
    called = surface_for(rules, "tilelang").functions.get(name.removeprefix("T."), ())
    spellings = [full_name(name), f"pto.{name}", full_name(name.rpartition("vmi.")[2])]
    spellings += [function.op for function in called if function.op]
    if op := next(filter(None, map(rules.op, spellings)), None):
        return op
    if name in rules.codes:
        raise common.UsageError(f"`{name}` is a rule; see `ptoas-check rules explain {name}`")
    bare = name.rpartition("vmi.")[2]
    if bare in rules.missing_ops:
        use, help = rules.missing_ops[bare]
        raise common.UsageError(f"there is no op `{name}`; {f'use `{use}`' if use else help}")
    suggestion = did_you_mean(bare, map(short_name, rules.op_names))
    raise common.UsageError(f"there is no op `{name}`{suggestion}")


def _explain(options: argparse.Namespace, settings: Settings) -> int:
    rules, code = settings.load_rules(), options.code
    if code in rules.codes:
        return _print(codes.code_page(rules.rule(code), rules, settings.rules))
    if rules.op(full_name(code)):
        raise common.UsageError(f"`{code}` is an op; see `ptoas-check rules show {code}`")
    if code in (UNCHECKED, *UNFINISHED):
        raise common.UsageError(f"`{code}` is no rule: it marks code that could not be checked")
    raise common.UsageError(f"there is no rule `{code}`{did_you_mean(code, rules.codes)}")


def _types(_: argparse.Namespace, settings: Settings) -> int:
    return _print(types_page(RulesSource(settings.rules)))


def _conversions(_: argparse.Namespace, settings: Settings) -> int:
    rules = settings.load_rules()
    shown = rules.timeline.enclosing_versions(settings.ptoas)
    return _print(conversions.conversions_page(rules, shown))


def _versions(_: argparse.Namespace, settings: Settings) -> int:
    return _print(versions.versions_page(settings.load_rules()))


def _validate(options: argparse.Namespace, settings: Settings) -> int:
    path = options.file or settings.rules
    data, name = read_rules(path or BUILT_IN), path or "the built-in rules file"
    try:
        rules = schema.validated(data)
    except RulesError as error:
        common.complain(str(RulesError(error.problems, name)))
        return 1
    counts = f"{len(rules.op_names)} ops, {len(rules.codes)} rules"
    return _print([Paragraph(f"{name} is valid: {counts}")])


def _schema(_options: argparse.Namespace, _settings: Settings) -> int:
    common.write_output(None, read_rules(SCHEMA))
    return 0


def _export(options: argparse.Namespace, settings: Settings) -> int:
    common.protect_inputs(options.output, settings.rules or BUILT_IN)
    rules = settings.load_rules()
    content: str | bytes
    if options.format == "markdown":
        content = markdown(reference.reference(settings.rules))
    elif options.format == "cpp":
        content = as_header(rules)
    elif options.format == "tables":
        content = tables.as_json(RulesSource(settings.rules))
    else:
        content = read_rules(settings.rules or BUILT_IN)
    common.write_output(options.output, content)
    return 0


def _diff(options: argparse.Namespace, settings: Settings) -> int:
    sides = options.old, options.new
    if any(map(_names_a_file, sides)):
        old, new = (RulesSource(None if side == BUILT_IN_NAME else side) for side in sides)
        changes = list(differences(old, new))
    else:
        for side in sides:
            settings._replace(ptoas=side).load_rules()
        changes = list(versions.changes(RulesSource(settings.rules), *sides))
    return _print(changes or [Paragraph("No rule differs.")])


def _names_a_file(side: str) -> bool:
    return side == BUILT_IN_NAME or side.endswith(".json") or os.path.isfile(side)


def _drift(options: argparse.Namespace, settings: Settings) -> int:
    from ptoas_check.cli.drift import report_drift

    rules = settings.load_rules()
    chosen = [_op_named(name, rules) for name in options.ops] or ops.every_op(rules)
    return report_drift(chosen, settings, options.thorough, options.ptoas_bin)
