"""Searches the rules for repairs."""
