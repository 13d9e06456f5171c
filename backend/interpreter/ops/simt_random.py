"""The random numbers of SIMT threads: Philox-4x32-10, seeded and scaled as TileLang does it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar
from ptoas_check.backend.interpreter.steps import OpTable, Step

OPS = OpTable("tl.")

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_ROUNDS, _WORDS, _LOW = 10, 4, 0xFFFFFFFF
_UNIT = np.float32(2.0**-32)
_LEAST_UNIFORM = np.float32(1e-7)
#: One thread's generator. Normal numbers come in pairs, whose second half waits in `spare`: the
#: first entry serves single draws, and the other the lanes of a short vector.
_STATE = np.dtype([("seed", "u8"), ("sequence", "u8"), ("drawn", "u8"), ("spare", "f4", 2)])


def philox(counter: list[Array], key: list[Array]) -> list[Array]:
    """Four words from four of a counter and two of a key. Each is held in 64 bits."""
    for _ in range(_ROUNDS):
        low, high = counter[0] * _MULTIPLIERS[0], counter[2] * _MULTIPLIERS[1]
        mixed = (high >> 32) ^ counter[1] ^ key[0], (low >> 32) ^ counter[3] ^ key[1]
        counter = [mixed[0], high & _LOW, mixed[1], low & _LOW]
        key = [(word + step) & _LOW for word, step in zip(key, _KEY_STEPS, strict=True)]
    return counter


def _halves(*numbers: Array) -> list[Array]:
    return [half for number in numbers for half in (number & _LOW, number >> 32)]


def _states(generator: Pointer) -> Array:
    return generator.memory.data.view(_STATE)[:, 0]


@OPS.runs("rng_init")
def _seed(step: Step, key: Scalar, sequence: Scalar, offset: Scalar) -> Pointer:
    memory = step.machine.private_memory("a random generator", _STATE.itemsize)
    generator = Pointer(memory, 0, step.element)
    states, rows = _states(generator), step.machine.rows.places
    states["seed"][rows], states["sequence"][rows] = key, sequence
    states["drawn"][rows] = (offset + _WORDS - 1) // _WORDS * _WORDS
    states["spare"][rows] = np.nan
    return generator


def _bits(states: Array, rows: Array) -> Array:
    block, word = np.divmod(states["drawn"][rows], _WORDS)
    states["drawn"][rows] += 1
    words = philox(_halves(block, states["sequence"][rows]), _halves(states["seed"][rows]))
    return np.asarray(np.choose(word.astype(int), words), np.uint32)


def _uniform(states: Array, rows: Array) -> Array:
    return _bits(states, rows).astype(np.float32) * _UNIT + _UNIT / 2


def _normal(entry: int, states: Array, rows: Array) -> Array:
    """The transform of Box and Muller."""
    spares = states["spare"][:, entry]
    numbers: Array = spares[rows]
    spares[rows] = np.nan
    fresh = rows[is_fresh := np.isnan(numbers)]
    radius = np.sqrt(-2 * np.log(np.maximum(_uniform(states, fresh), _LEAST_UNIFORM)))
    angle = np.float32(2 * np.pi) * _uniform(states, fresh)
    numbers[is_fresh], spares[fresh] = radius * np.sin(angle), radius * np.cos(angle)
    return numbers


_DISTRIBUTIONS: dict[str, Callable[[Array, Array], Array]] = {
    "bits": _bits,
    "uniform": _uniform,
    "normal": partial(_normal, 0),
    "normal_pair": partial(_normal, 1),
}


@OPS.runs("rng_rand")
def _draw(step: Step, generator: Pointer) -> Scalar:
    draw = step.choice("distribution", _DISTRIBUTIONS)
    return as_scalar(draw(_states(generator), step.machine.rows.places).view(np.uint32))
