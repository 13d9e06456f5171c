import re

from ptodsl._surface_values import build, typed


def _parts(value):
    """The lanes and the element of a register, or only the element of a pointer."""
    return re.search(r"<(?:(\d+)x)?(\w+)", value.type).groups()


def _vreg(lanes, element):
    return f"!pto.vmi.vreg<{lanes}x{element}>"


def _op(name, operands, result, attributes=""):
    operands = [each for each in operands if each is not None]
    uses, types = ", ".join("%" * len(operands)), ", ".join(each.type for each in operands)
    return build(f"pto.vmi.{name}", f"{uses} {attributes} : {types} -> {result}", operands, result)


class Namespace:
    def vreg(self, lanes, dtype):
        return _vreg(lanes, dtype)

    def create_mask(self, active_lanes, *, size):
        return _op("create_mask", [typed(active_lanes)], f"!pto.vmi.mask<{size}xpred>")

    def vload(self, source, offset, *, size):
        type = _vreg(size, _parts(source)[1])
        return build(
            "pto.vmi.vload", f"%[%] : {source.type} -> {type}", [source, typed(offset)], type
        )

    def vstore(self, values, destination, offset, mask=None):
        masks = [mask] if mask else []
        types = ", ".join(each.type for each in (values, destination, *masks))
        operands = [values, destination, typed(offset), *masks]
        return build("pto.vmi.vstore", f"%, %[%]{', %' * len(masks)} : {types}", operands)

    def vbrc(self, value, *, size):
        return _op(
            "vbrc", [value], _vreg(size, _parts(value)[1] if "<" in value.type else value.type)
        )

    def vexp(self, source, mask=None):
        return _op("vexp", [source, mask], source.type)

    def vadd(self, lhs, rhs, mask=None):
        return _op("vadd", [lhs, rhs, mask], lhs.type)

    def vcadd(self, source, mask, *, reassoc=None):
        return _op("vcadd", [source, mask], _vreg(1, _parts(source)[1]), "{group = 1, reassoc}")

    def vcvt(self, source, to_dtype):
        narrows = _parts(source)[1] == "f32"
        return _op(
            "vcvt", [source], _vreg(_parts(source)[0], to_dtype), '{saturate = "SAT"}' * narrows
        )
