"""Checks kernels while they are built: the import hook, the guards and `--trace`."""
