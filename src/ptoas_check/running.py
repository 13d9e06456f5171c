"""`run` and `lower`."""

from ptoas_check.backend.api import lower as lower
from ptoas_check.backend.api import run as run
