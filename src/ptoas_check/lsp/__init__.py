"""The language server: diagnostics, inferred types and quick fixes in an editor."""
