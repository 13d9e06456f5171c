"""VMI types. A part that is `None` is unknown; whether a type is legal is for the rules to say."""

from typing import Literal, NamedTuple

Kind = Literal[
    "vreg", "mask", "ptr", "memref", "scalar", "tile", "physical_vreg", "physical_mask", "other"
]

#: A tile dimension written `?`, whose value is only known at run time.
DYNAMIC = -1


class Layout(NamedTuple):
    """A `#pto.vmi.layout`. `factor` is the number after its kind, or 0 if there is none."""

    kind: str
    factor: int = 0
    slots: int = 0
    lane_stride: int = 1
    stray_fields: tuple[str, ...] = ()

    def __str__(self) -> str:
        fields = [f"{self.kind} = {self.factor}" if self.factor else self.kind]
        if self.slots:
            fields.append(f"slots = {self.slots}")
        if self.lane_stride != 1:
            fields.append(f"lane_stride = {self.lane_stride}")
        return f"#pto.vmi.layout<{', '.join([*fields, *self.stray_fields])}>"


NO_LAYOUT = Layout("none")


class Type(NamedTuple):
    """One type of any kind. Elements are spelt as in IR: `f32`, `si8`, `!pto.hif8`."""

    kind: Kind
    lanes: int | None = None
    element: str | None = None
    layout: Layout | None = None
    granularity: str | None = None
    space: str | None = None
    rows: int | None = None
    cols: int | None = None
    valid_rows: int | None = None
    valid_cols: int | None = None
    order: str | None = None
    #: The spelling of a memref, or of a type that this project does not model.
    text: str = ""

    @property
    def is_virtual(self) -> bool:
        """Whether the type is a register or a mask of VMI."""
        return self.kind in ("vreg", "mask")

    def completed_by(self, other: "Type") -> "Type":
        """This type, with its unknown parts taken from `other`."""
        pairs = zip(self, other, strict=True)
        return Type._make(rest if part is None else part for part, rest in pairs)

    @property
    def is_laid_out(self) -> bool:
        """Whether the type spells out a layout or granularity that the compiler would choose."""
        return self.layout not in (None, NO_LAYOUT) or self.granularity not in (None, "pred")

    def __str__(self) -> str:
        """The type in IR syntax, with `?` for what is unknown."""
        lanes, element = _shown(self.lanes), _shown(self.element)
        layout = f", {self.layout}" if self.layout not in (None, NO_LAYOUT) else ""
        match self.kind:
            case "vreg":
                return f"!pto.vmi.vreg<{lanes}x{element}{layout}>"
            case "mask":
                return f"!pto.vmi.mask<{lanes}x{_shown(self.granularity)}{layout}>"
            case "ptr":
                return f"!pto.ptr<{element}, {_shown(self.space)}>"
            case "scalar":
                return element
            case "tile":
                return self._tile_text()
            case "physical_vreg":
                return f"!pto.vreg<{lanes}x{element}>"
            case "physical_mask":
                return f"!pto.mask<{_shown(self.granularity)}>"
        return self.text

    def _tile_text(self) -> str:
        rows, cols, valid_rows, valid_cols = (
            "?" if size in (None, DYNAMIC) else size
            for size in (self.rows, self.cols, self.valid_rows, self.valid_cols)
        )
        # Tile types know UB only by its other name.
        fields = ["vec" if self.space == "ub" else _shown(self.space)]
        fields.append(f"{rows}x{cols}x{_shown(self.element)}")
        if (valid_rows, valid_cols) != (rows, cols):
            fields.append(f"valid={valid_rows}x{valid_cols}")
        if self.order not in (None, "row_major"):
            fields.append(f"blayout={self.order}")
        return f"!pto.tile_buf<{', '.join(fields)}>"


def _shown(part: object) -> str:
    return "?" if part is None else str(part)


def vreg(lanes: int | None, element: str | None, layout: Layout | None = NO_LAYOUT) -> Type:
    return Type("vreg", lanes, element, layout)


def mask(
    lanes: int | None, granularity: str | None = "pred", layout: Layout | None = NO_LAYOUT
) -> Type:
    return Type("mask", lanes, None, layout, granularity)


def ptr(element: str | None, space: str | None) -> Type:
    return Type("ptr", element=element, space=space)


def scalar(element: str | None) -> Type:
    return Type("scalar", element=element)


INDEX = scalar("index")
I1, I16, I32, I64 = (scalar(f"i{bits}") for bits in (1, 16, 32, 64))
