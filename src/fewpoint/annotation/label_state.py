"""The classes and the per-point labels of labelling work, with undo and redo."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from fewpoint.annotation.edits import (
    ClassEdit,
    Edit,
    FillEdit,
    LabelEdit,
    LockEdit,
    RedoEdit,
    RemoveEdit,
    UndoableEdit,
    UndoEdit,
    UnlockEdit,
)
from fewpoint.core.cloud import UNLABELLED, to_class_indices
from fewpoint.core.errors import FewpointError
from fewpoint.core.parallel import make_slices
from fewpoint.rendering.colors import get_class_color

# A class id is one byte per point. Unlike a code, it stays the same when the user changes the class.
CLASS_ID_COUNT = 256
NO_CLASS = 255
MAX_CLASS_COUNT = 255
BATCH_POINT_COUNT = 1 << 20  # bounds the temporary arrays of a pass over all points
_NO_POINTS: np.ndarray = np.empty(0, np.uint32)


class LabelSource(IntEnum):
    """Where a point's label comes from. Sources from FILE upward are training examples."""

    NONE = 0
    FROZEN = 1  # predicted, then fixed by a lock on its class
    FILE = 2
    PAINTED = 3
    CLICKED = 4


@dataclass(frozen=True)
class LabelClass:
    code: int
    name: str
    colour: str  # #rrggbb
    is_locked: bool = False

    @classmethod
    def create_default(cls, code: int, name: str | None = None) -> "LabelClass":
        return cls(code, name or f"Class {code}", f"#{bytes(get_class_color(code)).hex()}")

    @property
    def has_name(self) -> bool:
        """Whether `name` is more than a placeholder, which a change of the code leaves as it is."""
        return not re.fullmatch(r"Class \d+", self.name)


@dataclass(frozen=True)
class HistoryEntry:
    """An applied edit, and the values that it replaced."""

    edit: UndoableEdit
    author: str | None
    classes: dict[int, LabelClass]
    is_fill_enabled: bool
    point_indices: np.ndarray
    class_ids: np.ndarray
    sources: np.ndarray


def check_class_count(class_count: int) -> None:
    if class_count > MAX_CLASS_COUNT:
        raise FewpointError(f"expected at most {MAX_CLASS_COUNT} classes for the labelling page, got {class_count:,}.")


def create_code_table(classes: dict[int, LabelClass]) -> np.ndarray:
    """Return the (CLASS_ID_COUNT,) int32 code of each class id, with -1 for unused ids."""
    code_table = np.full(CLASS_ID_COUNT, UNLABELLED, np.int32)
    code_table[list(classes)] = [label_class.code for label_class in classes.values()]
    return code_table


def create_lock_table(classes: dict[int, LabelClass]) -> np.ndarray:
    """Return the (CLASS_ID_COUNT,) mask of the ids of locked classes."""
    is_locked = np.zeros(CLASS_ID_COUNT, bool)
    is_locked[list(classes)] = [label_class.is_locked for label_class in classes.values()]
    return is_locked


