"""Models of TileLang for the static check, which does not import it."""
