"""Models `argparse`. A script is followed with its defaults, and then with each other choice."""

from collections.abc import Sequence

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static.conditions import Dependency
from ptoas_check.frontends.static.objects import Invocation, Model, Mutable, Native, SourceNode
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import Namespace, items_of
from ptoas_check.validator.diagnostics.model import Label

_FLAGS = {"store_true": [False, True], "store_false": [True, False]}

#: The values of an option, with its default first, and the call that adds it.
_Option = tuple[Sequence[object], SourceNode]


class _Parser(Model, Mutable):
    def __init__(self, machine: PyMachine, command: str, call: Invocation) -> None:
        self._machine, self._command = machine, command
        self._options: dict[str, _Option] = {}
        self._subparsers: dict[object, _Parser] = {}
        #: The name of the option whose values are the subcommands.
        self._subcommand = ""
        for parent in items_of(call.argument(None, "parents")) or ():
            self._options |= parent._options if isinstance(parent, _Parser) else {}

    def attribute(self, name: str) -> object:
        if name in ("add_argument_group", "add_mutually_exclusive_group"):
            return Native(lambda call: self)
        if name == "parse_known_args":
            return Native(lambda call: (self._parse(call), UNKNOWN))
        if name in ("error", "exit"):
            return self._machine.external("sys.exit")
        methods = {
            "add_argument": self._add,
            "add_subparsers": self._add_subparsers,
            "parse_args": self._parse,
            "set_defaults": self._set,
        }
        return Native(methods[name]) if name in methods else NotImplemented

    def _add(self, call: Invocation) -> object:
        names = [argument for argument in call.positional if isinstance(argument, str)]
        long = [name for name in names if name.startswith("--")] or names
        name = call.argument(None, "dest", long[0].lstrip("-").replace("-", "_") if long else None)
        if not isinstance(name, str):
            return NotImplemented
        values = self._values(call) if name not in self._options else []
        self._options[name] = values, (self._machine.scope.file, call.node)
        return UNKNOWN

    def _values(self, call: Invocation) -> Sequence[object]:
        machine, action = self._machine, call.argument(None, "action", "store")
        default, convert = call.argument(None, "default", None), call.argument(None, "type", None)
        if isinstance(action, str) and action in _FLAGS and "default" not in call.keywords:
            return _FLAGS[action]
        if action != "store" or not machine.can_change(self):
            return []
        if isinstance(default, str) and convert is not None:
            default = machine.invoke(convert, Invocation([default], {}, call.node))
        choices = () if "nargs" in call.keywords else items_of(call.argument(None, "choices")) or ()
        others = [choice for choice in choices if not machine.equal(choice, default)]
        return others if default is None else [default, *others]

    def _add_subparsers(self, call: Invocation) -> object:
        machine, commands = self._machine, list[object]()
        if not isinstance(dest := call.argument(None, "dest", ""), str):
            return NotImplemented
        self._subcommand = dest
        self._options[dest] = commands, (machine.scope.file, call.node)

        def add_parser(call: Invocation) -> object:
            commands.append(name := call.argument(0, "name"))
            if not isinstance(name, str):
                return NotImplemented
            return self._subparsers.setdefault(name, machine.new(_Parser(machine, name, call)))

        return Namespace({"add_parser": Native(add_parser)})

    def _set(self, call: Invocation) -> object:
        for name, value in call.keywords.items():
            self._options[name] = [value], (self._machine.scope.file, call.node)
        return None if call.complete and self._machine.can_change(self) else NotImplemented

    def _parse(self, call: Invocation) -> object:
        machine = self._machine
        if items_of(call.argument(0, "args", None)) or len(call.arguments) > 1:
            return UNKNOWN
        parsed = machine.new(_Parsed(machine))
        parser: _Parser | None = self
        while parser and not parser.has_escaped:
            parser = parser._choose(parsed)
        return UNKNOWN if parser else parsed

    def _choose(self, parsed: "_Parsed") -> "_Parser | None":
        """Sets this run's value of each option, and returns the parser of its subcommand."""
        machine = self._machine
        machine.spend(len(self._options))
        for name, (values, (file, node)) in self._options.items():
            machine.option_counts[option := (self._command, node)] = len(values)
            parsed.members[name] = UNKNOWN
            if machine.option_choices is not None and values:
                chosen = machine.option_choices.get(option, 0) % len(values)
                value = parsed.members[name] = values[chosen]
                is_shown = isinstance(value, int | str)
                label = Label(file.span(node), f"with {name}={value!r}") if is_shown else None
                parsed.sources[name] = Dependency(is_known=True, label=label)
        command = parsed.members.get(self._subcommand)
        return self._subparsers.get(command) if isinstance(command, str) else None


class _Parsed(Namespace):
    def __init__(self, machine: PyMachine) -> None:
        super().__init__({})
        self._machine = machine
        self.sources: dict[str, Dependency] = {}

    def attribute(self, name: str) -> object:
        if name in self.sources:
            self._machine.reads.append(self.sources[name])
        return super().attribute(name)


def member(machine: PyMachine, path: str) -> Model | None:
    is_parser = path == "argparse.ArgumentParser"
    return Native(lambda call: machine.new(_Parser(machine, "", call))) if is_parser else None
