"""Classify the ground and the noise of files, and add each point's height above the ground."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fewpoint.core.cloud import PointCloud
from fewpoint.estimators.ground import GroundFilter, get_meters_per_unit
from fewpoint.io import ReadOptions
from fewpoint.io.asprs import ASPRS_NAMES
from fewpoint.pipeline.batch import BatchOptions, open_batch
from fewpoint.pipeline.jobs import FileOutcome, ScanJob
from fewpoint.pipeline.relabel import RelabelOptions, RelabelSummary, check_any_replaceable, get_assignable_codes
from fewpoint.pipeline.writer import ChunkPrediction, ScanWriter
from fewpoint.scans.scan import Scan
from fewpoint.terrain.asprs import GROUND_FILTER_CODES

HEIGHT_FIELD = "HeightAboveGround"  # as PDAL names it
HALO_METERS = 100.0  # reaches across most roofs that a tile's border cuts


@dataclass(frozen=True)
class GroundTask:
    relabel: RelabelOptions = field(default_factory=RelabelOptions)
    height: bool = False  # whether to add the field HEIGHT_FIELD
    scale: float | None = None  # converts the scans to meters

    def __call__(self, job: ScanJob) -> RelabelSummary:
        names = {code: ASPRS_NAMES[code] for code in GROUND_FILTER_CODES}
        writer = ScanWriter(job, GROUND_FILTER_CODES, self.relabel, [HEIGHT_FIELD] if self.height else [], names)
        ground_filter = GroundFilter.from_scan(job.scan, self.scale)

        def predict_chunk(cloud: PointCloud, start: int) -> ChunkPrediction:
            result = ground_filter.label_cloud(cloud)
            return ChunkPrediction(result.labels, fields={HEIGHT_FIELD: result.height})

        return writer.write(predict_chunk)

    def get_halo_width(self, scan: Scan) -> float:
        return HALO_METERS / get_meters_per_unit(scan, self.scale)


def classify_ground_files(
    paths: Sequence[str | Path], task: GroundTask, batch_options: BatchOptions, read_options: ReadOptions
) -> Iterator[FileOutcome[RelabelSummary]]:
    """Yield the outcome of each input."""
    get_assignable_codes(GROUND_FILTER_CODES, task.relabel)
    with open_batch(paths, batch_options, read_options) as batch:
        if not task.height:  # otherwise the run is useful even if every label stays
            check_any_replaceable(batch.opener.iter_readable_clouds(batch.inputs), GROUND_FILTER_CODES, task.relabel)
        yield from batch.run(task, ("ground", task), task.get_halo_width)
