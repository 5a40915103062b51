"""The registry of file formats. A new format is one module in `formats/` and one `register_format` call here."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.io.field_rules import FieldRules, get_default_rules
from fewpoint.io.options import ReadOptions
from fewpoint.io.table import Table

if TYPE_CHECKING:
    from fewpoint.io.output_schema import OutputSchema


class ChunkReader(Protocol):
    """An open file of a streamable format."""

    @property
    def point_count(self) -> int: ...

    def get_declared_bounds(self) -> np.ndarray | None:
        """Return the (2, 3) bounds in the header, or None if they are missing or invalid."""

    def read_empty_chunk(self) -> PointCloud:
        """Return a cloud with the file's fields and no points."""

    def iter_chunks(self, chunk_size: int, scratch_directory: Path | None = None) -> Iterator[PointCloud]:
        """Yield the points in order, `chunk_size` at a time. An empty file yields one empty chunk."""


@dataclass(frozen=True)
class Format:
    """A file format. It has either a `reader` or a `chunk_reader`.

    reader: parses a whole file into named columns.
    chunk_reader: opens a file for streaming.
    writer: writes chunks with the fields of a schema. Unless the format is streamable, there is exactly one chunk,
        which `table_export.build_table` converts to columns. None for a read-only format.
    field_rules: returns what the format can store of a given cloud.
    """

    name: str
    extensions: tuple[str, ...]
    reader: Callable[[Path, ReadOptions], Table] | None = None
    writer: Callable[[BinaryIO, Iterable[PointCloud], "OutputSchema"], None] | None = None
    field_rules: Callable[[PointCloud], FieldRules] = get_default_rules
    chunk_reader: Callable[[Path, ReadOptions], ChunkReader] | None = None

    @property
    def is_streamable(self) -> bool:
        return self.chunk_reader is not None


@dataclass(frozen=True)
class LazyFunction:
    """A callable in `formats/` that is imported on first use, so that a run loads only the libraries that it needs."""

    module_name: str
    function_name: str

    def __call__(self, *arguments: object) -> Any:
        return getattr(import_module(f"fewpoint.io.formats.{self.module_name}"), self.function_name)(*arguments)


COPC_EXTENSION = ".copc.laz"
FORMATS: dict[str, Format] = {}  # by lowercase extension, including the dot


def register_format(file_format: Format) -> None:
    FORMATS.update(dict.fromkeys(file_format.extensions, file_format))


def get_extension(path: Path) -> str:
    """Return the lowercase extension, which has two parts for COPC."""
    return COPC_EXTENSION if path.name.lower().endswith(COPC_EXTENSION) else path.suffix.lower()


def get_format(path: Path, writing: bool = False) -> Format:
    """Return the format that the extension of `path` names."""
    supported = {extension: entry for extension, entry in FORMATS.items() if entry.writer or not writing}
    extension = get_extension(path)
    if extension not in supported:
        raise FewpointError(
            f"cannot {'write' if writing else 'read'} {path.suffix or 'a file with no extension'}; "
            f"expected one of {', '.join(supported)}."
        )
    return supported[extension]


def _describe_module(name: str, *extensions: str, is_writable: bool = False) -> Format:
    """Describe `formats/<name>.py`, which has `read_table` and, if writable, `write_cloud` and `get_field_rules`."""
    reader = LazyFunction(name, "read_table")
    if not is_writable:
        return Format(name, extensions, reader)
    return Format(name, extensions, reader, LazyFunction(name, "write_cloud"), LazyFunction(name, "get_field_rules"))


register_format(
    Format(
        "las",
        (".las", ".laz"),
        chunk_reader=LazyFunction("las", "LasReader"),
        writer=LazyFunction("las_writer", "write_chunks"),
        field_rules=LazyFunction("las_writer", "get_field_rules"),
    )
)
register_format(
    replace(
        FORMATS[".laz"],
        extensions=(COPC_EXTENSION,),
        writer=LazyFunction("copc", "write_chunks"),
        field_rules=LazyFunction("copc", "get_field_rules"),
    )
)
register_format(_describe_module("ply", ".ply", is_writable=True))
register_format(_describe_module("pcd", ".pcd", is_writable=True))
register_format(_describe_module("npy", ".npy", is_writable=True))
register_format(_describe_module("text", ".txt", ".xyz", ".asc", is_writable=True))
register_format(
    replace(FORMATS[".txt"], extensions=(".csv", ".tsv"), field_rules=LazyFunction("text", "get_spreadsheet_rules"))
)
register_format(_describe_module("e57", ".e57"))
register_format(_describe_module("pts", ".pts"))
register_format(_describe_module("ptx", ".ptx"))
register_format(Format("kitti", (".bin",), LazyFunction("semantic_kitti", "read_sweep_table")))
register_format(_describe_module("semantic_kitti", ".label", is_writable=True))
register_format(_describe_module("off", ".off"))
register_format(_describe_module("obj", ".obj"))
register_format(_describe_module("stl", ".stl"))
