"""A record of how each output was made, so that a resumed run can tell whether it is up to date.

The record is an extended attribute of the output, which changes neither its bytes nor its directory. Where the file
system has no extended attributes, the record is a file in the user's cache directory.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

MAX_HASHED_FILE_BYTES = 1 << 28
_ATTRIBUTE_PREFIX = "user.fewpoint."
_RUN_ATTRIBUTE = "run"


class OutputState(Enum):
    MISSING = auto()
    UP_TO_DATE = auto()
    OUTDATED = auto()  # as a run wrote it, but before a change of its input, the model or the options
    UNKNOWN = auto()  # it has no record, was modified after the record was written, or comes from another scan


class Provenance(NamedTuple):
    """What an output is made from."""

    run_key: str  # the digest of the settings, and of every file but the input
    input_key: str  # the digest of the input's resolved path
    input_stamp: str

    @classmethod
    def from_input(cls, input_path: Path, run_key: str) -> "Provenance":
        """Call it before the input is read, so that a change during the run makes the output outdated."""
        return cls(run_key, compute_digest(os.path.realpath(input_path)), get_file_stamp(input_path))


class _OutputRecord(NamedTuple):
    provenance: Provenance
    output_stamp: str


def get_file_stamp(path: Path) -> str:
    """Return the size and the modification time, which change with the content and cost no read."""
    try:
        status = path.stat()
    except OSError:
        return "missing"
    return f"{status.st_size}:{status.st_mtime_ns}"


def compute_run_key(settings: object, dependencies: Iterable[Path]) -> str:
    """Digest this program's version, the `repr` of `settings` and the content of models and examples."""
    return compute_digest([version("fewpoint"), settings, [_identify_content(path) for path in dependencies]])


def compute_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()


def _identify_content(path: Path) -> str:
    """A script may write the same model anew before it resumes, so small files are identified by content."""
    with suppress(OSError):
        if path.stat().st_size <= MAX_HASHED_FILE_BYTES:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return get_file_stamp(path)


def get_output_state(output_path: Path, expected: Provenance, is_in_place: bool) -> OutputState:
    """Compare an output with its record. An output that has replaced its input has no other input to compare."""
    if not output_path.exists():
        return OutputState.MISSING
    record = _read_record(output_path)
    if record is None or record.output_stamp != get_file_stamp(output_path):
        return OutputState.UNKNOWN
    actual = record.provenance
    is_same_path = actual.input_key == expected.input_key
    is_same_content = actual.input_stamp == expected.input_stamp or (is_in_place and is_same_path)
    if is_same_content and actual.run_key == expected.run_key:
        return OutputState.UP_TO_DATE
    # The output of another scan with the same name may be the only copy of its points.
    return OutputState.OUTDATED if is_same_path or is_same_content else OutputState.UNKNOWN


def write_record(output_path: Path, provenance: Provenance) -> None:
    """A failure is ignored: it only makes a resumed run compute this output again."""
    write_attribute(output_path, _RUN_ATTRIBUTE, _OutputRecord(provenance, get_file_stamp(output_path)))


def _read_record(output_path: Path) -> _OutputRecord | None:
    try:
        provenance, output_stamp = read_attribute(output_path, _RUN_ATTRIBUTE)
        return _OutputRecord(Provenance(*provenance), output_stamp)
    except (ValueError, TypeError):
        return None


def write_attribute(path: Path, name: str, value: object) -> None:
    """Attach `value` to a file as JSON. A failure is ignored."""
    content = json.dumps(value).encode()
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _ATTRIBUTE_PREFIX + name, content)
            return
    with suppress(OSError, RuntimeError):  # RuntimeError: the user has no home directory
        cache_path = _get_cache_path(path, name)
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        cache_path.write_bytes(content)


def read_attribute(path: Path, name: str) -> Any:
    """Return the value that `write_attribute` attached, or None. It may be that of an earlier file at `path`."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            return json.loads(os.getxattr(path, _ATTRIBUTE_PREFIX + name))
    with suppress(OSError, RuntimeError, ValueError):
        return json.loads(_get_cache_path(path, name).read_bytes())
    return None


def _get_cache_path(path: Path, name: str) -> Path:
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache_directory / "fewpoint" / "outputs" / compute_digest([str(path.resolve()), name])
