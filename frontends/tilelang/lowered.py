"""Runs TileLang's passes on a kernel, and keeps the result on disk for the next test run.

After the passes, copies are DMA, buffers have addresses, flags are in place and `T.Parallel` loops
are vector ops. They take seconds for a kernel, far longer than checking or running it.
"""

import json
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import tilelang
from tilelang import tvm
from tilelang.backend.target import determine_target
from tilelang.engine.lower import extrac_params
from tilelang.engine.param import CompiledArtifact
from tilelang.env import CacheState, env
from tilelang.transform.pass_config import normalize_pass_configs
from tvm_ffi.serialization import from_json_graph_str  # `tvm.ir.load_json` takes six times as long

from ptoas_check.rules.cache import cached

#: The stage that each pass gets: the function as written, with vector ops for its `T.Parallel`
#: loops, with its UB buffers apart for the last time, and with all flags and addresses.
STAGES = {
    "tl.MaterializeKernelLaunch": "written",
    "tl.AscendLowerTileOp": "vectorised",
    "tl.MergeUBAllocations": "unmerged",
    "tl.MakePackedAPI": "placed",
}
#: Raise this when an entry of the cache changes its content.
_ENTRY_FORMAT = 1
_MOST_CACHE_BYTES = 256 * 2**20


class Lowered:
    """A function and its target. The passes run on first use, and their errors pass through."""

    def __init__(self, function: Any, target: Any, pass_configs: Any = None) -> None:
        self.function = function
        self.target = determine_target(target, return_object=True)
        own = (function.attrs or {}).get("tilelang_pass_configs", {})
        self.config = normalize_pass_configs({**own, **(pass_configs or {})})
        self._texts: dict[str, str] = {}
        self._modules: dict[str, Any] = {}
        self._has_run_passes = False

    def stage(self, name: str) -> Any:
        """The module at one of the `STAGES`, or the `host` or `device` module at the end."""
        if name == "written":
            return tvm.IRModule.from_expr(self.function.with_attr("target", self.target))
        if not self._texts:
            self.load()
        if name not in self._modules:
            self._modules[name] = from_json_graph_str(self._texts[name])
        return self._modules[name]

    @cached_property
    def artifact(self) -> Any:
        """What `tilelang.lower` returns."""
        parts = self.stage("host"), self.stage("device"), extrac_params(self.function)
        return CompiledArtifact(*parts, self._texts["source"], target=self.target)

    def load(self) -> bool:
        """Gets the stages, and says whether they came from the cache. The plugin hooks this."""
        if env.is_cache_globally_disabled() or not CacheState.is_enabled():  # TileLang's switches
            entry = self._run_passes()
        else:
            entry = cached("lowered", self._key(), self._run_passes, _MOST_CACHE_BYTES)
        self._texts = json.loads(zlib.decompress(entry))
        return not self._has_run_passes

    def _key(self) -> bytes:
        """The saved function includes its source lines, which diagnostics are given at."""
        config = sorted((str(name), str(value)) for name, value in self.config.items())
        settings = _ENTRY_FORMAT, tilelang.__version__, str(self.target), config
        return f"{settings}{tvm.ir.save_json(self.function)}".encode()

    def _run_passes(self) -> bytes:
        self._has_run_passes = True
        modules: dict[str, Any] = {}
        watcher = StageWatcher(modules.__setitem__)
        with tvm.transform.PassContext(3, config=self.config, instruments=[watcher]), self.target:
            artifact = tilelang.lower(self.function, target=self.target)
        modules |= {"host": artifact.host_mod, "device": artifact.device_mod}
        texts = {name: tvm.ir.save_json(modules[name]) for name in modules.keys() - {"written"}}
        return zlib.compress(json.dumps({**texts, "source": artifact.kernel_source}).encode())


@tvm.ir.instrument.pass_instrument
class StageWatcher:
    """Calls `reach` with the name and the module of each stage."""

    def __init__(self, reach: Callable[[str, Any], object]) -> None:
        self._reach = reach

    def run_before_pass(self, module: Any, info: Any) -> None:
        if info.name in STAGES:
            self._reach(STAGES[info.name], module)
