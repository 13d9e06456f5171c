"""Compiles the models to the plain table that the validator reads."""
