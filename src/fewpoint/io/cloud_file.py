"""Reading and writing point cloud files in any registered format."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from os import PathLike
from pathlib import Path

import numpy as np

from fewpoint.core.cloud import PointCloud, compute_bounds
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.io.conversion import as_cloud
from fewpoint.io.options import MEMORY_PER_FILE_BYTE, MEMORY_PER_POINT, ReadOptions, check_memory
from fewpoint.io.output_schema import plan_output
from fewpoint.io.registry import ChunkReader, get_format
from fewpoint.io.table import build_cloud

MAX_IN_MEMORY_POINT_COUNT = 6_000_000  # a larger file is streamed, if its format allows
CHUNK_POINT_COUNT = 1_000_000
MAX_ERROR_DETAIL_LENGTH = 100


@contextmanager
def _translate_parser_errors(path: Path) -> Iterator[None]:
    """Convert whatever a parser raises for a corrupt file to a FewpointError that names the file."""
    with error_context(path):
        try:
            yield
        except (FewpointError, OSError, KeyboardInterrupt, SystemExit, GeneratorExit, ImportError):
            raise
        except BaseException as error:  # a Rust panic in lazrs does not derive from Exception
            detail = " ".join(str(error).split())[:MAX_ERROR_DETAIL_LENGTH] or type(error).__name__
            raise FewpointError(
                f"expected a valid {path.suffix[1:].upper()} file, but it is truncated or corrupt ({detail})."
            ) from error


class CloudFile:
    """A file whose points can be iterated repeatedly. A large LAS or LAZ file is streamed; any other is cached.

    With a `scratch` directory, a streamed file is decompressed only once.
    """

    def __init__(self, path: str | Path, read_options: ReadOptions | None = None, scratch: Path | None = None) -> None:
        self.path = Path(path)
        self.read_options = read_options or ReadOptions()
        self.scratch = scratch
        self._chunk_reader: ChunkReader | None = None
        self._cloud: PointCloud | None = None
        with _translate_parser_errors(self.path):
            if self.path.is_dir():
                raise FewpointError("expected a file, got a directory.")
            file_size = self.path.stat().st_size
            if not file_size:
                raise FewpointError("the file is empty.")
            self.format = get_format(self.path)
            if self.format.chunk_reader:
                self._chunk_reader = self.format.chunk_reader(self.path, self.read_options)
            else:
                check_memory(MEMORY_PER_FILE_BYTE * file_size)

    def __len__(self) -> int:
        if self._chunk_reader is None:
            return len(self.read_all())
        with _translate_parser_errors(self.path):
            return self._chunk_reader.point_count

    @property
    def is_streamed(self) -> bool:
        return self._chunk_reader is not None and len(self) > MAX_IN_MEMORY_POINT_COUNT

    def with_cloud(self, cloud: PointCloud) -> "CloudFile":
        """Return a file of the same path whose points are those of `cloud`."""
        file = copy(self)
        file._chunk_reader, file._cloud = None, cloud
        return file

    def read_all(self) -> PointCloud:
        """Return all the points. The result is cached."""
        if self._cloud is None:
            with _translate_parser_errors(self.path):
                self._cloud = self._parse_file()
        return self._cloud

    def _parse_file(self) -> PointCloud:
        if self._chunk_reader:
            check_memory(MEMORY_PER_POINT * len(self))
            (cloud,) = self._chunk_reader.iter_chunks(max(len(self), 1))
            return cloud
        assert self.format.reader is not None
        table = self.format.reader(self.path, self.read_options)
        return build_cloud(table, str(self.path), self.format.name, self.read_options)

    def iter_chunks(self, size: int | None = None) -> Iterator[PointCloud]:
        """Yield the points in order: `size` at a time if the file is streamed, and otherwise all at once."""
        if self._chunk_reader and self.is_streamed:
            with _translate_parser_errors(self.path):
                yield from self._chunk_reader.iter_chunks(size or CHUNK_POINT_COUNT, self.scratch)
        else:
            yield self.read_all()

    def read_sample(self) -> PointCloud:
        """Return a cloud with the file's fields: with no points if the format is streamable, and otherwise all."""
        if self._chunk_reader is None:
            return self.read_all()
        with _translate_parser_errors(self.path):
            return self._chunk_reader.read_empty_chunk()

    def read_bounds(self) -> np.ndarray:
        """Return the (2, 3) minimum and maximum coordinates, from the header if it has valid ones."""
        declared_bounds = self._chunk_reader.get_declared_bounds() if self._chunk_reader else None
        if declared_bounds is not None:
            return declared_bounds
        chunk_bounds = np.array([compute_bounds(chunk.xyz[chunk.get_finite_mask()]) for chunk in self.iter_chunks()])
        return np.array([chunk_bounds[:, 0].min(axis=0), chunk_bounds[:, 1].max(axis=0)])


def read(
    path: str | Path | object,
    *,
    label_field: str | None = None,
    columns: str | None = None,
    unlabelled: int | str | None = None,
    up: str | None = None,
) -> PointCloud:
    """Read a point cloud or a mesh, in the format that its extension names.

    path: a file; or a laspy.LasData, an Open3D cloud or a structured array, to which the same options apply.
    label_field: the field that holds the labels, if it is not the usual one.
    columns: names for the columns of a text file or an array, such as "x,y,z,label".
    unlabelled: a code that means unlabelled, or "none" to confirm that there is no such code.
    up: the axis that points up; detected from the points if None.
    """
    read_options = ReadOptions(label_field, columns, unlabelled, up)
    if isinstance(path, str | PathLike):
        return CloudFile(Path(path), read_options).read_all()
    return as_cloud(path, read_options)


def write(path: str | Path, cloud: PointCloud) -> None:
    """Write a cloud atomically, in the format that the extension names."""
    cloud = as_cloud(cloud)
    plan_output(cloud, path).write([cloud])
