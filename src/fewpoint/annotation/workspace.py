"""The files of labelling work: its inputs, its outputs and its edit log."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fewpoint.annotation.edit_log import EditLog, ScanIdentity, StartOptions
from fewpoint.annotation.initial_prediction import create_initial_labeler
from fewpoint.annotation.label_state import LabelState
from fewpoint.annotation.output_guard import OutputGuard
from fewpoint.annotation.result import to_object_colors
from fewpoint.annotation.scene import Scene
from fewpoint.annotation.survey import Survey, update_checksum
from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.estimators.unlabelled import check_unlabelled
from fewpoint.instances.identifiers import find_written_field, read_identifiers
from fewpoint.io import ReadOptions
from fewpoint.io.class_names import find_class_names, merge_class_names
from fewpoint.io.output_schema import plan_output
from fewpoint.io.paths import check_output
from fewpoint.io.registry import get_format
from fewpoint.pipeline.relabel import ASPRS_UNCLASSIFIED
from fewpoint.scans.chunk import Chunk
from fewpoint.scans.scan import Scan
from fewpoint.scans.tiling import TileRunner

log = logging.getLogger(__name__)

SURVEY_FILE_STEM = "survey"
MAX_POINT_COUNT = 2**31 - 1  # supervoxel indices are int32


@dataclass(frozen=True)
class OutputPaths:
    scans: dict[Path, Path]  # the output of each input
    edit_log: Path
    model: Path

    @classmethod
    def from_scan_outputs(cls, scans: dict[Path, Path]) -> "OutputPaths":
        first_output = next(iter(scans.values()))
        stem = first_output.name if len(scans) == 1 else SURVEY_FILE_STEM
        return cls(scans, first_output.with_name(f"{stem}.labelling"), first_output.with_name(f"{stem}.model"))

    @property
    def directory(self) -> Path:
        return self.model.parent

    @property
    def exported_paths(self) -> list[Path]:
        return [*self.scans.values(), self.model]

    def describe_scans(self) -> str:
        first_output = next(iter(self.scans.values()))
        return str(first_output) if len(self.scans) == 1 else f"{len(self.scans)} files in {self.directory}"


class Workspace:
    """Holds the edit log's lock until `close` is called. Creating it reads no points."""

    def __init__(self, scan_outputs: dict[Path, Path], options: StartOptions, force: bool = False) -> None:
        self.paths = OutputPaths.from_scan_outputs(scan_outputs)
        for path in self.paths.exported_paths:
            check_output(path, force=True)
        self.edit_log = EditLog(self.paths.edit_log, options)
        try:
            self.options = options = self.edit_log.options
            self.guard = OutputGuard(self.edit_log.get_fingerprints())
            self._check_outputs(force)
            self.labeler = create_initial_labeler(options)
            read_options = ReadOptions(options.label_field, options.columns, options.unlabelled, options.up)
            self.survey = Survey(list(scan_outputs), read_options, self.paths.directory)
        except BaseException:
            self.edit_log.close()
            raise
        self.scan = Scan(self.survey, label_function=lambda cloud, start: None)
        self.runner = TileRunner(self.paths.directory)
        self.scene = Scene(self.paths.directory)
        self._file_samples: dict[Path, PointCloud] = {}

    def close(self) -> None:
        self.scene.octree.close()
        self.edit_log.close()

    def _check_outputs(self, force: bool) -> None:
        model_paths = [Path(self.options.model)] if self.options.model else []
        input_paths = {output: [source] for source, output in self.paths.scans.items()}
        for path in self.paths.exported_paths:
            # Resumed work must open whatever lies at its outputs; the guard protects those files at export.
            check_output(path, force or self.paths.edit_log.exists(), [*input_paths.get(path, []), *model_paths])
            if force:
                self.guard.allow_replacement(path)

    def find_max_code(self) -> int | None:
        """Return the largest class code that all outputs can store, or None if there is no limit."""
        code_ranges = [
            get_format(self.paths.scans[path], writing=True).field_rules(sample).class_codes
            for path, sample in self._file_samples.items()
        ]
        return min((int(code_range.maximum) for code_range in code_ranges if code_range), default=None)

    def check_class_codes(self, codes: list[int]) -> None:
        """Raise if an output cannot store one of `codes`."""
        for path, sample in self._file_samples.items():
            try:
                plan_output(sample, self.paths.scans[path], class_codes=codes, log_losses=False)
            except FewpointError as error:
                cause = str(error).rpartition("; ")[0] or str(error)  # the remedy names an option that `label` lacks
                raise FewpointError(f"{cause}. Use another code, or a PLY output.") from error

    def load_state(self, report_progress: Callable[[float], None]) -> LabelState:
        """Read the inputs into the scene, and return their labels with the stored edits applied."""
        reader = _SurveyReader(self, report_progress)
        for path in self.survey.paths:
            self._file_samples[path] = reader.read_file(path)
        if self.scene.summary is None:
            raise FewpointError(f"{self.survey.path}: expected at least 1 point with a position, got 0.")
        self.scene.finish_loading()
        self.scene.object_colors = reader.collect_object_colors()

        predicted_names = self.labeler.class_names if self.labeler else {}
        names = predicted_names | (self.options.names or {})
        with error_context(self.survey.path):
            # As in `segment`, a prediction replaces only the codes that it could assign.
            state = LabelState(reader.collect_labels(), names, predicted_names, reader.class_names)
        self.edit_log.replay_edits(ScanIdentity(reader.point_count, reader.checksum), state)
        self.check_class_codes([entry.code for entry in state.classes.values()])
        if state.undo_stack:
            log.info("Resuming from %d edits in %s.", len(state.undo_stack), self.paths.edit_log)
        return state


