"""Models of PTODSL for the static check, which does not import it."""
