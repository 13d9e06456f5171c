"""PTODSL's scalar functions, of which the tests need none."""
