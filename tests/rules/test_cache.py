"""A damaged, stale or unwritable cache never changes a verdict."""

import os

import pytest

from ptoas_check.rules.cache import cached
from tests.support import COMMAND, ILLEGAL, LEGAL, changed_rules, spawn, write


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PTOAS_CHECK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_entry_is_built_once_for_each_key(folder):
    assert cached("entry", b"key", lambda: b"first") == b"first"
    assert cached("entry", b"key", lambda: b"second") == b"first"
    assert cached("entry", b"other key", lambda: b"third") == b"third"


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"]
)
def test_damaged_entry_is_rebuilt(folder, damage):
    cached("entry", b"key", lambda: b"first")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("entry", b"key", lambda: b"second") == b"second"
    assert cached("entry", b"key", lambda: b"third") == b"second"


def test_entry_of_another_key_is_not_taken(folder):
    cached("entry", b"one", lambda: b"1")
    cached("entry", b"two", lambda: b"2")
    first, second = folder.iterdir()
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    assert cached("entry", b"one", lambda: b"rebuilt") == b"rebuilt"


def test_folder_that_others_can_write_is_not_trusted(folder):
    cached("entry", b"key", lambda: b"first")
    folder.chmod(0o777)
    assert cached("entry", b"key", lambda: b"second") == b"second"


def test_old_entries_go_and_other_files_stay(folder):
    cached("entry", b"", bytes)
    notes = write(folder / "entry-notes.txt", "mine")
    for number in range(100):
        cached("entry", b"%d" % number, lambda: bytes(1000), most_bytes=10_500)
    assert len(os.listdir(folder)) == 11
    assert notes.read_text() == "mine"


def test_entry_that_was_read_lately_outlives_a_newer_one(folder):
    def entry(key, content):
        return cached("entry", key, lambda: content * 1000, most_bytes=2500)[:1]

    entry(b"read", b"a"), entry(b"idle", b"b")
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    entry(b"read", b"?"), entry(b"new", b"c")
    assert (entry(b"read", b"?"), entry(b"idle", b"?")) == (b"a", b"?")


@pytest.mark.slow
def test_command_survives_a_damaged_cache(folder, tmp_path):
    needs_grammar = "func.func private @f(!pto.tile_buf<vec, 8x8xf32>)\n"
    path = write(tmp_path / "k.pto", ILLEGAL + needs_grammar)
    first = spawn(path)
    entries = list(folder.iterdir())
    assert {entry.name.split("-")[0] for entry in entries} == {"grammar", "rules"}
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    assert first.status == 1
    assert spawn(path) == first


@pytest.mark.slow
def test_edited_rules_file_is_compiled_again(tmp_path):
    path = write(tmp_path / "k.pto", LEGAL)
    rules = changed_rules(tmp_path, lambda rules: None)
    assert spawn("--rules", rules, path).status == 0
    stamp = os.stat(rules)
    changed_rules(tmp_path, lambda rules: rules["ops"]["vexp"].update(use=["on_integers", "unary"]))
    os.utime(rules, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert spawn("--rules", rules, path).status == 1


@pytest.mark.slow
def test_home_that_cannot_be_written(tmp_path):
    # Not even root can make a folder inside a file.
    home, path = write(tmp_path / "home", ""), write(tmp_path / "k.pto", ILLEGAL)
    env = {"HOME": home, "XDG_CACHE_HOME": None, "PTOAS_CHECK_CACHE_DIR": None}
    expected = spawn(path)
    assert spawn(path, env={**env, "TMPDIR": tmp_path}) == expected
    assert list(tmp_path.glob("ptoas-check-*/rules-*"))
    assert spawn(path, env={"PTOAS_CHECK_CACHE_DIR": home / "cache"}) == expected


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_write_that_fails_half_way_leaves_no_file(folder, tmp_path):
    limited = ["sh", "-c", 'ulimit -f 1; "$@"', "sh", *COMMAND]
    done = spawn(
        write(tmp_path / "k.pto", ILLEGAL), command=limited, env={"PYTHONDONTWRITEBYTECODE": 1}
    )
    assert (done.status, done.err, os.listdir(folder)) == (1, "", [])
