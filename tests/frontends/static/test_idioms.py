"""The evaluator follows what it can, and guesses nothing. The real frontends are the oracle."""

import pytest

from tests.frontends.kernels import (
    BUILDERS,
    brief,
    guarded,
    line_of,
    needs_ptodsl,
    needs_tilelang,
    static,
    with_builder,
)
from tests.frontends.static.idioms import FOLLOWED, WORKING

REAL = [pytest.param("ptodsl", marks=needs_ptodsl), pytest.param("tilelang", marks=needs_tilelang)]


def followed(language, name, lanes):
    return with_builder(language, FOLLOWED[name].replace("$N", str(lanes)))


@pytest.mark.parametrize("name", FOLLOWED)
@pytest.mark.parametrize("language", BUILDERS)
def test_a_count_is_followed(language, name):
    legal, illegal = followed(language, name, 64), followed(language, name, 96)
    assert static(legal)[1:3] == ((), ())
    assert brief(static(illegal).diagnostics) == [
        ("error", "lane-count", line_of(illegal, "vload"))
    ]


@pytest.mark.parametrize("name", WORKING)
@pytest.mark.parametrize("language", BUILDERS)
def test_a_working_program_has_no_error(language, name):
    assert static(with_builder(language, WORKING[name])).errors == ()


@pytest.mark.slow
@pytest.mark.parametrize("language", REAL)
def test_the_idioms_mean_what_they_claim(language, tmp_path_factory):
    def codes(text):
        return [found.code for found in guarded(tmp_path_factory.mktemp("idiom"), text)]

    assert [n for n in FOLLOWED if codes(followed(language, n, 96)) != ["lane-count"]] == []
    assert [name for name in WORKING if codes(with_builder(language, WORKING[name]))] == []
