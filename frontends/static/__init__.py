"""Follows a Python file without running it, far enough to know the types of its VMI calls."""
