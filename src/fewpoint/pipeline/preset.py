"""Label aerial surveys with the ASPRS classes, with no examples or with a few that refine the result."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.estimators.aerial import AERIAL_CODES, AerialPreset, UserExamples, get_clicks
from fewpoint.estimators.assessment import ScanAssessor
from fewpoint.estimators.ground import get_meters_per_unit
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.io import ReadOptions
from fewpoint.pipeline.batch import BatchOptions, open_batch
from fewpoint.pipeline.examples import ExampleSources, open_examples
from fewpoint.pipeline.ground import HALO_METERS
from fewpoint.pipeline.jobs import FileOutcome, ScanJob
from fewpoint.pipeline.relabel import check_any_replaceable
from fewpoint.pipeline.segmentation import SegmentOptions, SegmentSummary, find_max_code, write_predictions
from fewpoint.pipeline.tile_predictions import CONFIDENCE_FIELD, open_tile_predictions
from fewpoint.pipeline.writer import ChunkPrediction, ScanWriter
from fewpoint.scans.scan import Scan
from fewpoint.terrain.asprs import CLASS_NAMES, VEGETATION_CODES


@dataclass(frozen=True)
class AerialTask:
    """Labels one scan, with a model that is fitted to that scan."""

    segmenter: Segmenter
    options: SegmentOptions  # its `scale` converts the scans to meters
    example_scans: Sequence[Scan] = ()
    located_paths: Mapping[Path, int] = field(default_factory=dict)  # inputs among `example_scans`, and their indices

    def __call__(self, job: ScanJob) -> SegmentSummary:
        preset = AerialPreset.from_scan(job.scan, self._get_examples(job), self.options.scale)
        class_codes = sorted({*AERIAL_CODES, *preset.user_class_counts})
        writer = ScanWriter(
            job,
            class_codes,
            self.options.relabel,
            [CONFIDENCE_FIELD] if self.options.confidence else [],
            self.segmenter.names,
        )
        with (
            preset.open_labeler(self.segmenter, job.runner) as labeler,
            open_tile_predictions(ScanAssessor(labeler), self.options.needs_confidence)
            if labeler
            else nullcontext() as predict_tiles,
        ):

            def predict_chunk(cloud: PointCloud, start: int) -> ChunkPrediction:
                learned = predict_tiles(cloud, start) if predict_tiles else ChunkPrediction()
                codes = preset.combine_codes(cloud, start, learned.codes)
                confidence = _combine_confidence(codes, learned)
                return ChunkPrediction(codes, confidence, {CONFIDENCE_FIELD: confidence})

            return write_predictions(writer, predict_chunk, job.scan, class_codes, self.options)

    def get_halo_width(self, scan: Scan) -> float:
        return HALO_METERS / get_meters_per_unit(scan, self.options.scale)

    def _get_examples(self, job: ScanJob) -> UserExamples:
        if not self.example_scans:
            return UserExamples(get_clicks(job.scan))
        own_index = self.located_paths.get(job.file.path.absolute())
        others = [scan for index, scan in enumerate(self.example_scans) if index != own_index]
        return UserExamples(None if own_index is None else self.example_scans[own_index].label_function, others)


def _combine_confidence(codes: np.ndarray, learned: ChunkPrediction) -> np.ndarray:
    """Return the model's confidence, and 1 for the ground and noise that the terrain decided against the model."""
    confidence = (codes >= 0).astype(np.float32)
    if learned.confidence is not None:
        is_learned = (codes == learned.codes) | np.isin(codes, VEGETATION_CODES)
        confidence[is_learned] = learned.confidence[is_learned]
    return confidence


def segment_aerial_files(
    segmenter: Segmenter,
    paths: Sequence[str | Path],
    examples: ExampleSources,
    options: SegmentOptions,
    batch_options: BatchOptions,
    read_options: ReadOptions,
) -> Iterator[FileOutcome[SegmentSummary]]:
    """Yield the outcome of each input. `segmenter` gives the settings, and receives the names of the classes."""
    segmenter.names = CLASS_NAMES | (segmenter.names or {})
    if examples.files:  # they have the field, so its name is no typo
        read_options = replace(read_options, is_label_field_optional=True)
    with open_batch(paths, batch_options, read_options, examples.paths) as batch:
        task = AerialTask(segmenter, options)
        if examples.files:
            max_code = None if options.relabel.output_field else find_max_code(batch)
            opened = open_examples(examples, segmenter.names, batch.opener, batch.inputs, max_code)
            segmenter.names = opened.names
            located_paths = {Path(scan.name).absolute(): index for index, scan in enumerate(opened.located)}
            task = replace(task, example_scans=opened.scans, located_paths=located_paths)
            batch = replace(batch, dependencies=(*batch.dependencies, *located_paths))
        class_codes = sorted(set(AERIAL_CODES).union(*(scan.statistics.class_counts for scan in task.example_scans)))
        unfiltered = replace(options.relabel, classes=None)  # clicks in the scans may add to the valid codes
        check_any_replaceable(batch.opener.iter_readable_clouds(batch.inputs), class_codes, unfiltered)
        model_settings = (segmenter.method, segmenter.resolution, segmenter.seed, segmenter.device)
        class_names = [file.class_name for file in examples.files]
        settings = ("aerial", options, model_settings, class_names, segmenter.names)
        yield from batch.run(task, settings, task.get_halo_width)
