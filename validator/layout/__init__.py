"""Follows layouts and masks from the op that makes a value to those that use it."""
