"""Finds the modules of a file's project, and tells whether the file may hold kernels."""

import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from ptoas_check.frontends.common.surface import LANGUAGES
from ptoas_check.validator.source import UnreadableError, read_text

LARGEST_MODULE_BYTES = 256 * 1024
MOST_MODULES = 24
PACKAGE_FILE = "__init__.py"
_PROJECT_FILES = (".git", "pyproject.toml", "setup.cfg", "setup.py")
_TEST_FOLDERS = ("test", "testing", "tests")
#: The names under which the frontends keep their vector ops.
NAMESPACES = ("vmi", "simd")
_IMPORT = r"\n[ \t]*(?:from (\.*)([\w.]*) import (\([^)]*|.*)|import ([\w.]+))"

#: An import: the number of leading dots, the module, and the text of the imported names.
_Import = tuple[int, str, str]


def mentions_frontend(text: str) -> bool:
    # Another module may import the frontend, and pass it on under any name.
    if any(word in text for word in (*LANGUAGES, "SimdVF", "vload(", "vstore(")):
        return True
    return "vmi" in text and re.search(r"\bvmi\b", text) is not None


def mentions_vector_ops(text: str, op_names: Iterable[str]) -> bool:
    """Whether the text may have vector ops. Most TileLang files are for other devices."""
    words = (*NAMESPACES, "ptodsl", "SimdVF", "SimtVF", "tilelang.ascend")
    return any(word in text for word in words) or any(f"{name}(" in text for name in op_names)


def imports_kernels(path: str, text: str) -> bool:
    """Whether a file imports vector code from its project, and so may choose its values.

    `T.simd` code has no lane counts to choose, and a library's wrappers pass it only the dtypes of
    their tensors. So only a test or a script is followed into it.
    """
    wanted = set(NAMESPACES if "def test" in text or "__main__" in text else NAMESPACES[:1])
    pending, seen = deque(_imported_files(path, _imports(text))), set[tuple[str, int]]()
    if "def test" in text:
        pending += stamped(conftest_files(path))
    while pending and len(seen) < MOST_MODULES:
        if (file := pending.popleft()) not in seen:
            seen.add(file)
            namespaces, imports = _summary(*file)
            if namespaces & wanted:
                return True
            pending += _imported_files(file[0], imports)
    return False


def search_path(path: str, level: int) -> Iterator[str]:
    """Yields the folders that imports search: the file's own, its package's and its project's."""
    if not path.lower().endswith(".py"):  # standard input has no folder
        return
    folder = os.path.dirname(os.path.abspath(path))
    for _ in range(level - 1):
        folder = os.path.dirname(folder)
    yield from (folder,) if level else _roots(folder)


def conftest_files(path: str) -> list[str]:
    """Returns the `conftest.py` files that pytest would load for a test file, nearest first."""
    folders = (place for folder in search_path(path, 1) for place in _up_to_root(folder)[0])
    files = (os.path.join(folder, "conftest.py") for folder in folders)
    return [file for file in files if os.path.isfile(file) and file != os.path.abspath(path)]


def _roots(folder: str) -> list[str]:
    top = folder
    while _holds(top, PACKAGE_FILE) and os.path.dirname(top) != top:
        top = os.path.dirname(top)
    places, has_root = _up_to_root(folder)
    project = [places[-1], os.path.join(places[-1], "src")] if has_root else []
    return list(dict.fromkeys([folder, top, *project]))


def _up_to_root(folder: str) -> tuple[list[str], bool]:
    """Returns the folders from this one up to its project's root, and whether it has a root."""
    places = [folder]
    while not _holds(places[-1], *_PROJECT_FILES):
        parent, name = os.path.split(places[-1])
        if not name:
            return [folder], False
        places.append(parent)
        if name in _TEST_FOLDERS:
            break
    return places, True


def _holds(folder: str, *names: str) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in names)


def _imports(text: str) -> tuple[_Import, ...]:
    """Finds the imports by a pattern, since most files have no kernel and need no parse."""
    statements = dict.fromkeys(re.findall(_IMPORT, f"\n{text}"))
    imports = ((len(dots), module or whole, names) for dots, module, names, whole in statements)
    return tuple(entry for entry in imports if entry[0] or not is_known_package(entry[1]))


def is_known_package(name: str) -> bool:
    """Whether a module is a frontend's or Python's own, and so none of the user's."""
    package = name.partition(".")[0]
    return package in LANGUAGES or package in sys.stdlib_module_names


def _imported_files(path: str, imports: Sequence[_Import]) -> Iterator[tuple[str, int]]:
    levels = {level for level, _, _ in imports}
    folders = {level: list(search_path(path, level)) for level in levels}
    for level, module, names in imports:
        for stem in (os.path.join(folder, *module.split(".")) for folder in folders[level]):
            files = [f"{stem}.py"]
            if os.path.isdir(stem):
                inner = ["__init__", *re.findall(r"\w+", names)]
                files = [os.path.join(stem, f"{name}.py") for name in inner]
            yield from stamped(files)


def stamped(files: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Yields the files that are small enough to read, each with its modification time."""
    for file in filter(os.path.isfile, files):
        if (status := os.stat(file)).st_size <= LARGEST_MODULE_BYTES:
            yield file, status.st_mtime_ns


@lru_cache(maxsize=4096)
def _summary(path: str, _modified: int) -> tuple[set[str], tuple[_Import, ...]]:
    """Returns the namespaces of vector ops that a module names, and what it imports."""
    try:
        text = read_text(path)
    except UnreadableError:
        return set(), ()
    named = {name for name in NAMESPACES if name in text and re.search(rf"\b{name}\b", text)}
    return named if mentions_frontend(text) else set(), _imports(text)
