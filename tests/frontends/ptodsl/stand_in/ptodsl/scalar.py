from ptodsl._surface_values import build, typed
from ptodsl._vmi import _parts

__all__ = ["cast", "load"]


def cast(value, dtype):
    return typed(value, str(dtype))


def load(pointer, offset):
    element = _parts(pointer)[1]
    syntax = f"%[%] : {pointer.type} -> {element}"
    return build("pto.load", syntax, [pointer, typed(offset)], element)
