"""Verifies one op against the rules, under each PTOAS version."""
