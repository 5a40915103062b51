"""Validates the page's requests on classes and on the history, and turns them into edits."""

import math
import re
from dataclasses import dataclass

from fewpoint.annotation.edits import (
    ClassEdit,
    FillEdit,
    LockEdit,
    RedoEdit,
    RemoveEdit,
    UndoEdit,
    UnlockEdit,
    describe_edit,
)
from fewpoint.annotation.label_state import HistoryEntry, LabelClass, LabelState, check_class_count
from fewpoint.annotation.session import AnnotationSession, Author
from fewpoint.core.errors import FewpointError
from fewpoint.pipeline.class_codes import assign_class_codes

MAX_NAME_LENGTH = 100
MAX_CODE = 2**31 - 1
MIN_COLOR_DISTANCE = 80  # in RGB bytes; nearer colors are confused under the shading
CANDIDATE_COLOR_COUNT = 32


def get_class(state: LabelState, class_id: int) -> LabelClass:
    if class_id not in state.classes:
        raise FewpointError("that class has been removed.")
    return state.classes[class_id]


def get_unlocked_class(state: LabelState, class_id: int) -> LabelClass:
    label_class = get_class(state, class_id)
    if label_class.is_locked:
        raise FewpointError(f"the class {label_class.name} is locked. Unlock it first.")
    return label_class


@dataclass(frozen=True)
class ClassEditor:
    """The caller holds the session's condition. A method can return a message for the user."""

    session: AnnotationSession

    def add_class(self, author: Author, name: str, code: int | None = None) -> None:
        other_classes = list(self.session.state.classes.values())
        check_class_count(len(other_classes) + 1)
        name = _validate_name(name, other_classes)
        if code is None:
            used_codes = [entry.code for entry in other_classes]
            code = assign_class_codes([name], {}, used_codes, self.session.workspace.find_max_code())[name]
        self._check_code(code, other_classes)
        self.session.commit_edit(ClassEdit(code, None, name, _choose_color(code, other_classes)), author)

    def update_class(
        self, author: Author, class_id: int, name: str | None = None, code: int | None = None, colour: str | None = None
    ) -> None:
        """Change the given properties, and keep the others."""
        state = self.session.state
        previous = get_class(state, class_id)
        other_classes = [entry for other_id, entry in state.classes.items() if other_id != class_id]
        name = previous.name if name is None else _validate_name(name, other_classes)
        code = previous.code if code is None else code
        if code != previous.code:
            get_unlocked_class(state, class_id)
            self._check_code(code, other_classes)
        colour = colour or previous.colour
        if not re.fullmatch("#[0-9a-fA-F]{6}", colour):
            raise FewpointError(f"expected a colour such as #2ca02c, got {colour!r}.")
        if (name, code, colour) != (previous.name, previous.code, previous.colour):
            self.session.commit_edit(ClassEdit(code, previous.code, name, colour), author)

    def remove_class(self, author: Author, class_id: int) -> str | None:
        if class_id not in self.session.state.classes:
            return None
        label_class = get_unlocked_class(self.session.state, class_id)
        self.session.commit_edit(RemoveEdit(label_class.code), author)
        return f"Removed {label_class.name} and its labels. Press Z to undo."

    def set_class_lock(self, author: Author, class_id: int, is_locked: bool) -> None:
        self.session.worker.wait_until_idle()
        label_class = get_class(self.session.state, class_id)
        if is_locked and not label_class.is_locked:
            points = self.session.result.find_predicted_points(class_id)
            self.session.commit_edit(LockEdit(label_class.code, points), author)
        elif label_class.is_locked and not is_locked:
            self.session.commit_edit(UnlockEdit(label_class.code), author)

    def set_fill(self, author: Author, enabled: bool) -> None:
        if bool(enabled) != self.session.state.is_fill_enabled:
            self.session.commit_edit(FillEdit(bool(enabled)), author)

    def undo(self, author: Author) -> str:
        return self._step_history(author, self.session.state.undo_stack, UndoEdit(), "undo")

    def redo(self, author: Author) -> str:
        return self._step_history(author, self.session.state.redo_stack, RedoEdit(), "redo")

    def _step_history(self, author: Author, stack: list[HistoryEntry], edit: UndoEdit | RedoEdit, verb: str) -> str:
        if not stack:
            return f"There is nothing to {verb}."
        entry = stack[-1]
        if entry.author is not None and entry.author != author.tab and self.session.board.is_tab_open(entry.author):
            raise FewpointError(f"the last edit belongs to another open tab. Use that tab to {verb} it.")
        self.session.commit_edit(edit, author)
        return f"{verb.capitalize()}: {describe_edit(entry.edit)}."

    def _check_code(self, code: int, other_classes: list[LabelClass]) -> None:
        if type(code) is not int or not 0 <= code <= MAX_CODE:
            raise FewpointError(f"expected an integer code from 0 to {MAX_CODE:,}, got {code!r}.")
        for other in other_classes:
            if other.code == code:
                raise FewpointError(f"expected an unused code, got {code}, which belongs to {other.name}.")
        self.session.workspace.check_class_codes([code])


def _choose_color(code: int, other_classes: list[LabelClass]) -> str:
    """Return the usual color of `code` or, if another class has a similar one, a distinct one."""

    def compute_distance(color: str) -> float:
        rgb = bytes.fromhex(color[1:])
        return min((math.dist(rgb, bytes.fromhex(other.colour[1:])) for other in other_classes), default=math.inf)

    usual_color = LabelClass.create_default(code).colour
    if compute_distance(usual_color) >= MIN_COLOR_DISTANCE:
        return usual_color
    candidates = [LabelClass.create_default(other_code).colour for other_code in range(CANDIDATE_COLOR_COUNT)]
    # The order of the palette puts the colors that suit the dark background first.
    distinct = [color for color in candidates if compute_distance(color) >= MIN_COLOR_DISTANCE]
    return distinct[0] if distinct else max([usual_color, *candidates], key=compute_distance)


def _validate_name(name: str, other_classes: list[LabelClass]) -> str:
    """Return `name` without surrounding white space."""
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise FewpointError(f"expected a class name of 1 to {MAX_NAME_LENGTH} characters, got {len(name)}.")
    if any(other.name.casefold() == name.casefold() for other in other_classes):
        raise FewpointError(f"expected a new class name, got {name!r}, which another class has.")
    return name
