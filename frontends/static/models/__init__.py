"""Models of the parts of Python and of its libraries that choose a kernel's values."""
