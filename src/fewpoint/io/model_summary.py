"""What a model or a weights file holds, from its metadata alone."""

from pathlib import Path
from typing import Any

from fewpoint.io.archive import load_archive

_JSON_OFFSET = 8  # a safetensors file starts with the length of its JSON header


def is_archive(path: Path) -> bool:
    """Return whether `path` is a safetensors file. Models have no fixed extension."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        prefix = file.read(_JSON_OFFSET + 2)
    return prefix[_JSON_OFFSET:] == b'{"' and int.from_bytes(prefix[:_JSON_OFFSET], "little") < path.stat().st_size


def read_model_names(path: Path) -> dict[int, str]:
    return dict(load_archive(path).metadata.get("names") or ())


def summarize_archive(path: Path) -> dict[str, Any]:
    """Return the JSON of `fewpoint info`. `classes` has the number of examples of each class."""
    metadata = load_archive(path).metadata
    return {
        "kind": metadata["kind"],
        "method": metadata.get("method"),
        "method_version": metadata.get("method_version", 1) if "method" in metadata else None,
        "resolution": metadata.get("resolution_"),
        "point_spacing": metadata.get("spacing_"),
        "metres_per_unit": metadata.get("unit_"),
        "attributes": metadata.get("attributes_", []),
        "features": [scaling["name"] for scaling in metadata.get("field_scalings_", [])],
        "seed": metadata.get("seed"),
        "classes": dict(zip(metadata["classes"], metadata["counts"], strict=True)) if "counts" in metadata else {},
        "names": dict(metadata.get("names") or ()),
    }
