"""Reads MLIR text into the program IR."""
