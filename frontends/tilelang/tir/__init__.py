"""Translates TIR to the program IR."""
