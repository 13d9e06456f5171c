"""PTODSL: its names for the static checker, and the guard around its tracing."""

IS_IR_TEXT = "the kernel is IR text, which is not read from Python"
