"""Models, weights and checkpoints on disk: arrays and JSON in one safetensors file, with a version and a checksum."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from fewpoint.core.errors import FewpointError, error_context
from fewpoint.core.records import NamedArrays
from fewpoint.io.atomic import atomic_write

# Version 2 adds the feature schema to models. A release that ignored it would misread their columns.
FORMAT_VERSION = 2
_HEADER_KEY = "fewpoint"


class Archive(NamedTuple):
    metadata: dict[str, Any]
    arrays: NamedArrays


def check_version(actual: int, newest_known: int) -> None:
    """Refuse a file that a later release wrote."""
    if actual > newest_known:
        raise FewpointError(f"expected format version {newest_known} or older, got version {actual}. Upgrade fewpoint.")


def save_archive(path: str | Path, kind: str, metadata: dict[str, Any], arrays: NamedArrays) -> None:
    arrays = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    metadata_text = json.dumps({"kind": kind, **metadata})
    header = {"version": FORMAT_VERSION, "checksum": _compute_checksum(metadata_text, arrays), "facts": metadata_text}
    with atomic_write(path) as file:
        file.write(safetensors.numpy.save(arrays, {_HEADER_KEY: json.dumps(header)}))


def load_archive(path: str | Path, *kinds: str) -> Archive:
    """Read a file that `save_archive` wrote with one of these `kinds`, or with any kind if none is given."""
    expected = " or ".join(kinds) or "a model"
    with error_context(path):
        Path(path).open("rb").close()  # safetensors reports no errno
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = json.loads(file.metadata()[_HEADER_KEY])
                check_version(header["version"], FORMAT_VERSION)
                arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            is_intact = header["checksum"] == _compute_checksum(header["facts"], arrays)
        except (safetensors.SafetensorError, KeyError, TypeError, json.JSONDecodeError):
            is_intact = False
        if not is_intact:
            raise FewpointError(f"expected {expected}, got a file that is damaged or not from fewpoint.")
        metadata = json.loads(header["facts"])
        if kinds and metadata["kind"] not in kinds:
            raise FewpointError(f"expected {expected}, got {metadata['kind']}.")
        return Archive(metadata, arrays)


def _compute_checksum(metadata_text: str, arrays: NamedArrays) -> int:
    checksum = zlib.crc32(metadata_text.encode())
    for key, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{key}{array.dtype}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.tobytes(), checksum)
    return checksum
