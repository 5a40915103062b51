"""The input files of labelling work, presented as one scan whose point indices run through the files in order."""

import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.io import CloudFile, ReadOptions

CHECKSUM_SAMPLE_COUNT = 100_000  # per file; stored work depends on this value


class Survey:
    """A `CloudSource` over files that share one coordinate system."""

    def __init__(self, paths: list[Path], read_options: ReadOptions, scratch_directory: Path) -> None:
        self.paths = paths
        self._read_options = read_options
        self._scratch_directory = scratch_directory
        self._file_stamps: dict[Path, tuple[int, int]] = {}
        self._point_counts: dict[Path, int] = {}
        self._only_file = CloudFile(paths[0], read_options, scratch_directory) if len(paths) == 1 else None

    @property
    def path(self) -> Path:
        return self.paths[0] if self._only_file is not None else self.paths[0].absolute().parent

    @property
    def is_streamed(self) -> bool:
        return self._only_file is None or self._only_file.is_streamed

    def __len__(self) -> int:
        return sum(
            self._point_counts[path] if path in self._point_counts else len(self.open_file(path)) for path in self.paths
        )

    def open_file(self, path: Path) -> CloudFile:
        """A CloudFile keeps the points that it has read, so each of several files is opened anew."""
        file = CloudFile(path, self._read_options) if self._only_file is None else self._only_file
        if self.is_streamed:  # labels are matched to points by index, so a file must not change between reads
            with error_context(path):
                stamp = (path.stat().st_size, path.stat().st_mtime_ns)
                if self._file_stamps.setdefault(path, stamp) != stamp:
                    raise FewpointError("the file changed after it was read. Restart fewpoint label.")
        self._point_counts[path] = len(file)
        return file

    def iter_chunks(self) -> Iterator[PointCloud]:
        for path in self.paths:
            yield from self.open_file(path).iter_chunks()


def update_checksum(checksum: int, cloud: PointCloud, start: int, file_point_count: int) -> int:
    """Continue the CRC-32 of a file's evenly strided coordinates with `cloud`, its points from index `start`."""
    step = 1 + file_point_count // CHECKSUM_SAMPLE_COUNT
    return zlib.crc32(np.ascontiguousarray(cloud.xyz[-start % step :: step], "<f8").tobytes(), checksum)