class LabelState:
    """`classes` maps class ids to classes, in display order. `class_ids` and `sources` are (point_count,) uint8."""

    def __init__(
        self,
        file_labels: np.ndarray,
        names: dict[int, str],
        replaced_codes: Iterable[int] = (),
        file_names: dict[int, str] | None = None,
    ) -> None:
        """Start from the (point_count,) codes `file_labels`, except those in `replaced_codes`.

        Each code in `names` becomes a class. `file_names` only name the classes that have no name there.
        """
        batches = make_slices(len(file_labels), BATCH_POINT_COUNT)
        file_codes = {code for batch in batches for code in np.unique(file_labels[batch]).tolist() if code >= 0}
        codes = sorted(file_codes | set(names))
        check_class_count(len(codes))
        names = (file_names or {}) | {code: name for code, name in names.items() if name}
        self.classes = {index: LabelClass.create_default(code, names.get(code)) for index, code in enumerate(codes)}
        self.initial_classes = self.classes
        self.file_class_ids = np.full(len(file_labels), NO_CLASS, np.uint8)
        self.class_ids = self.file_class_ids.copy()
        self.sources = np.zeros(len(file_labels), np.uint8)
        self.example_counts = np.zeros(CLASS_ID_COUNT, np.int64)
        self.is_fill_enabled = True
        self.undo_stack: list[HistoryEntry] = []
        self.redo_stack: list[HistoryEntry] = []

        kept_ids = np.full(CLASS_ID_COUNT, NO_CLASS, np.uint8)
        kept_ids[: len(codes)] = np.where(np.isin(codes, list(replaced_codes)), NO_CLASS, np.arange(len(codes)))
        for batch in batches if file_codes else ():
            class_indices = to_class_indices(np.array(codes), file_labels[batch])
            self.file_class_ids[batch] = np.where(class_indices < 0, NO_CLASS, class_indices)
            class_ids = kept_ids[self.file_class_ids[batch]]
            self._set_labels(batch, class_ids, np.where(class_ids == NO_CLASS, LabelSource.NONE, LabelSource.FILE))

    def find_class_id(self, code: int | None) -> int | None:
        return next((class_id for class_id, entry in self.classes.items() if entry.code == code), None)

    def get_labels(self) -> np.ndarray:
        """Return the (point_count,) int32 codes, with -1 for points that have no label."""
        return create_code_table(self.classes)[self.class_ids]

    def apply_edit(self, edit: Edit, author: str | None = None) -> None:
        if isinstance(edit, UndoEdit):
            entry = self.undo_stack.pop()
            self.classes = entry.classes
            self.is_fill_enabled = entry.is_fill_enabled
            self._set_labels(entry.point_indices, entry.class_ids, entry.sources)
            self.redo_stack.append(replace(entry, author=author))
        elif isinstance(edit, RedoEdit):
            self._apply_undoable(self.redo_stack.pop().edit, author)
        else:
            self._apply_undoable(edit, author)
            self.redo_stack.clear()

    def _apply_undoable(self, edit: UndoableEdit, author: str | None) -> None:
        classes = dict(self.classes)
        point_indices, class_id, source = _NO_POINTS, NO_CLASS, LabelSource.NONE
        match edit:
            case LabelEdit():
                point_indices = edit.points
                if edit.code >= 0:
                    class_id = self._find_or_add_class(classes, edit.code)
                    source = LabelSource.CLICKED if len(edit.points) == 1 else LabelSource.PAINTED
            case ClassEdit():
                changed_id = self.find_class_id(edit.was)
                if changed_id is None:
                    changed_id = self._find_or_add_class(classes, edit.code)
                classes[changed_id] = replace(classes[changed_id], code=edit.code, name=edit.name, colour=edit.colour)
            case RemoveEdit():
                removed_id = self._find_or_add_class(classes, edit.code)
                del classes[removed_id]
                point_indices = np.flatnonzero(self.class_ids == removed_id)
            case LockEdit():
                class_id = self._find_or_add_class(classes, edit.code)
                classes[class_id] = replace(classes[class_id], is_locked=True)
                point_indices, source = edit.points, LabelSource.FROZEN
            case UnlockEdit():
                unlocked_id = self._find_or_add_class(classes, edit.code)
                classes[unlocked_id] = replace(classes[unlocked_id], is_locked=False)
                point_indices = np.flatnonzero((self.class_ids == unlocked_id) & (self.sources == LabelSource.FROZEN))
        previous_ids, previous_sources = self.class_ids[point_indices], self.sources[point_indices]
        self.undo_stack.append(
            HistoryEntry(
                edit, author, self.classes, self.is_fill_enabled, point_indices, previous_ids, previous_sources
            )
        )
        self.classes = classes
        if isinstance(edit, FillEdit):
            self.is_fill_enabled = edit.enabled
        self._set_labels(point_indices, class_id, source)

    def _find_or_add_class(self, classes: dict[int, LabelClass], code: int) -> int:
        """Return the id for `code`. It can be missing from `classes` if the work resumes with other options."""
        class_id = self.find_class_id(code)
        if class_id is None:
            check_class_count(len(classes) + 1)
            # The ids of the initial classes are reused last, because an initial prediction refers to them.
            free_ids = set(range(MAX_CLASS_COUNT)) - set(classes)
            class_id = min(free_ids - set(self.initial_classes) or free_ids)
            classes[class_id] = LabelClass.create_default(code)
        return class_id

    def _set_labels(self, points: np.ndarray | slice, class_ids: np.ndarray | int, sources: np.ndarray | int) -> None:
        self.example_counts -= self._count_examples(points)
        self.class_ids[points] = class_ids
        self.sources[points] = sources
        self.example_counts += self._count_examples(points)

    def _count_examples(self, points: np.ndarray | slice) -> np.ndarray:
        return np.bincount(self.class_ids[points][self.sources[points] >= LabelSource.FILE], minlength=CLASS_ID_COUNT)
