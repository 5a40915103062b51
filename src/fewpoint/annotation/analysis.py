"""Analyses of the displayed result, which the user starts: regions that are probably wrong, and objects."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewpoint.annotation.class_editor import get_class
from fewpoint.annotation.label_state import create_code_table
from fewpoint.annotation.result import to_object_colors
from fewpoint.annotation.session import AnnotationSession
from fewpoint.annotation.status import ReportProgress
from fewpoint.estimators.checking import RESULT_COLUMN_COUNT, open_checker
from fewpoint.estimators.instance_segmenter import InstanceSegmenter
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.scans.scan import Scan

MAX_MARKED_POINT_COUNT = 2000  # of a region, on the page


@dataclass(frozen=True)
class Analyzer:
    """Each analysis works on a copy of the result, so that edits can continue."""

    session: AnnotationSession

    def find_suspect_regions(self, tab: str) -> list[dict[str, Any]]:
        """Return the SuspectRegion records of page/protocol.js, the worst first."""
        workspace = self.session.workspace
        segmenter = Segmenter(resolution=workspace.options.resolution)
        with (
            self._open_result("Checking") as (scan, report_progress),
            open_checker(scan, segmenter, workspace.runner) as checker,
        ):
            results = np.zeros((len(scan), RESULT_COLUMN_COUNT), np.uint16)
            checked_count = 0
            for point_indices, values in checker.check_tiles():
                results[point_indices] = values
                checked_count += len(values)
                report_progress(checked_count / len(results))
            start = 0
            for cloud in scan.iter_clouds():
                checker.decode_chunk(cloud, start, results[start : start + len(cloud)])
                start += len(cloud)
            regions = checker.summarize().regions
        with self.session.board.condition:
            self.session.suspect_regions[tab] = [region.point_indices for region in regions]
            find_class_id = self.session.state.find_class_id
            return [
                {
                    "point_count": region.point_count,
                    "class_id": find_class_id(region.code),
                    "likely_class_id": find_class_id(region.likely_code),
                }
                for region in regions
            ]

    def read_region_positions(self, tab: str, index: int) -> list[list[float]]:
        """Return the positions of some points of a suspect region, the most central one first."""
        point_indices = self.session.suspect_regions[tab][index]
        step = 1 + len(point_indices) // MAX_MARKED_POINT_COUNT
        return self.session.workspace.scene.octree.read_positions(point_indices[::step]).tolist()

    def split_class(self, class_id: int) -> int:
        """Split a class into objects for the page to show, and return their number."""
        workspace = self.session.workspace
        scale = None if workspace.options.model else workspace.options.scale  # a model's unit need not be the meter
        segmenter = InstanceSegmenter([get_class(self.session.state, class_id).code], scale=scale)
        with self._open_result("Finding objects") as (scan, _):
            colors = np.zeros(len(scan), np.uint8)
            start = object_count = 0
            with segmenter.open_objects(scan, workspace.runner) as objects:
                for chunk_size in objects.chunk_sizes:
                    identifiers = objects.read_range(start, chunk_size)
                    colors[start : start + chunk_size] = to_object_colors(identifiers)
                    object_count = max(object_count, int(identifiers.max(initial=0)))
                    start += chunk_size
        self.session.set_object_colors(colors)
        return object_count

    @contextmanager
    def _open_result(self, task_name: str) -> Iterator[tuple[Scan, ReportProgress]]:
        session = self.session
        with session.board.track_task(task_name) as report_progress:
            with session.board.condition:
                session.worker.wait_until_idle()
                class_ids, code_table = session.result.compute_all_class_ids(), create_code_table(session.state.classes)
            yield (
                session.workspace.scan.with_labels(
                    lambda cloud, start: code_table[class_ids[start : start + len(cloud)]]
                ),
                report_progress,
            )
