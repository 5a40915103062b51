"""Hidden working directories. A run locks its own, and removes those whose run was killed."""

import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from fewpoint.core.errors import error_context

_PREFIX = ".fewpoint-"
_TOKEN_BYTES = 4
_DIRECTORY_NAME = re.compile(rf"{re.escape(_PREFIX)}[0-9a-f]{{{2 * _TOKEN_BYTES}}}")


@contextmanager
def open_scratch_directory(parent: Path) -> Iterator[Path]:
    """Yield the absolute path of a new directory in `parent`, and remove it afterwards."""
    directory = parent.absolute() / f"{_PREFIX}{secrets.token_hex(_TOKEN_BYTES)}"
    lock = FileLock(_get_lock_path(directory))
    try:
        with error_context(f"scratch directory {parent}"):
            _remove_abandoned_directories(parent)
            # The lock precedes the directory, so a directory whose lock is free is abandoned.
            with suppress(NotImplementedError):  # a file system without locks, on which no run removes another's
                lock.acquire()
            directory.mkdir()
        yield directory
    finally:
        _remove_directory(directory, lock)


def _remove_abandoned_directories(parent: Path) -> None:
    for directory in list(parent.iterdir()):
        if _DIRECTORY_NAME.fullmatch(directory.name):
            lock = FileLock(_get_lock_path(directory))
            with suppress(OSError, NotImplementedError):  # its run is alive, or it belongs to another user
                lock.acquire(blocking=False)
                _remove_directory(directory, lock)


def _remove_directory(directory: Path, lock: FileLock) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        _get_lock_path(directory).unlink()


def _get_lock_path(directory: Path) -> Path:
    return directory.with_name(f"{directory.name}.lock")
