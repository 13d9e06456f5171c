"""Builds small IR kernels one op at a time, working out the types that the text must spell."""

from typing import NamedTuple

from ptoas_check import Settings, check_text


class Name(NamedTuple):
    text: str
    type: str
    lanes: int = 0
    element: str = ""


class Kernel:
    def __init__(self):
        self._arguments, self._lines = [], []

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
        name = Name(f"%c{len(self._lines)}", type)
        self._lines.append(f"{name.text} = arith.constant {value} : {type}")
        return name

    def pointer(self, element, space="ub"):
        return self.argument(f"!pto.ptr<{element}, {space}>")

    def load(self, lanes, element, stride=None, offset=0, space="ub", **attributes):
        source = self.pointer(element, space)
        head = f"{source.text}[{self.number(offset).text}]" + (f", {stride.text}" if stride else "")
        return self._emit("vload", head, [source], [(lanes, element)], attributes)

    def store(self, value, mask=None, strides=(), op="vstore", **attributes):
        to, masks = self.pointer(value.element), [mask] if mask else []
        rest = "".join(f", {each.text}" for each in (*strides, *masks))
        head = f"{value.text}, {to.text}[{self.number(0).text}]{rest}"
        self._emit(op, head, [value, to, *masks], [], attributes)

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

    def leak(self, value):
        """Hands a value to an op that the checker knows nothing about."""
        self._lines.append(f'"other.use"({value.text}) : ({value.type}) -> ()')

    def text(self):
        arguments = ", ".join(f"{each.text}: {each.type}" for each in self._arguments)
        return "\n".join(
            [
                'module attributes {pto.target_arch = "a5",'
                " pto.kernel_kind = #pto.kernel_kind<vector>} {",
                f"func.func @kernel({arguments}) {{",
                *self._lines,
                "return\n}\n}\n",
            ]
        )

    def found(self, ptoas="0.60", **settings):
        return check_text(self.text(), settings=Settings(ptoas=ptoas, **settings)).diagnostics

    def faults(self, **settings):
        """Each diagnostic's code, with the op that it stands at."""
        return [(found.code, self.op_at(found.span)) for found in self.found(**settings)]

    def op_at(self, span):
        line = self.text().split("\n")[span.line - 1]
        return line.partition("pto.vmi.")[2].split()[0]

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
