from ptodsl._surface_values import build, typed


def const(number, dtype="index"):
    return typed(number, str(dtype))


def castptr(address, type):
    return build("pto.castptr", f"% : i64 -> {type}", [address], type)


def addptr(pointer, offset):
    return build(
        "pto.addptr",
        f"%, % : {pointer.type} -> {pointer.type}",
        [pointer, typed(offset)],
        pointer.type,
    )


def mte_gm_ub(source, destination, cache, length, *, nburst):
    numbers = [typed(each, "i64") for each in (cache, length, *nburst)]
    syntax = f"%, %, %, % nburst(%, %, %) : {source.type}, {destination.type}{', i64' * 5}"
    build("pto.mte_gm_ub", syntax, [source, destination, *numbers])


def set_flag(source, destination, *, event_id=0):
    build("pto.set_flag", f"[<PIPE_{source}>, <PIPE_{destination}>, <EVENT_ID{event_id}>]")


def wait_flag(source, destination, *, event_id=0):
    build("pto.wait_flag", f"[<PIPE_{source}>, <PIPE_{destination}>, <EVENT_ID{event_id}>]")


def mem_bar(kind):
    build("pto.mem_bar", f'"{kind}"')


def get_clock32():
    return build("pto.get_clock32", ": i32", [], "i32")


def alloc_tile(*, shape, dtype, addr):
    type = f"!pto.tile_buf<vec, {shape[0]}x{shape[1]}x{dtype}>"
    return build("pto.alloc_tile", f"addr = % : {type}", [addr], type)


def tgather(source, destination, *, indices, tmp):
    inputs = f"%, %, % : {source.type}, {indices.type}, {tmp.type}"
    syntax = f"ins({inputs}) outs(% : {destination.type})"
    build("pto.tgather", syntax, [source, indices, tmp, destination])
