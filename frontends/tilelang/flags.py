"""Builds the ops of TileLang's flags, locks and barriers, from source and from TIR alike."""

from collections.abc import Mapping

from ptoas_check.frontends.common.session import Session
from ptoas_check.validator.ir import Attribute, Value

#: The mode of a cross-core flag at which all cores of one kind meet. It is also a lock's default.
ALL_CORES = 0
#: The parameters of a function in order, each with what it gives: the pipes, the id or the mode.
_FLAG = {"hard_event": "pipe", "event_id": "id"}
_LOCK = {"pipe": "pipe", "buf_id": "id", "mode": "mode"}
_ALL_CORES_FLAG = {"pipe": "pipe", "flag_id": "id"}
_CROSS_CORE_FLAG = {"mode_id": "mode", **_ALL_CORES_FLAG}
#: The op and the parameters of each function. Its intrinsic has the same name and arguments.
FUNCTIONS = {
    "ascend_cross_core_set_flag": ("pto.sync.set", _CROSS_CORE_FLAG),
    "ascend_cross_core_wait_flag": ("pto.sync.wait", _CROSS_CORE_FLAG),
    "ascend_get_buf": ("pto.get_buf", _LOCK),
    "ascend_pipe_barrier": ("pto.barrier", {"pipe_t": "pipe"}),
    "ascend_rls_buf": ("pto.rls_buf", _LOCK),
    "ascend_set_flag": ("pto.set_flag", _FLAG),
    "ascend_sync_inter_arrive": ("pto.sync.set", _ALL_CORES_FLAG),
    "ascend_sync_inter_wait": ("pto.sync.wait", _ALL_CORES_FLAG),
    "ascend_wait_flag": ("pto.wait_flag", _FLAG),
}


def synchronise(session: Session, name: str, given: Mapping[str, object]) -> None:
    """Builds the op `name`. The `pipe` is a text such as "V", "PIPE_V" or, for a flag, "MTE2_V"."""
    rule, number, mode = session.rules.op(name), given.get("id"), given.get("mode", ALL_CORES)
    sync = rule.effects.sync if rule and rule.effects else None
    assert sync is not None
    stated: dict[str | None, Attribute] = {sync.pipe: None, sync.to: None}
    if isinstance(pipes := given["pipe"], str):
        names = pipes.partition("_")[::2] if sync.to else (pipes.removeprefix("PIPE_"),)
        stated |= zip((sync.pipe, sync.to), (f"PIPE_{pipe}" for pipe in names), strict=False)
    stated[sync.mode] = int(mode) if isinstance(mode, int) else None
    if isinstance(number, int) and sync.to:  # TileLang makes a lock of a flag with a large id
        is_event = f"EVENT_ID{number}" in session.rules.sets["events"]
        number = f"EVENT_ID{number}" if is_event else session.builder.constant(number)
    operands = [number] if isinstance(number, Value) else []
    if isinstance(number, int | str):
        stated[sync.id] = number
    elif operands and session.rules.op(f"{name}_dyn"):
        name += "_dyn"
    session.builder.create(name, operands, (), {key: stated[key] for key in stated if key})
