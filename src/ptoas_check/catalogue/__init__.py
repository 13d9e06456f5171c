"""Presents the rules: as pages for people, tables for programs, and example kernels."""
