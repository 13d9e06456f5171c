"""Rewrites the `flow` table of rules format 1, as plain JSON, in format 2."""

import re

from ptoas_check.rules.plain import Object

_LAYOUTS = {
    "dense": "contiguous",
    "every_2nd": "lane_stride = 2",
    "every_4th": "lane_stride = 4",
    "split_2": "deinterleaved = 2",
    "split_4": "deinterleaved = 4",
    "blocks_2": "block_deinterleaved = 2",
    "blocks_4": "block_deinterleaved = 4",
    "slots": "slots = 8",
    "slots_2nd": "slots = 8, lane_stride = 2",
    "slots_4th": "slots = 8, lane_stride = 4",
    "heads": "slots = 1",
}
#: The passes that each value of `rebuilt` stood for.
_REWRITES = {
    "never": (),
    "per_use": ("weak-producers", "rematerialize"),
    "always": ("rematerialize", "sink"),
    "if_source_moves": ("rematerialize",),
    "if_uses_agree": ("fold",),
}
#: Format 1 said only whether a mask may have lanes off.
_ACTIVE = {
    "create_mask": {"first": "active_lanes.value"},
    "create_group_mask": {"first": "active_lanes.value", "of_each": "group_size"},
    "pset": {"first": "N"},
    "pge": {"first": "number_after(pattern, 'PAT_VL')"},
}
_RENAMED = {"absorbs": "combines", "joins_masks": "ties_masks"}
_RELAYOUTS = {"relayout": "moves", "mask_relayout": "mask_moves"}


def migrate_layout(document: Object) -> None:
    """Keys that format 1 did not have are left in place, for the schema to refuse."""
    if not (flow := document.get("flow")):
        return
    behaviours = [_behaviour(*item) for item in flow.get("behaviours", {}).items()]
    inserted = {"mask_cast": name} if (name := flow.pop("mask_cast", None)) else {}
    for behaviour in behaviours:
        if behaviour.get("ties_masks") and "vand" in behaviour.get("ops", ()):
            inserted["mask_and"] = behaviour["name"]
    for name, key in _RELAYOUTS.items():
        rows = [
            {"when": move["when"], "are": [_renamed(" <-> ".join(move["between"]))]}
            for move in flow.pop(key, ())
        ]
        behaviours.append({"name": name, "transfers": False, "rows": rows})
        inserted[name] = name
    layouts = flow.get("layouts", {}).items()
    flow["layouts"] = [{"name": _renamed(name), "summary": text} for name, text in layouts]
    flow.update(phases=flow.pop("ranks", []), behaviours=behaviours, inserted=inserted)


def _behaviour(name: str, old: Object) -> Object:
    new = {"name": name, **{_RENAMED.get(key, key): value for key, value in old.items()}}
    new["rows"] = [
        {"when": when, "are": [*map(_renamed, rows)]} for when, rows in old["rows"].items()
    ]
    new["seeds"] = [*map(_seed, new.pop("claims", ()))]
    new["limits"] = [*map(_limit, new.pop("flaws", ()))]
    new["transfers"] = not new.pop("passive", False)
    new["rewritten_by"] = dict.fromkeys(_REWRITES[new.pop("rebuilt", "never")], "True")
    # Those were the layouts that would take more registers, which is now worked out.
    new.pop("not_rebuilt_in", None)
    if len(ops := old.get("ops", ())) == 1 and ops[0] in _ACTIVE:
        new["active"] = dict(_ACTIVE[ops[0]])
    if new.get("fallback"):
        new["fallback"] = _renamed(new["fallback"])
    if new.get("lanes") == "moved":
        is_store = all(row.rstrip().endswith("->") for rows in new["rows"] for row in rows["are"])
        new["lanes"] = "read" if is_store else "made"
        new["never_reads"] = ["mask"] if {"vintlv", "vdintlv"} & {*ops} else []
    return new


def _seed(claim: Object) -> Object:
    seed = dict(claim)
    use = "weak_use" if seed.pop("yields", False) else "use"
    seed.update(phase=seed.pop("rank"), kind=use if seed.pop("side") == "in" else "preferred")
    if seed.get("layout"):
        seed["layout"] = _renamed(seed["layout"])
    return seed


def _limit(flaw: Object) -> Object:
    limit = dict(flaw)
    limit["on"] = "operands" if limit.pop("side", "out") == "in" else "results"
    if limit.get("layouts"):
        limit["layouts"] = [*map(_renamed, limit["layouts"])]
    return limit


def _renamed(text: str) -> str:
    return re.sub(r"\w+", lambda word: _LAYOUTS.get(word[0], word[0]), text)
