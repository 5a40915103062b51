"""The `.labelling` file: a JSON header, then one JSON line per edit. See docs/labelling.md for the format."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from fewpoint.annotation.edits import ExportRecord, Record, decode_record, encode_record
from fewpoint.annotation.label_state import LabelState
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.io.archive import check_version
from fewpoint.io.atomic import atomic_write

FORMAT_NAME = "labelling work"
FORMAT_VERSION = 2


class ScanIdentity(NamedTuple):
    point_count: int
    checksum: int


@dataclass(frozen=True)
class StartOptions:
    """The options that decide what the edits apply to. They are stored, so that resuming needs none of them."""

    fresh: bool | None = None
    names: dict[int, str] | None = None
    resolution: float | None = None
    model: str | None = None
    preset: str | None = None
    scale: float | None = None
    label_field: str | None = None
    columns: str | None = None
    unlabelled: int | str | None = None
    up: str | None = None

    def override_with(self, other: "StartOptions") -> "StartOptions":
        """Return these options, with each one that is not None in `other` replaced."""
        overrides = {field.name: value for field in fields(other) if (value := getattr(other, field.name)) is not None}
        if other.model or other.preset:
            overrides |= {"model": other.model, "preset": other.preset}
        return replace(self, **overrides)


class EditLog:
    """An append-only file of edits, locked against other processes until `close` is called."""

    def __init__(self, path: Path, options: StartOptions | None = None) -> None:
        self.path = path
        self.options = StartOptions()
        self.records: list[Record] = []
        self._identity: ScanIdentity | None = None
        self._size = 0  # bytes, up to the end of the last complete line
        self._is_header_current = False
        self._lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0, thread_local=False)
        with error_context(path):
            try:
                self._lock.acquire()
            except Timeout as error:
                raise FewpointError("locked by another fewpoint label process. Stop it, or use its page.") from error
            try:
                if path.exists():
                    self._parse(path.read_bytes())
            except BaseException:
                self.close()
                raise
        self.options = self.options.override_with(options or StartOptions())

    def close(self) -> None:
        if self._lock.is_locked:
            with suppress(OSError):  # Windows cannot unlink an open file; filelock removes it there
                Path(self._lock.lock_file).unlink()
            self._lock.release()

    def get_fingerprints(self) -> dict[str, str]:
        """Return the fingerprint of the last export to each file name."""
        exports = [record.files or {} for record in self.records if isinstance(record, ExportRecord)]
        return {name: fingerprint for files in exports for name, fingerprint in files.items()}

    def replay_edits(self, identity: ScanIdentity, state: LabelState) -> None:
        """Apply the stored edits to `state`, which belongs to the scan with `identity`."""
        with error_context(self.path):
            if self._identity not in (None, identity):
                raise FewpointError(
                    f"expected work on this scan ({identity.point_count:,} points, checksum {identity.checksum}), got "
                    "work on another scan. Choose another output, or move this file."
                )
            self._identity = identity
            for line_number, record in enumerate(self.records, start=2):
                if not isinstance(record, ExportRecord):
                    with _report_invalid_line(line_number):
                        state.apply_edit(record)

    def append_record(self, record: Record) -> None:
        """Write `record` and flush it to disk. If this raises, the file holds the same records as before."""
        if not self._is_header_current:
            self._write_header()
        line = f"{json.dumps(encode_record(record), separators=(',', ':'))}\n".encode()
        with error_context(self.path), self.path.open("r+b") as file:
            try:
                file.truncate(self._size)
                file.seek(self._size)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
            except OSError:
                os.truncate(self.path, self._size)
                raise
        self._size += len(line)
        self.records.append(record)

    def _parse(self, content: bytes) -> None:
        self._size = content.rfind(b"\n") + 1  # a killed process can leave an incomplete last line
        header_line, *record_lines = content[: self._size].splitlines() or [b""]
        with _report_invalid_line(1):
            header = json.loads(header_line)
            check_version(header["version"], FORMAT_VERSION)
            self._identity = ScanIdentity(header["points"], header["checksum"])
            options = StartOptions(**header.get("options", {}))
            names = options.names and {int(code): name for code, name in options.names.items()}
            self.options = replace(options, names=names)
        for line_number, line in enumerate(record_lines, start=2):
            with _report_invalid_line(line_number):
                self.records.append(decode_record(json.loads(line)))

    def _write_header(self) -> None:
        """Create the file, or replace its header by one with the current version and options."""
        assert self._identity is not None, "replay_edits must be called before append_record"
        header = {
            "fewpoint": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "points": self._identity.point_count,
            "checksum": self._identity.checksum,
            "options": {name: value for name, value in asdict(self.options).items() if value is not None},
        }
        with atomic_write(self.path) as file:
            record_lines = self.path.read_bytes()[: self._size].partition(b"\n")[2] if self._size else b""
            size = file.write(f"{json.dumps(header)}\n".encode() + record_lines)
        self._size = size
        self._is_header_current = True


@contextmanager
def _report_invalid_line(line_number: int) -> Iterator[None]:
    try:
        yield
    except FewpointError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, zlib.error) as error:
        if line_number == 1:
            raise FewpointError("expected the header of labelling work on line 1. Move this file.") from error
        raise FewpointError(
            f"expected a valid edit on line {line_number}. Remove that line to keep the other edits."
        ) from error
