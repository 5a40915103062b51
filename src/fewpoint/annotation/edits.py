"""The edits of labelling work, and their JSON records. Field names are the keys of docs/labelling.md."""

import base64
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

MAX_LISTED_POINT_COUNT = 1000  # longer index lists are stored compressed


@dataclass(frozen=True)
class LabelEdit:
    """Assigns `code` to the points at the indices `points`. A code of -1 erases their labels."""

    code: int
    points: np.ndarray


@dataclass(frozen=True)
class ClassEdit:
    """Adds a class or, if `was` is the code of an existing one, changes it."""

    code: int
    was: int | None
    name: str
    colour: str


@dataclass(frozen=True)
class RemoveEdit:
    code: int


@dataclass(frozen=True)
class LockEdit:
    """Locks a class, and freezes it on `points`, which were predicted to have it."""

    code: int
    points: np.ndarray


@dataclass(frozen=True)
class UnlockEdit:
    code: int


@dataclass(frozen=True)
class FillEdit:
    """Sets whether points without a label get the predicted class."""

    enabled: bool


@dataclass(frozen=True)
class UndoEdit:
    pass


@dataclass(frozen=True)
class RedoEdit:
    pass


@dataclass(frozen=True)
class ExportRecord:
    """The fingerprint of each exported file, by file name. Version 1 stored none."""

    files: dict[str, str] | None = None


UndoableEdit = LabelEdit | ClassEdit | RemoveEdit | LockEdit | UnlockEdit | FillEdit
Edit = UndoableEdit | UndoEdit | RedoEdit
Record = Edit | ExportRecord

_RECORD_TYPES: dict[str, type[Record]] = {
    "label": LabelEdit,
    "class": ClassEdit,
    "remove": RemoveEdit,
    "lock": LockEdit,
    "unlock": UnlockEdit,
    "fill": FillEdit,
    "undo": UndoEdit,
    "redo": RedoEdit,
    "export": ExportRecord,
}
_RECORD_NAMES = {record_type: name for name, record_type in _RECORD_TYPES.items()}


def _pack_indices(indices: np.ndarray) -> str:
    differences = np.diff(np.sort(indices), prepend=0).astype("<u4")
    return base64.b64encode(zlib.compress(differences.tobytes(), level=1)).decode()


def _unpack_indices(text: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<u4").cumsum(dtype=np.uint32)


def encode_record(record: Record) -> dict[str, Any]:
    fields = {"edit": _RECORD_NAMES[type(record)], **vars(record)}
    if "points" in fields:
        points = fields.pop("points")
        if len(points) > MAX_LISTED_POINT_COUNT:
            fields["packed_points"] = _pack_indices(points)
        else:
            fields["points"] = points.tolist()
    return fields


def decode_record(fields: dict[str, Any]) -> Record:
    arguments = dict(fields)
    record_type = _RECORD_TYPES[arguments.pop("edit")]
    if "packed_points" in arguments:
        arguments["points"] = _unpack_indices(arguments.pop("packed_points"))
    elif "points" in arguments:
        arguments["points"] = np.unique(np.array(arguments["points"], np.uint32))
    return record_type(**arguments)


def describe_edit(edit: UndoableEdit) -> str:
    match edit:
        case LabelEdit():
            action = f"Give code {edit.code} to" if edit.code >= 0 else "Erase"
            return f"{action} {len(edit.points):,} point{'' if len(edit.points) == 1 else 's'}"
        case ClassEdit():
            return f"{'Add' if edit.was is None else 'Change'} the class {edit.name}"
        case FillEdit():
            return f"Turn prediction {'on' if edit.enabled else 'off'}"
        case _:
            return f"{_RECORD_NAMES[type(edit)].capitalize()} the class with code {edit.code}"
