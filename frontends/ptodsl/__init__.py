"""PTODSL: its names for the static checker, and the guard around its tracing."""
