"""Reads and writes the `.npz` files of `ptoas-check run`."""

import io
import math
import zipfile
from collections.abc import Collection, Mapping

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.rules.errors import cause
from ptoas_check.validator.source import UnreadableError

MAX_INPUT_BYTES = 1 << 30


def read_arrays(path: str, names: Collection[str]) -> dict[str, Array]:
    """Reads the arrays in `names` that the file has. Nothing is ever unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {
                member.filename.removesuffix(".npy"): member for member in archive.infolist()
            }
            wanted = {name: members[name] for name in names if name in members}
            if sum(member.file_size for member in wanted.values()) > MAX_INPUT_BYTES:
                raise ValueError(f"its arrays pass the limit of {MAX_INPUT_BYTES >> 20} MiB")
            return {name: _array(name, archive.read(member)) for name, member in wanted.items()}
    except zipfile.BadZipFile:
        reason = "it is not an intact .npz file; write one with `numpy.savez`"
    except OSError as error:
        reason = cause(error)
    except Exception as error:  # each decompressor, and NumPy's header parser, has its own kinds
        reason = str(error) or "it is damaged"
    raise UnreadableError(f"cannot read {path}: {reason}")


def _array(name: str, data: bytes) -> Array:
    """The header is checked first, because NumPy would allocate whatever it claims."""
    # ml_dtypes saves e5m2 as a float of one byte, which NumPy cannot read back.
    data = data.replace(b"{'descr': '<f1'", b"{'descr': '<V1'", 1)
    file, npy = io.BytesIO(data), np.lib.format
    is_short = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError(f"`{name}` holds Python objects, not numbers")
    if math.prod(shape) * dtype.itemsize > len(data) - file.tell():
        raise ValueError(f"`{name}` is cut short")
    array: Array = np.load(io.BytesIO(data), allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)


def as_archive(arrays: Mapping[str, Array]) -> bytes:
    """An `.npz` file that holds the bytes of each array."""
    file = io.BytesIO()
    as_bytes = {name: np.frombuffer(array.tobytes(), np.uint8) for name, array in arrays.items()}
    np.savez(file, **as_bytes)  # type: ignore[arg-type]
    return file.getvalue()
