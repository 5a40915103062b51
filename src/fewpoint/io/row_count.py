"""What every reader does when a header's point count disagrees with the data."""

import logging
from pathlib import Path

import numpy as np

from fewpoint.core.errors import FewpointError

log = logging.getLogger(__name__)

PADDING_BYTES = b"\0 \t\r\n\x1a"
MAX_INSPECTED_PADDING = 1 << 20  # bytes


def is_padding(data: bytes | memoryview | np.ndarray) -> bool:
    """Return whether trailing bytes hold no data. PCL, for one, fills its files with zeros up to a page boundary."""
    return not bytes(data[:MAX_INSPECTED_PADDING]).strip(PADDING_BYTES)


def make_count_error(declared_count: int, found: int | str, noun: str = "points") -> FewpointError:
    found = found if isinstance(found, str) else f"{found:,}"
    return FewpointError(
        f"the header declares {declared_count:,} {noun}, but the data holds {found}; the file is truncated or corrupt."
    )


def reconcile_row_count(path: Path, declared_count: int, stored_count: int, noun: str = "points") -> int:
    """Return `stored_count`, with a warning if the header declares fewer rows. Raise if it declares more."""
    if stored_count < declared_count:
        raise make_count_error(declared_count, stored_count, noun)
    if stored_count > declared_count:
        message = f"the header declares {declared_count:,} {noun}, but the data holds {stored_count:,}; reading all."
        log.warning("%s: %s", path, message)
    return stored_count


def count_binary_rows(
    path: Path, declared_count: int, data: bytes | memoryview | np.ndarray, row_size: int, noun: str = "points"
) -> int:
    """Return the number of `row_size`-byte rows in `data`, the bytes from the first row to the end of the section."""
    surplus = data[declared_count * row_size :]
    if len(data) >= declared_count * row_size and (len(surplus) < row_size or is_padding(surplus)):
        return declared_count
    stored_count, remainder = divmod(len(data), row_size)
    if stored_count > declared_count and not is_padding(data[len(data) - remainder :]):
        raise make_count_error(declared_count, f"{stored_count:,} and {remainder} more bytes", noun)
    return reconcile_row_count(path, declared_count, stored_count, noun)
