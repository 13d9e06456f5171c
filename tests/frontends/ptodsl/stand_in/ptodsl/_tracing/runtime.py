from types import SimpleNamespace

from ptoas.mlir import ir
from ptodsl._surface_values import _SurfaceValue


class TracingRuntime:
    def __init__(self, function, target):
        self._function, self.module_spec = function, SimpleNamespace(target_arch=target)

    def verify_module(self, module):
        pass

    def build_module(self):
        types = list(map(str, self._function.__annotations__.values()))
        ir.current.context = ir.Context()
        try:
            top, body = ir.Block(), ir.Block(*types)
            target = f'attributes {{pto.target_arch = "{self.module_spec.target_arch}"}}'
            module = ir.Operation("builtin.module", target, blocks=[top])
            parameters = ", ".join(f"%: {type}" for type in types)
            header = f"@{self._function.__name__}({parameters}) attributes {{pto.entry}}"
            with top:
                ir.Operation("func.func", header, body.arguments, blocks=[body])
            with body:
                self._function(*map(_SurfaceValue, body.arguments))
                ir.Operation("func.return", "")
            self.verify_module(module)
        finally:
            ir.current.context = None
        return module, {}
