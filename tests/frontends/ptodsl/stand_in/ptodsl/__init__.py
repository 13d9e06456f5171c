"""A stand-in for PTODSL, which is not on PyPI, with the hook points that the guard uses.

It traces a small part of the language into IR text. It checks nothing, and does not rewrite a
kernel's `for` and `if`, so kernels use `pto.for_` and `pto.if_`.
"""
