"""Estimates where the cycles and UB of a kernel go. docs/profile.md describes the model."""
