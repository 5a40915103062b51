"""One run of the labelling page: the labels, their prediction, and the status that every tab follows."""

import logging
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from fewpoint.annotation.edits import ClassEdit, Edit, FillEdit, describe_edit
from fewpoint.annotation.label_state import HistoryEntry, LabelState
from fewpoint.annotation.label_updates import LabelUpdates
from fewpoint.annotation.prediction import Predictor
from fewpoint.annotation.prediction_worker import PredictionWorker
from fewpoint.annotation.result import Detail, Result
from fewpoint.annotation.status import StatusBoard
from fewpoint.annotation.workspace import Workspace
from fewpoint.core.errors import FewpointError
from fewpoint.methods.fused.interactive import InteractiveSegmenter

log = logging.getLogger(__name__)

POLL_TIMEOUT_SECONDS = 1.0


class Author(NamedTuple):
    """The tab that sends an edit, and the revision that it showed when the user made the edit."""

    tab: str
    revision: int


class AnnotationSession:
    """Edits are saved and shown at once, and the prediction follows. `board.condition` guards all mutable state."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.board = StatusBoard()
        self.is_exporting = False
        self.suspect_regions: dict[str, list[np.ndarray]] = {}  # the point indices of each, by tab
        self.similarities: np.ndarray | None = None  # (point_count,) uint8, of the latest search
        self.search_count = 0
        self._state: LabelState | None = None
        self._worker: PredictionWorker | None = None
        self._edit_tabs: list[str] = []  # the tab that made each edit of this run
        self._label_version = 0
        self._label_updates = LabelUpdates(workspace.scene.octree)
        self._is_closed = False

    @property
    def state(self) -> LabelState:
        if self._state is None:
            raise FewpointError("the scan is still being read.")
        return self._state

    @property
    def worker(self) -> PredictionWorker:
        if self._worker is None:
            raise FewpointError("the scan is still being analysed.")
        return self._worker

    @property
    def result(self) -> Result:
        prediction = self._worker.prediction if self._worker else None
        return Result(self.state, prediction, self.workspace.scene.object_colors, self.similarities)

    @property
    def revision(self) -> int:
        return len(self._edit_tabs)

    def load_points(self) -> None:
        """Read the inputs. Tabs can draw each chunk once it is read, and can edit when this returns."""
        with self.board.track_task("Reading") as report_progress:
            state = self.workspace.load_state(report_progress)
            with self.board.condition:
                self._state = state
                self._publish_labels()

    def start_predicting(self) -> None:
        """Extract the features, and start the thread that keeps the prediction current."""
        workspace, initial = self.workspace, None
        if workspace.labeler is not None:
            ids_by_code = {entry.code: class_id for class_id, entry in self.state.initial_classes.items()}
            class_ids = np.array([ids_by_code[code] for code in workspace.labeler.class_names], np.uint8)
            with self.board.track_task("Predicting") as report_progress:
                initial = workspace.labeler.predict(workspace.scan, class_ids, workspace.runner, report_progress)
        with self.board.track_task("Analysing") as report_progress:
            segmenter = InteractiveSegmenter.from_scan(
                workspace.scan, workspace.options.resolution, runner=workspace.runner, report_progress=report_progress
            )
            workspace.scene.set_spacing(workspace.scan.statistics.spacing)
            worker = PredictionWorker(Predictor(segmenter, initial), self.state, self.board, self._publish_labels)
            with self.board.condition:
                worker.start()
                self._worker = worker

    def close(self) -> None:
        """Wait for an export that is under way, and release the files."""
        with self.board.condition:
            if self.is_exporting:
                log.info("Waiting for the export to finish.")
            self.board.condition.wait_for(lambda: not self.is_exporting)
            self._is_closed = True
            self.workspace.close()
        if self._worker is not None:
            self._worker.stop()

    def check_author(self, author: Author) -> None:
        if any(tab != author.tab for tab in self._edit_tabs[author.revision :]):
            raise FewpointError("another tab changed the labels first. This tab is up to date now; repeat the action.")

    def commit_edit(self, edit: Edit, author: Author) -> None:
        """Save `edit`, then apply it. The caller holds `board.condition`."""
        if self._is_closed:
            raise FewpointError("fewpoint label is stopping.")
        self.workspace.edit_log.append_record(edit)
        self.state.apply_edit(edit, author.tab)
        self._edit_tabs.append(author.tab)
        if self._worker is not None and not isinstance(edit, ClassEdit | FillEdit):
            self._worker.request_update()
        self._publish_labels()

    def wait_for_status(self, tab: str, version: int) -> dict[str, Any]:
        """Return the status once it is newer than `version`, or after a timeout."""
        self.board.record_poll(tab)
        with self.board.condition:
            self.board.condition.wait_for(lambda: self.board.version > version, POLL_TIMEOUT_SECONDS)
            return self.get_status()

    def get_status(self) -> dict[str, Any]:
        """Return the SessionStatus record of page/protocol.js."""
        state, scene = self._state, self.workspace.scene
        with self.board.condition:
            return {
                "version": self.board.version,
                "revision": self.revision,
                "label_version": self._label_version,
                "title": self.workspace.survey.path.name,
                "scan": scene.summary and asdict(scene.summary),
                "node_count": len(scene.octree.nodes),
                "is_editable": state is not None,
                "is_predicting": self._worker is not None and self._worker.is_busy,
                "has_features": self._worker is not None,
                "has_initial_prediction": self.workspace.labeler is not None,
                "has_objects": scene.object_colors is not None,
                "is_exporting": self.is_exporting,
                "is_fill_enabled": state is None or state.is_fill_enabled,
                "classes": _list_classes(state) if state else [],
                "undo_description": _describe_last_edit(state.undo_stack) if state else None,
                "redo_description": _describe_last_edit(state.redo_stack) if state else None,
                "tasks": [asdict(task) for task in self.board.tasks],
                "notice": self.board.notice and asdict(self.board.notice),
            }

    def read_label_updates(self, versions: list[tuple[int, int]], detail: Detail) -> bytes:
        """`versions` pairs each node index with the label version that the tab holds of it."""
        with self.board.condition:
            result = None if self._state is None else self.result
            return self._label_updates.encode_updates(result, self._label_version, dict(versions), detail)

    def set_object_colors(self, colors: np.ndarray) -> None:
        with self.board.condition:
            self.workspace.scene.object_colors = colors
            self._publish_labels()

    def set_similarities(self, similarities: np.ndarray) -> int:
        """Replace the latest search's result, and return the new search's id."""
        with self.board.condition:
            self.similarities = similarities
            self.search_count += 1
            self._publish_labels()
            return self.search_count

    def _publish_labels(self) -> None:
        self._label_version += 1
        self.board.publish_change()


def _list_classes(state: LabelState) -> list[dict[str, Any]]:
    return [
        {"id": class_id, **asdict(entry), "example_count": int(state.example_counts[class_id])}
        for class_id, entry in state.classes.items()
    ]


def _describe_last_edit(stack: list[HistoryEntry]) -> str | None:
    return describe_edit(stack[-1].edit) if stack else None
