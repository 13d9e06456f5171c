"""Moved to `kernel`."""

from ptoas_check.backend.kernel import Kernel as Kernel
