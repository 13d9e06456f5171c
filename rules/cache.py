"""Keeps slow-to-build data between runs. A damaged, stale or missing entry is rebuilt."""

import contextlib
import os
import stat
import sys
from collections.abc import Callable, Iterator
from importlib.util import source_hash  # `hashlib` would load OpenSSL at every start

_DIGEST_BYTES = len(source_hash(b""))
_MOST_BYTES = 32 * 2**20


def cached(
    name: str, key: bytes, build: Callable[[], bytes], most_bytes: int = _MOST_BYTES
) -> bytes:
    """What `build()` returns, which must depend on `key` alone.

    The entries of one name take at most `most_bytes`; the least recently used go first.
    """
    digest = source_hash(sys.version.encode() + key)
    file_name = f"{name}-{digest.hex()}"
    for folder in _folders():
        with contextlib.suppress(OSError):
            _require_private(folder)
            with open(path := os.path.join(folder, file_name), "rb") as file:
                checksum, data = file.read(_DIGEST_BYTES), file.read()
            if checksum == source_hash(digest + data):
                with contextlib.suppress(OSError):  # a read-only cache still serves
                    os.utime(path)
                return data
    data = build()
    for folder in _folders():
        with contextlib.suppress(OSError):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            _require_private(folder)
            replace_file(os.path.join(folder, file_name), source_hash(digest + data) + data)
            _evict(folder, file_name, most_bytes)
            break
    return data


def replace_file(path: str, content: bytes) -> None:
    """Writes a file whole or not at all, and leaves no partial file behind."""
    partial = f"{path}.{os.urandom(4).hex()}.partial"
    try:
        with open(partial, "xb") as file:
            file.write(content)
        with contextlib.suppress(FileNotFoundError):
            os.chmod(partial, stat.S_IMODE(os.stat(path).st_mode))
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)


def _folders() -> Iterator[str]:
    if chosen := os.environ.get("PTOAS_CHECK_CACHE_DIR"):
        yield chosen
        return
    from platformdirs import user_cache_dir

    yield user_cache_dir("ptoas-check", appauthor=False)
    if hasattr(os, "getuid"):  # for a read-only home folder
        from tempfile import gettempdir

        yield os.path.join(gettempdir(), f"ptoas-check-{os.getuid()}")


def _require_private(folder: str) -> None:
    """Entries are unpickled, so nobody else may be able to write them."""
    status = os.stat(folder)
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(folder)


def _evict(folder: str, file_name: str, most_bytes: int) -> None:
    """Removes the oldest of the entries that are named like `file_name`."""
    prefix, _, digits = file_name.rpartition("-")
    ours = [
        entry
        for entry in os.scandir(folder)
        if entry.name.startswith(f"{prefix}-") and len(entry.name) == len(prefix) + 1 + len(digits)
    ]
    total = 0
    for entry in sorted(ours, key=lambda entry: entry.stat().st_mtime_ns, reverse=True):
        if (total := total + entry.stat().st_size) > most_bytes:
            os.unlink(entry.path)
