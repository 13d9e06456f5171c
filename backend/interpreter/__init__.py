"""Executes VMI, VPTO and A2/A3 gather kernels on the CPU, with NumPy."""
