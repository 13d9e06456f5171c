"""Where a file's own modules lie, and whether the file has anything to do with kernels."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from functools import lru_cache

from ptoas_check.validator.source import UnreadableError, read_text

LARGEST_MODULE_BYTES = 256 * 1024
PACKAGE_FILE = "__init__.py"
_IMPORT = r"\n[ \t]*(?:from (\.*)([\w.]*) import (\([^)]*|.*)|import ([\w.]+))"


def mentions_frontend(text: str) -> bool:
    if "ptodsl" in text or "tilelang" in text:
        return True
    # A project may import its frontend in one place, and pass it on from there.
    return "vmi" in text and re.search(r"\bvmi\b", text) is not None


def imports_kernels(path: str, text: str) -> bool:
    """A launcher names no frontend, but it chooses the sizes of the kernels that it imports."""
    return any(_holds_kernels(*file) for file in _imported_files(path, text))


def search_path(path: str, level: int) -> Iterator[str]:
    """The file's folder, as for a script, and then the folder that holds its package."""
    if not path.lower().endswith(".py"):  # standard input has no folder
        return
    folder = os.path.dirname(os.path.abspath(path))
    for _ in range(level - 1):
        folder = os.path.dirname(folder)
    yield folder
    while not level and os.path.isfile(os.path.join(folder, PACKAGE_FILE)):
        if folder == (folder := os.path.dirname(folder)):
            return
        if not os.path.isfile(os.path.join(folder, PACKAGE_FILE)):
            yield folder


def _imported_files(path: str, text: str) -> Iterator[tuple[str, int]]:
    """Each with the time of its last change. The text is not parsed, since most has no kernel."""
    folders: dict[int, list[str]] = {}
    for dots, module, names, whole in dict.fromkeys(re.findall(_IMPORT, f"\n{text}")):
        level, parts = len(dots), (module or whole).split(".")
        if not level and parts[0] in sys.stdlib_module_names:
            continue
        if level not in folders:
            folders[level] = list(search_path(path, level))
        for stem in (os.path.join(folder, *parts) for folder in folders[level]):
            files = [f"{stem}.py"]
            if os.path.isdir(stem):
                inner = ["__init__", *re.findall(r"\w+", names)]
                files = [os.path.join(stem, f"{name}.py") for name in inner]
            for file in filter(os.path.isfile, files):
                if (status := os.stat(file)).st_size <= LARGEST_MODULE_BYTES:
                    yield file, status.st_mtime_ns


@lru_cache(maxsize=4096)
def _holds_kernels(path: str, _modified: int) -> bool:
    try:
        text = read_text(path)
    except UnreadableError:
        return False
    return "vmi" in text and mentions_frontend(text)
