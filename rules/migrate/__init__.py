"""Opens rules files of older formats."""
