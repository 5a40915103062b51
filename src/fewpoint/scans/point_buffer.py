"""Per-point results, which arrive tile by tile and are written in file order."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from fewpoint.core.parallel import make_slices
from fewpoint.scans.scan import Scan

_ALLOCATION_BYTES = 1 << 24


class PointBuffer:
    """A (point_count, column_count) array of zeros, in memory or, if `file` is given, in that file."""

    def __init__(self, shape: tuple[int, int], dtype: DTypeLike, file: BinaryIO | None = None) -> None:
        self._shape = shape
        self._dtype = np.dtype(dtype)
        self._file = file
        if file is not None:
            # Allocate the blocks: a write to a mapped hole on a full disk kills the process with SIGBUS.
            for byte_range in make_slices(shape[0] * shape[1] * self._dtype.itemsize, _ALLOCATION_BYTES):
                file.write(bytes(byte_range.stop - byte_range.start))
            file.flush()

    def write_rows(self, point_indices: np.ndarray | slice, values: np.ndarray) -> None:
        self._get_array()[point_indices] = values

    def read_rows(self, start: int, count: int) -> np.ndarray:
        return np.array(self._get_array()[start : start + count])

    @cached_property
    def _memory(self) -> np.ndarray:
        """Allocated at the first write, after the peak of feature extraction."""
        return np.zeros(self._shape, self._dtype)

    def _get_array(self) -> np.ndarray:
        if self._file is None:
            return self._memory
        return np.memmap(self._file, self._dtype, "r+", shape=self._shape)  # anew, so no pages stay resident


@contextmanager
def open_point_buffer(
    scan: Scan, column_count: int, dtype: DTypeLike, scratch_directory: Path | None
) -> Iterator[PointBuffer]:
    """Yield a buffer with a row for each point of `scan`. That of a streamed scan is a temporary file."""
    if not scan.is_streamed:
        yield PointBuffer((len(scan), column_count), dtype)
        return
    with tempfile.TemporaryFile(dir=scratch_directory) as file:
        yield PointBuffer((len(scan), column_count), dtype, file)
