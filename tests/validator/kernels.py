"""Builds small IR kernels one op at a time, working out the types that the text must spell."""

import re
from typing import NamedTuple

from ptoas_check import Settings, check_text


class Name(NamedTuple):
    text: str
    type: str
    lanes: int = 0
    element: str = ""


class Kernel:
    def __init__(self):
        self._arguments, self._lines, self._functions = [], [], []

    def argument(self, type, lanes=0, element=""):
        self._arguments.append(name := Name(f"%a{len(self._arguments)}", type, lanes, element))
        return name

    def unknown_register(self, lanes, element):
        """The result of an op that the checker knows nothing about."""
        name = Name(f"%u{len(self._lines)}", _register(lanes, element), lanes, element)
        self._lines.append(f'{name.text} = "other.make"() : () -> {name.type}')
        return name

    def number(self, value, type="index"):
        """`None` is a number that only the running kernel knows."""
        if value is None:
            return self.argument(type)
        if isinstance(value, Name):
            return value
        name = Name(f"%c{len(self._lines)}", type)
        self._lines.append(f"{name.text} = arith.constant {value} : {type}")
        return name

    def pointer(self, element, space="ub"):
        return self.argument(f"!pto.ptr<{element}, {space}>")

    def load(self, lanes, element, stride=None, offset=0, space="ub", source=None, **attributes):
        source = source or self.pointer(element, space)
        head = f"{source.text}[{self.number(offset).text}]" + (f", {stride.text}" if stride else "")
        return self._emit("vload", head, [source], [(lanes, element)], attributes)

    def store(self, value, mask=None, strides=(), op="vstore", to=None, offset=0, **attributes):
        """Returns the pointer that it stores to."""
        to, masks = to or self.pointer(value.element), [mask] if mask else []
        rest = "".join(f", {each.text}" for each in (*strides, *masks))
        head = f"{value.text}, {to.text}[{self.number(offset).text}]{rest}"
        self._emit(op, head, [value, to, *masks], [], attributes)
        return to

    def mask(self, lanes, active=None):
        return self.op("create_mask", self.number(active), gives=[(lanes, "pred")])

    def repeat(self, lanes, element):
        return self.op("vbrc", self.argument(element), gives=[(lanes, element)])

    def convert(self, value, element, **attributes):
        return self.op("vcvt", value, gives=[(value.lanes, element)], **attributes)

    def largest(self, value, group=1, mask=None):
        mask = mask or self.mask(value.lanes)
        return self.op("vcmax", value, mask, gives=[(group, value.element)], group=group)

    def compare(self, value, seed):
        return self.op("vcmp", value, value, seed, gives=[(value.lanes, "pred")], cmp="le")

    def op(self, name, *operands, gives=None, **attributes):
        """By default the result is like the first register among the operands."""
        if gives is None:
            like = next(each for each in operands if each.element not in ("", "pred"))
            gives = [(like.lanes, like.element)]
        return self._emit(name, ", ".join(o.text for o in operands), operands, gives, attributes)

    def line(self, text):
        self._lines.append(text)

    def arith(self, name, one, other):
        one, other = self.number(one), self.number(other)
        result = Name(f"%s{len(self._lines)}", "i1" if name.startswith("cmpi") else "index")
        self.line(f"{result.text} = arith.{name} {one.text}, {other.text} : index")
        return result

    def loop(self, body, *initial, rounds=3):
        """`body(counter, *carried)` returns what the next round carries."""
        start, stop, step = (self.number(each).text for each in (0, rounds, 1))
        counter = Name(f"%i{len(self._lines)}", "index")
        carried, results = self._like(initial, "x"), self._like(initial, "r")
        head = f"scf.for {counter.text} = {start} to {stop} step {step}"
        pairs = ", ".join(f"{a.text} = {b.text}" for a, b in zip(carried, initial, strict=True))
        self._open(results, head + (f" iter_args({pairs})" if initial else ""))
        self._close("scf.yield", body(counter, *carried))
        return results[0] if len(results) == 1 else results

    def branch(self, condition, then, otherwise):
        """The value of `then()`, or else `otherwise`."""
        results = self._like([otherwise], "r")
        self._open(results, f"scf.if {condition.text}")
        self._close("scf.yield", then())
        self._lines[-1] += " else {"
        self._close("scf.yield", otherwise)
        return results[0]

    def function(self, body, like, attributes="", visibility="private"):
        """A function of one register. Returns what calls it."""
        first, name = len(self._lines), f"@helper{len(self._functions)}"
        (argument,) = self._like([like], "x")
        self._close("return", result := body(argument))
        head = f"func.func {visibility} {name}({argument.text}: {like.type}) -> {result.type}"
        self._functions += [f"{head} {attributes} {{", *self._lines[first:]]
        self._lines[first:] = [""] * (len(self._lines) - first)

        def call(value, attributes=""):
            (made,) = self._like([result], "r")
            types = f"({like.type}) -> {made.type}"
            self.line(f"{made.text} = func.call {name}({value.text}) {attributes} : {types}")
            return made

        return call

    def leak(self, value):
        """Hands a value to an op that the checker knows nothing about."""
        self._lines.append(f'"other.use"({value.text}) : ({value.type}) -> ()')

    def text(self):
        arguments = ", ".join(f"{each.text}: {each.type}" for each in self._arguments)
        return "\n".join(
            [
                'module attributes {pto.target_arch = "a5",'
                " pto.kernel_kind = #pto.kernel_kind<vector>} {",
                *self._functions,
                f"func.func @kernel({arguments}) {{",
                *self._lines,
                "return\n}\n}\n",
            ]
        )

    def report(self, ptoas="0.60", **settings):
        return check_text(self.text(), settings=Settings(ptoas=ptoas, **settings))

    def found(self, ptoas="0.60", **settings):
        return self.report(ptoas, **settings).diagnostics

    def faults(self, **settings):
        """Each diagnostic's code, with the op that it stands at."""
        return [(found.code, self.op_at(found.span)) for found in self.found(**settings)]

    def op_at(self, span):
        line = self.text().split("\n")[span.line - 1]
        return re.search(r"(?<!!)\b(?:pto|scf|func)\.(?:vmi\.)?(\w+)", line)[1]

    def _like(self, values, letter):
        place = f"%{letter}{len(self._lines)}_"
        return [value._replace(text=f"{place}{at}") for at, value in enumerate(values)]

    def _open(self, results, head):
        names, types = (", ".join(each[at] for each in results) for at in (0, 1))
        self.line(f"{names} = {head} -> ({types}) {{" if results else f"{head} {{")

    def _close(self, terminator, values):
        values = [values] if isinstance(values, Name) else values or ()
        names, types = (", ".join(each[at] for each in values) for at in (0, 1))
        self._lines += [f"{terminator} {names} : {types}" if values else "", "}"]

    def _emit(self, op, head, typed, gives, attributes):
        made = [
            Name(f"%v{len(self._lines)}_{at}", _register(*shape), *shape)
            for at, shape in enumerate(gives)
        ]
        pairs = ", ".join(_attribute(*pair) for pair in attributes.items())
        line = f"pto.vmi.{op} {head} {{{pairs}}}".removesuffix(" {}")
        line += f" : {', '.join(each.type for each in typed)}"
        if made:
            names, types = (", ".join(part) for part in list(zip(*made, strict=True))[:2])
            line = f"{names} = {line} -> {types}"
        self._lines.append(line)
        return made[0] if len(made) == 1 else made


def _register(lanes, element):
    return f"!pto.vmi.{'mask' if element == 'pred' else 'vreg'}<{lanes}x{element}>"


def _attribute(name, value):
    if value is True:
        return name
    return f'{name} = "{value}"' if isinstance(value, str) else f"{name} = {value}"