def _read_object_colors(cloud: PointCloud) -> np.ndarray:
    if field_name := find_written_field(cloud):
        with suppress(FewpointError):  # a field of that name with other content must not keep the scan from opening
            return to_object_colors(read_identifiers(cloud, field_name))
    return np.broadcast_to(np.uint8(0), len(cloud))


class _SurveyReader:
    """The first pass over the inputs, which feeds the scene and collects the labels and the checksum."""

    def __init__(self, workspace: Workspace, report_progress: Callable[[float], None]) -> None:
        self.point_count = 0
        self.checksum = 0
        self.class_names: dict[int, str] = {}
        self._workspace = workspace
        self._report_progress = report_progress
        self._labels: list[np.ndarray] = []
        self._object_colors: list[np.ndarray] = []
        self._progress = 0.0
        self._total_byte_count = sum(path.stat().st_size for path in workspace.survey.paths if path.exists())

    def read_file(self, path: Path) -> PointCloud:
        """Return a few points of the file, with its fields and header."""
        workspace = self._workspace
        file = workspace.survey.open_file(path)
        if self.point_count + len(file) > MAX_POINT_COUNT:
            raise FewpointError(f"{path}: expected at most {MAX_POINT_COUNT:,} points in all inputs together.")
        # This warns of what the output's format cannot store. The actual codes are checked once they are known.
        plan_output(file, workspace.paths.scans[path], class_codes=[ASPRS_UNCLASSIFIED])
        clouds = self._add_clouds(file.iter_chunks(), len(file), path.stat().st_size / self._total_byte_count)
        if not (workspace.options.fresh or workspace.labeler):
            check_unlabelled(clouds)
        deque(clouds, maxlen=0)
        sample = replace(file.read_sample(), labels=None)
        return sample[np.arange(min(len(sample), 1))]  # a slice would keep the whole arrays alive

    def collect_labels(self) -> np.ndarray:
        labels, self._labels = np.concatenate(self._labels), []
        return labels

    def collect_object_colors(self) -> np.ndarray | None:
        return np.concatenate(self._object_colors) if any(map(np.any, self._object_colors)) else None

    def _add_clouds(
        self, clouds: Iterator[PointCloud], file_point_count: int, file_share: float
    ) -> Iterator[PointCloud]:
        file_start, options = self.point_count, self._workspace.options
        for cloud in clouds:
            share = file_share * len(cloud) / max(file_point_count, 1)
            self.checksum = update_checksum(self.checksum, cloud, self.point_count - file_start, file_point_count)
            self._labels.append(self._get_labels(cloud))
            self._object_colors.append(_read_object_colors(cloud))
            if self.point_count == file_start and not options.fresh:
                self.class_names = merge_class_names([self.class_names, find_class_names(cloud, options.names)])
            chunk = Chunk.from_cloud(cloud, self.point_count, self._workspace.scan.frame, None)
            if len(chunk):
                self._workspace.scene.add_chunk(chunk, share)
            self.point_count += len(cloud)
            self._progress += share
            self._report_progress(self._progress)
            yield cloud

    def _get_labels(self, cloud: PointCloud) -> np.ndarray:
        if cloud.labels is None or self._workspace.options.fresh:
            return np.broadcast_to(np.int32(UNLABELLED), len(cloud))
        labeler = self._workspace.labeler
        if labeler and cloud.source and cloud.source.has_asprs_codes:
            return np.where(cloud.labels == ASPRS_UNCLASSIFIED, UNLABELLED, cloud.labels)
        return cloud.labels
