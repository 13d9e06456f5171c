from ptoas.mlir import ir


class _SurfaceValue:
    def __init__(self, value):
        self._value, self.type = value, value.type

    def __add__(self, other):
        return build(
            "arith.addi", f"%, % : {self.type}", [self, typed(other, self.type)], self.type
        )

    def __mul__(self, other):
        return build(
            "arith.muli", f"%, % : {self.type}", [self, typed(other, self.type)], self.type
        )

    def __gt__(self, other):
        return build(
            "arith.cmpi", f"sgt, %, % : {self.type}", [self, typed(other, self.type)], "i1"
        )


def build(name, syntax, operands=(), *types, **attributes):
    op = ir.Operation(name, syntax, [each._value for each in operands], types, **attributes)
    return _SurfaceValue(op.results[0]) if types else op


def typed(number, type="index"):
    """A Python number as a constant, or a value cast to `type`."""
    if isinstance(number, _SurfaceValue):
        is_cast = number.type != type
        return (
            build("arith.index_cast", f"% : {number.type} to {type}", [number], type)
            if is_cast
            else number
        )
    value = float(number) if type[0] == "f" else ir.IntegerAttr(number)
    return build(
        "arith.constant", f"{getattr(value, 'value', value)} : {type}", (), type, value=value
    )
