"""What `lower` and `merge` write, and where."""

import os
import subprocess

import pytest

import ptoas_check
from tests.support import COMMAND, LEGAL, run, write


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/stdout"), reason="needs /dev/stdout")
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link"])
def test_output_to_a_log_keeps_the_earlier_lines(name, tmp_path):
    kernel, log = write(tmp_path / "k.pto", LEGAL), write(tmp_path / "log", "earlier\n")
    (tmp_path / "link").symlink_to("/dev/stdout")
    with log.open("ab") as output:
        command = [*COMMAND, "lower", kernel, "-o", name]
        subprocess.run(command, stdout=output, cwd=tmp_path, check=True)
    assert log.read_text() == "earlier\n" + ptoas_check.lower(LEGAL)


@pytest.mark.parametrize("command", ["lower", "merge"])
def test_comments_in_another_encoding_pass_through(command, tmp_path):
    comment = "// 掩码 乗 𠀀\n".encode("gb18030")  # with a backslash and digits among its bytes
    kernel = write(tmp_path / "k.pto", LEGAL.encode().replace(b"    %y", comment + b"    %y"))
    assert run(command, kernel, "-o", tmp_path / "out.pto") == (0, "", "")
    assert comment in (tmp_path / "out.pto").read_bytes()
    # A caller of the API gets text that it can print.
    assert "// \\D1\\DA\\C2\\EB " in getattr(ptoas_check, command)(kernel)


def test_an_empty_file_does_not_replace_the_output(tmp_path):
    output = write(tmp_path / "out.pto", "earlier")
    done = run("lower", write(tmp_path / "k.pto", "\n"), "-o", output)
    assert (done.status, output.read_text()) == (2, "earlier")
    assert "nothing to lower" in done.err
