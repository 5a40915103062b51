"""Check the labels of files, and add each point's probability of being wrong."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.estimators.checking import RESULT_COLUMN_COUNT, CheckSummary, open_checker
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.io import ReadOptions
from fewpoint.io.class_names import read_class_names
from fewpoint.pipeline.batch import BatchOptions, open_batch
from fewpoint.pipeline.jobs import FileOutcome, ScanJob
from fewpoint.pipeline.relabel import get_existing_labels
from fewpoint.pipeline.review import ReviewCollector, ScanReview
from fewpoint.pipeline.writer import ChunkPrediction, ScanWriter
from fewpoint.scans.point_buffer import open_point_buffer
from fewpoint.scans.scan import Scan
from fewpoint.scans.tile import HALO_WIDTH

SUSPECT_FIELD = "suspect"


@dataclass(frozen=True)
class CheckOptions:
    scale: float | None = None  # converts the scans to the unit of the model's examples
    review: bool = field(default=False, repr=False)  # whether to collect what a report shows; no output depends on it


@dataclass(frozen=True)
class CheckedFile:
    summary: CheckSummary
    names: Mapping[int, str]
    review: ScanReview | None


@dataclass(frozen=True)
class CheckTask:
    segmenter: Segmenter  # see `open_checker`
    options: CheckOptions
    writes_output: bool

    def __call__(self, job: ScanJob) -> CheckedFile:
        writer = ScanWriter(job, new_fields=[SUSPECT_FIELD]) if self.writes_output else None
        collector = ReviewCollector(job.scan) if self.options.review else None
        with (
            open_checker(job.scan, self.segmenter, job.runner, self.options.scale) as checker,
            open_point_buffer(job.scan, RESULT_COLUMN_COUNT, np.uint16, job.runner.scratch_directory) as buffer,
        ):
            for point_indices, values in checker.check_tiles():
                buffer.write_rows(point_indices, values)

            def check_chunk(cloud: PointCloud, start: int) -> ChunkPrediction:
                suspect = checker.decode_chunk(cloud, start, buffer.read_rows(start, len(cloud))).suspect
                if collector:
                    collector.add_sample(cloud, get_existing_labels(cloud), suspect)
                return ChunkPrediction(fields={SUSPECT_FIELD: suspect})

            if writer:
                writer.write(check_chunk)
            else:
                start = 0
                for cloud in job.file.iter_chunks():
                    check_chunk(cloud, start)
                    start += len(cloud)
            summary = checker.summarize()
        names = read_class_names(job.file, self.segmenter.names_)
        return CheckedFile(summary, names, collector.finish(summary.regions) if collector else None)

    def get_halo_width(self, scan: Scan) -> float:
        return HALO_WIDTH * self.segmenter.get_voxel_size(scan, self.options.scale)


def check_files(
    segmenter: Segmenter,
    paths: Sequence[str | Path],
    options: CheckOptions,
    batch_options: BatchOptions,
    read_options: ReadOptions,
    model_path: Path | None = None,
) -> Iterator[FileOutcome[CheckedFile]]:
    """Yield the outcome of each input. `model_path` is the file that `segmenter` was loaded from."""
    task = CheckTask(segmenter, options, writes_output=batch_options.output is not None)
    with open_batch(paths, batch_options, read_options, [model_path] if model_path else []) as batch:
        yield from batch.run(task, ("check", options, segmenter.resolution, segmenter.seed), task.get_halo_width)
