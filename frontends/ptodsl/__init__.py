"""PTODSL: its names for the static checker, and the guard round its tracing."""
