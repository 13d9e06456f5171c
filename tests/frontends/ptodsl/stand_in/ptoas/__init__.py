"""A regular package, so that it comes before a PTOAS that is installed."""
