"""Runs and lowers programs that the validator has passed."""
