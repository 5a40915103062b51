"""Atomic file replacement: an output is either complete or absent."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fewpoint.core.errors import error_context

MAX_PREFIX_BYTES = 200  # leaves room for the token and the suffix within the usual 255-byte limit on a file name
TOKEN_BYTES = 4


def _get_partial_prefix(path: Path) -> str:
    return "." + os.fsencode(path.name)[:MAX_PREFIX_BYTES].decode(errors="ignore")


@contextmanager
def atomic_write(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a hidden file in the directory of `path`, and rename it to `path` if the block raises no exception."""
    path = Path(path)
    partial_path = path.with_name(f"{_get_partial_prefix(path)}.{secrets.token_hex(TOKEN_BYTES)}.partial")
    with error_context(path):
        try:
            with partial_path.open("x+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial_path.replace(path)
        finally:
            partial_path.unlink(missing_ok=True)
