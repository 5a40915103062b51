"""The header of a PLY file, and the decoding of its elements."""

import codecs
import re
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.io.field_names import make_unique_names
from fewpoint.io.row_count import make_count_error

TYPE_NAMES = {
    "i1": "char",
    "u1": "uchar",
    "i2": "short",
    "u2": "ushort",
    "i4": "int",
    "u4": "uint",
    "f4": "float",
    "f8": "double",
}
# Files also use NumPy's names, such as uint8, and some have 64-bit integers, which the specification lacks.
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
TYPE_CODES |= {np.dtype(code).name: code for code in [*TYPE_NAMES, "i8", "u8"]}

ASCII = "ascii"
LITTLE_ENDIAN = "binary_little_endian"
BIG_ENDIAN = "binary_big_endian"
HEADER_END = re.compile(rb"^[ \t]*end_header[ \t]*\r?\n", re.MULTILINE)
MAX_HEADER_SIZE = 1 << 20
LENGTH_SUFFIX = " length"  # of the field that holds a list's length; property names have no spaces
MIN_RUN_GUESS = 8  # rows


class Property(NamedTuple):
    name: str
    type_name: str
    length_type_name: str | None = None  # for a list

    def format_line(self) -> str:
        list_prefix = f"list {self.length_type_name} " if self.length_type_name else ""
        return f"property {list_prefix}{self.type_name} {self.name}"


@dataclass
class Element:
    name: str
    count: int
    properties: list[Property] = field(default_factory=list)
    data: bytes = b""  # the encoded rows

    @property
    def has_lists(self) -> bool:
        return any(entry.length_type_name for entry in self.properties)

    def list_field_names(self) -> list[str]:
        return make_unique_names(entry.name for entry in self.properties)


@dataclass
class PlyHeader:
    encoding: str = LITTLE_ENDIAN
    comments: list[str] = field(default_factory=list)
    elements: list[Element] = field(default_factory=list)

    def to_bytes(self) -> bytes:
        lines = ["ply", f"format {self.encoding} 1.0", *self.comments]
        for element in self.elements:
            lines.append(f"element {element.name} {element.count}")
            lines.extend(entry.format_line() for entry in element.properties)
        return "\n".join([*lines, "end_header\n"]).encode(errors="surrogateescape")


def parse_header(data: bytes) -> tuple[PlyHeader, int]:
    """Return the header and its size in bytes."""
    header_end = HEADER_END.search(data[:MAX_HEADER_SIZE])
    header_bytes = data[: header_end.start()].removeprefix(codecs.BOM_UTF8).strip() if header_end else b""
    if not header_end or not header_bytes.lower().startswith(b"ply"):
        raise FewpointError("expected a header from 'ply' to 'end_header', with LF or CRLF; the file may be truncated.")
    header = PlyHeader(encoding="")
    for line in re.split("\r?\n", header_bytes.decode(errors="surrogateescape"))[1:]:
        match line.split():
            case ["format", encoding, _] if encoding in (ASCII, LITTLE_ENDIAN, BIG_ENDIAN):
                header.encoding = encoding
            case ["element", name, count] if count.isdecimal():
                header.elements.append(Element(name, int(count)))
            case ["property", "list", length_type, type_name, name] if {length_type, type_name} <= TYPE_CODES.keys():
                header.elements[-1].properties.append(Property(name, type_name, length_type))
            case ["property", type_name, *words] if type_name in TYPE_CODES and words:
                header.elements[-1].properties.append(Property("_".join(words), type_name))
            case ["format" | "element" | "property", *_]:
                raise FewpointError(f"expected a valid PLY header line, got {line!r}.")
            case [_, *_]:
                header.comments.append(line)
    if not header.encoding:
        raise FewpointError("expected a 'format' line in the PLY header, got none.")
    return header, header_end.end()


def get_stored_type(type_name: str, encoding: str) -> np.dtype:
    """ASCII data is first parsed into an array of float64, and then decoded like binary data of that one type."""
    if encoding == ASCII:
        return np.dtype(np.float64)
    return np.dtype(("<" if encoding == LITTLE_ENDIAN else ">") + TYPE_CODES[type_name])


def infer_row_type(element: Element, data: memoryview, encoding: str) -> np.dtype:
    """Return the structured type of the first row in `data`, whose lists determine its size."""
    fields: list[tuple[str, np.dtype, tuple[int, ...]]] = []
    offset = 0
    for name, entry in zip(element.list_field_names(), element.properties, strict=True):
        shape: tuple[int, ...] = ()
        if entry.length_type_name:
            length_type = get_stored_type(entry.length_type_name, encoding)
            if offset + length_type.itemsize > len(data):
                raise make_count_error(element.count, "fewer", f"rows of {element.name!r}")
            shape = (int(np.frombuffer(data, length_type, 1, offset)[0]),)
            fields.append((name + LENGTH_SUFFIX, length_type, ()))
            offset += length_type.itemsize
        value_type = get_stored_type(entry.type_name, encoding)
        fields.append((name, value_type, shape))
        offset += value_type.itemsize * (shape[0] if shape else 1)
    return np.dtype(fields)


def decode_runs(element: Element, data: memoryview, encoding: str) -> list[np.ndarray]:
    """Decode an element from the start of `data`, as runs: structured arrays of rows with equally long lists."""
    runs = []
    remaining_count = element.count if element.properties else 0
    guessed_count = remaining_count
    while remaining_count:
        row_type = infer_row_type(element, data, encoding)
        run = np.frombuffer(data, row_type, min(remaining_count, guessed_count, len(data) // row_type.itemsize))
        if not len(run):
            raise make_count_error(element.count, element.count - remaining_count, f"rows of {element.name!r}")
        for name in row_type.names or ():
            if name.endswith(LENGTH_SUFFIX):
                has_other_length = run[name] != run[name][0]
                run = run[: has_other_length.argmax()] if has_other_length.any() else run
        runs.append(run)
        data = data[run.nbytes :]
        remaining_count -= len(run)
        guessed_count = 2 * len(run) + MIN_RUN_GUESS  # keeps the total work linear when lengths alternate
    return runs
