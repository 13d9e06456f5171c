"""The hook, through the real pre-commit."""

import shutil
import sys

import pytest

from tests.docs.test_pages import blocks
from tests.support import ILLEGAL, LEGAL, TILELANG, copy_package, spawn, write

CONFIG = (
    blocks("docs/integrations.md", "yaml")[-1]
    .replace("REPOSITORY", "{repo}")
    .replace("REVISION", "v1")
)


def committed(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "test"], ["tag", "v1"]):
        assert spawn(*arguments, command=["git"], cwd=folder).status == 0
    return folder


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.slow
def test_hook_installs_and_stops_an_illegal_kernel(tmp_path):
    """pre-commit installs the package and its dependencies, so this needs a package index."""
    hooks = committed(copy_package(tmp_path / "hooks"))
    project = write(tmp_path / "project/.pre-commit-config.yaml", CONFIG.format(repo=hooks)).parent
    write(project / "good.pto", LEGAL)
    write(project / "notes.txt", "not a kernel {")
    write(project / "bad.mlir", ILLEGAL)
    write(project / "bad.py", TILELANG.replace("size=64", "size=32"))
    committed(project)

    def hook(*arguments):
        command, env = (
            [sys.executable, "-m", "pre_commit", "run"],
            {"PRE_COMMIT_HOME": tmp_path / "home"},
        )
        return spawn(*arguments, command=command, cwd=project, env=env)

    done = hook("--all-files")
    assert done.status == 1, done.out
    assert "bad.mlir:5:5" in done.out
    assert "bad.py:11:" in done.out
    assert "3 files checked: 2 errors" in done.out
    assert hook("--files", "good.pto").status == 0
