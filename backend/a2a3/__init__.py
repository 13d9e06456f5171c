"""Lowers the tile-level gathers of A2 and A3 to UB-level ops, and those to LLVM IR."""
