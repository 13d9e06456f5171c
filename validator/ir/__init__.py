"""Reads `.pto` and `.mlir` text into op records."""
