"""How the time of lowering A2/A3 gathers grows with their number."""

from __future__ import annotations

import time

from ptoas_check import lower

_DATA, _INDICES = "!pto.tile_buf<vec, 1x64xf32>", "!pto.tile_buf<vec, 1x64xi32>"
_TILE_BYTES, _RESULTS = 256, 500


def kernel(gathers: int) -> str:
    """Each gather has the same inputs, and the results take turns in the tiles that fill UB."""
    types = [_DATA, _INDICES, _INDICES, *[_DATA] * min(gathers, _RESULTS)]
    lines = [
        f"%a{at} = arith.constant {at * _TILE_BYTES} : i64\n"
        f"%t{at} = pto.alloc_tile addr = %a{at} : {type}"
        for at, type in enumerate(types)
    ]
    inputs = f"ins(%t0, %t1, %t2 : {', '.join(types[:3])})"
    lines += [
        f"pto.tgather {inputs} outs(%t{3 + at % _RESULTS} : {_DATA})" for at in range(gathers)
    ]
    header = 'module attributes {pto.target_arch = "a3"} {', "func.func @k() {"
    return "\n".join([*header, *lines, "return", "}", "}"])


def main() -> None:
    lower(kernel(1), emit="llvm")
    for form in ("ub", "llvm"):
        seconds = []
        for text in map(kernel, (500, 5000)):
            start = time.process_time()
            lower(text, emit=form)
            seconds.append(time.process_time() - start)
        few, many = seconds
        print(
            f"{form}: 500 gathers {few:.2f} s, 5,000 {many:.2f} s, {many / few:.1f} times as long"
        )


if __name__ == "__main__":
    main()
