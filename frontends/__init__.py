"""Translates PTODSL and TileLang kernels, as source or as they run, into op records."""
