"""Order between pipes: one happens-before engine, and the static check that feeds it."""
