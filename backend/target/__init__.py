"""The vector core: its sizes, number formats and instructions."""
