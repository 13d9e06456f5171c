"""Runs TileLang's passes on a kernel, and keeps the result on disk for the next test run.

After the passes, copies are DMA, buffers have addresses, flags are in place and `T.Parallel` loops
are vector ops. They take seconds for a kernel, far longer than checking or running it.
"""

import json
import zlib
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

from ptoas_check.frontends.tilelang.tir.parallel import VECTORISER
from ptoas_check.rules.cache import cached

#: The stage that each pass gets. One merges all UB buffers, the other hides the parameters.
_INPUTS = {"tl.MergeUBAllocations": "unmerged", "tl.MakePackedAPI": "placed"}
_VECTORISERS = (VECTORISER, "tl.AscendSimdVFLowerParallel")
_PASS_CONFIGS = "tilelang_pass_configs"
#: Raise this when an entry of the cache changes its content.
_ENTRY_FORMAT = 1
_MOST_CACHE_BYTES = 256 * 2**20


class Lowered:
    """A function and its target. The passes run on first use, and their errors pass through."""

    def __init__(self, function: Any, target: Any, pass_configs: Any = None) -> None:
        self.function = function
        self.target = determine_target(target, return_object=True)
        own = function.attrs.get(_PASS_CONFIGS, {}) if function.attrs else {}
        self.config = normalize_pass_configs({**own, **(pass_configs or {})})
        self._stages: dict[str, str] = {}
        self._has_run_passes = False

    @cached_property
    def vectorised(self) -> Any:
        """The module just after its `T.Parallel` loops became vector ops."""
        return from_json_graph_str(self._stage("vectorised"))

    @cached_property
    def unmerged(self) -> Any:
        """The last module in which each UB buffer is an allocation of its own."""
        return from_json_graph_str(self._stage("unmerged"))

    @cached_property
    def placed(self) -> Any:
        """The last module that has the author's parameters. All flags are placed by then."""
        return from_json_graph_str(self._stage("placed"))

    @cached_property
    def artifact(self) -> Any:
        """What `tilelang.lower` returns."""
        host, device = (from_json_graph_str(self._stage(part)) for part in ("host", "device"))
        parameters, source = extrac_params(self.function), self._stage("source")
        return CompiledArtifact(host, device, parameters, source, target=self.target)

    def _stage(self, name: str) -> str:
        if not self._stages:
            self.load()
        return self._stages[name]

    def load(self) -> bool:
        """Gets the stages, and says whether they came from the cache. The plugin hooks this."""
        if env.is_cache_globally_disabled() or not CacheState.is_enabled():  # TileLang's switches
            entry = self._run_passes()
        else:
            entry = cached("lowered", self._key(), self._run_passes, _MOST_CACHE_BYTES)
        self._stages = json.loads(zlib.decompress(entry))
        return not self._has_run_passes

    def _key(self) -> bytes:
        """The saved function includes its source lines, which diagnostics are given at."""
        config = sorted((str(name), str(value)) for name, value in self.config.items())
        settings = _ENTRY_FORMAT, tilelang.__version__, str(self.target), config
        return f"{settings}{tvm.ir.save_json(self.function)}".encode()

    def _run_passes(self) -> bytes:
        self._has_run_passes = True
        modules: dict[str, Any] = {}
        passes = tvm.transform.PassContext(3, config=self.config, instruments=[_Recorder(modules)])
        with passes, self.target:
            artifact = tilelang.lower(self.function, target=self.target)
        modules |= {"host": artifact.host_mod, "device": artifact.device_mod}
        stages = {name: tvm.ir.save_json(module) for name, module in modules.items()}
        return zlib.compress(json.dumps({**stages, "source": artifact.kernel_source}).encode())


@tvm.ir.instrument.pass_instrument
class _Recorder:
    def __init__(self, modules: dict[str, Any]) -> None:
        self._modules = modules

    def run_before_pass(self, module: Any, info: Any) -> None:
        if info.name in _INPUTS:
            self._modules[_INPUTS[info.name]] = module

    def run_after_pass(self, module: Any, info: Any) -> None:
        if info.name in _VECTORISERS:
            self._modules["vectorised"] = module
