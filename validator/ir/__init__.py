"""The program IR. Operations, values and types are imported from here, as from `mlir.ir`."""

from ptoas_check.validator.ir.core import *  # noqa: F403
from ptoas_check.validator.ir.types import *  # noqa: F403
