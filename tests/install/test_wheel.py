"""The package as a user gets it."""

import os
import sys
import zipfile

import pytest

from tests.support import CHECKOUT, ILLEGAL, copy_package, spawn, write


def source_files():
    """Each file of the package in the checkout, by its path in a wheel."""
    return {
        os.path.relpath(os.path.join(folder, name), CHECKOUT / "src")
        for folder, _, names in os.walk(CHECKOUT / "src/ptoas_check", followlinks=True)
        for name in names
        if "__pycache__" not in folder
    }


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of an sdist."""
    copy = copy_package(tmp_path_factory.mktemp("checkout"))
    done = spawn(command=[sys.executable, "-m", "build", "--no-isolation"], cwd=copy)
    assert done.status == 0, done.out + done.err
    (built,) = copy.glob("dist/*.whl")
    return built


@pytest.mark.slow
def test_wheel_holds_the_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == source_files()


@pytest.mark.slow
def test_installed_wheel_runs_outside_the_checkout(wheel, tmp_path):
    site = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site]
    assert spawn(wheel, command=pip).status == 0
    write(tmp_path / "k.pto", ILLEGAL)
    there = {"cwd": tmp_path, "env": {"PYTHONPATH": site}}
    where = spawn(
        command=[sys.executable, "-c", "import ptoas_check.rules as r; print(r)"], **there
    )
    assert str(site) in where.out
    done = spawn("k.pto", command=[site / "bin/ptoas-check"], **there)
    assert done.status == 1
    assert "error[element-type]" in done.out
    assert spawn("rules", "validate", command=[site / "bin/ptoas-check"], **there).status == 0
