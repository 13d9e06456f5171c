"""The kernel around a tile op or a physical op, written so that Python can say the same."""

from ptoas_check.catalogue.programs import SampleKernel
from ptoas_check.drift.writer import BUFFER_BYTES
from ptoas_check.validator.ir import Type
from ptoas_check.validator.ir.parser.syntax import ParsedOperation


class PhysicalKernel(SampleKernel):
    """Also makes tiles, physical registers and streams, and stores physical results."""

    attributes = " attributes {pto.kernel}"

    def define(self, name: str, type: Type) -> None:
        match type:
            case Type(kind="tile"):
                address = len(self.body) * BUFFER_BYTES
                self.body.append(f"{name}_at = arith.constant {address} : i64")
                self.body.append(f"{name} = pto.alloc_tile addr = {name}_at : {type}")
            case Type(kind="physical_vreg"):
                place, pointer = self.place(f"{name}_in", type.element)
                self.body.append(f"{name} = pto.vlds {place} : {pointer} -> {type}")
            case Type(kind="physical_mask", granularity=bits) if self.rules.op(f"pto.pset_{bits}"):
                self.body.append(f'{name} = pto.pset_{bits} "PAT_ALL" : {type}')
            case Type(element="!pto.align") if source := self.arguments.get("%source"):
                self.body.append(f"{name} = pto.vldas %source : {source} -> {type}")
            case Type(element="!pto.align"):
                self.body.append(f"{name} = pto.init_align : {type}")
            case _:
                super().define(name, type)

    def store(self, name: str, type: Type, producer: ParsedOperation) -> None:
        element = self.rules.elements.get(type.element or "")
        if type.kind == "physical_vreg" and element:
            mask = Type("physical_mask", granularity=f"b{element.bits}")
            self.define(f"{name}_all", mask)
            place, pointer = self.place(f"{name}_out", type.element)
            self.body.append(f"pto.vsts {name}, {place}, {name}_all : {type}, {pointer}, {mask}")
        elif type.kind == "physical_mask":
            place, pointer = self.place(f"{name}_out", "ui32")
            self.body.append(f'pto.psts {name}, {place}, "NORM" : {type}, {pointer}, index')
