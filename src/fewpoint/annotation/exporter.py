"""Plans an export, and runs it on a thread of its own."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fewpoint.annotation.edits import ExportRecord
from fewpoint.annotation.export import ExportSnapshot, summarize_changes
from fewpoint.annotation.output_guard import get_backup_path
from fewpoint.annotation.session import AnnotationSession, Author
from fewpoint.core.errors import FewpointError, error_context

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exporter:
    session: AnnotationSession

    def plan_export(self) -> dict[str, Any]:
        """Return the ExportPlan record of page/protocol.js."""
        session, workspace = self.session, self.session.workspace
        protected_paths = list(filter(workspace.guard.is_protected, workspace.paths.exported_paths))
        with session.board.condition:
            session.worker.wait_until_idle()
            return asdict(summarize_changes(session.result)) | {
                "revision": session.revision,
                "output": workspace.paths.describe_scans(),
                "ignores_file_labels": bool(workspace.options.fresh),
                "protected_files": [
                    {"path": str(path), "backup_path": get_backup_path(path).name} for path in protected_paths
                ],
            }

    def start_export(self, author: Author, planned_revision: int, backup_paths: list[str]) -> None:
        """Export the result that was planned. The user has agreed that the files at `backup_paths` are renamed."""
        session = self.session
        session.worker.wait_until_idle()
        if session.is_exporting:
            raise FewpointError("an export is already under way.")
        if planned_revision != session.revision:
            raise FewpointError("the labels changed after the export was planned. Press Export again.")
        snapshot = ExportSnapshot.from_result(session.result)
        session.is_exporting = True
        session.board.publish_change()
        threading.Thread(target=self._run_export, args=(snapshot, backup_paths), name="fewpoint-export").start()

    def _run_export(self, snapshot: ExportSnapshot, backup_paths: list[str]) -> None:
        try:
            self._clear_output_paths(backup_paths)
            self._write_scans(snapshot)
            message, is_error = self._write_model(snapshot), False
            log.info("%s", message)
        except Exception as error:  # no caller is waiting, so the page and the terminal must be told
            message, is_error = f"The export failed: {error}", True
            log.error("%s", message, exc_info=not isinstance(error, FewpointError))
        with self.session.board.condition:
            self.session.is_exporting = False
            self.session.board.publish_notice(message, is_error)

    def _clear_output_paths(self, backup_paths: list[str]) -> None:
        workspace = self.session.workspace
        for path in workspace.paths.exported_paths:
            if str(path) in backup_paths and path.exists():
                with error_context(path):
                    log.info("Renamed %s to %s.", path, path.rename(get_backup_path(path)))
            workspace.guard.check_replaceable(path)

    def _write_scans(self, snapshot: ExportSnapshot) -> None:
        workspace = self.session.workspace
        start = 0
        with self.session.board.track_task("Exporting") as report_progress:
            for input_path, output_path in workspace.paths.scans.items():
                file = workspace.survey.open_file(input_path)
                with self._stage_output(output_path) as staged_path:
                    snapshot.write_scan(file, start, staged_path, report_progress)
                start += len(file)

    def _write_model(self, snapshot: ExportSnapshot) -> str:
        """Return the message that ends the export."""
        workspace = self.session.workspace
        with self.session.board.track_task("Fitting the model"):
            model = snapshot.fit_model(workspace.scan, workspace.options.resolution, workspace.runner)
            if model is None:
                return f"Wrote {workspace.paths.describe_scans()}. A model needs labels of at least 2 classes."
            with self._stage_output(workspace.paths.model) as staged_path:
                model.save(staged_path)
        return f"Wrote {workspace.paths.describe_scans()} and {workspace.paths.model}."

    @contextmanager
    def _stage_output(self, path: Path) -> Iterator[Path]:
        workspace = self.session.workspace
        with workspace.guard.stage_output(path) as staged_path:
            yield staged_path
        with self.session.board.condition:
            workspace.edit_log.append_record(ExportRecord({path.name: workspace.guard.fingerprints[path.name]}))
