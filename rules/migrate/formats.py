"""Tells a file's format, and takes it through each migration up to the current one."""

import re

from ptoas_check.rules.errors import fault
from ptoas_check.rules.migrate.format_1 import to_format_2
from ptoas_check.rules.migrate.format_2 import has_old_shape, to_format_3
from ptoas_check.rules.migrate.plain import Object
from ptoas_check.rules.problems import Problems


def recoded(data: bytes) -> bytes:
    """Format 1 could also be saved as GB18030, which JSON does not allow."""
    if re.search(rb'"format"\s*:\s*1\b', data) and data.decode(errors="ignore").encode() != data:
        return data.decode("gb18030", errors="replace").encode()
    return data


def older_format(document: Object, is_overlay: bool) -> int | None:
    """The file's format, unless it is the current one. An overlay need not have named its own."""
    if is_overlay and "format" not in document:
        return 2 if has_old_shape(document) else None
    written = document.get("format")
    return written if type(written) is int and written in (1, 2) else None


def migrated(document: Object, built_in: Object, is_overlay: bool, problems: Problems) -> Object:
    """The whole file in the current format."""
    if problems.format == 1:
        to_format_2(document, built_in, problems)
    try:
        return to_format_3(document, built_in, is_overlay, problems)
    except (AttributeError, KeyError, TypeError):
        raise fault((), f"its tables do not have the shape of format {problems.format}") from None
