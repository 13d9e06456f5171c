"""Translates PTODSL and TileLang kernels, as source or as they run, into the program IR."""
