"""Builds flags, locks and barriers. A pipe may lack its `PIPE_`, or be unknown."""

from ptoas_check.frontends.common.session import Session
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.ir.core import Attribute, Value


def pipe_name(pipe: object) -> str | None:
    return f"PIPE_{pipe.removeprefix('PIPE_')}" if isinstance(pipe, str) else None


def flag(session: Session, op: str, pipes: object, event: int | Value) -> None:
    """`op` is `pto.set_flag` or `pto.wait_flag`, and `pipes` is a text such as "MTE2_V".

    TileLang makes a lock of a flag whose id is too large, so such an id goes in as an operand.
    """
    builder = session.builder
    ends = pipes.partition("_")[::2] if isinstance(pipes, str) else (None, None)
    stated = dict(zip(("src_pipe", "dst_pipe"), map(pipe_name, ends), strict=True))
    if isinstance(event, int) and f"EVENT_ID{event}" in session.rules.sets["events"]:
        builder.create(op, attributes={**stated, "event_id": f"EVENT_ID{event}"})
    else:
        number = builder.constant(event) if isinstance(event, int) else event
        builder.create(f"{op}_dyn", [number], attributes=stated)


def lock(builder: Builder, op: str, pipe: object, number: int | Value, mode: int | None) -> None:
    """`op` is `pto.get_buf` or `pto.rls_buf`."""
    stated: dict[str, Attribute] = {"op_type": pipe_name(pipe), "mode": mode}
    if isinstance(number, int):
        builder.create(op, attributes={**stated, "buf_id": number})
    else:
        builder.create(f"{op}_dyn", [number], attributes=stated)


def cross_core_flag(
    builder: Builder, op: str, pipe: object, event: int | Value, mode: int | None
) -> None:
    """`op` is `pto.sync.set` or `pto.sync.wait`."""
    stated: dict[str, Attribute] = {"pipe": pipe_name(pipe), "ffts_mode": mode}
    if isinstance(event, int):
        builder.create(op, attributes={**stated, "event_id": event})
    else:
        builder.create(op, [event], attributes=stated)


def pipe_barrier(builder: Builder, pipe: object) -> None:
    builder.create("pto.barrier", attributes={"pipe": pipe_name(pipe)})


def memory_barrier(builder: Builder, kind: object) -> None:
    builder.create("pto.mem_bar", attributes={"kind": str(kind) if isinstance(kind, str) else None})
