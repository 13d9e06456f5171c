"""Translates a frontend's call into an op."""
