"""Label files from examples, from a fitted model, or from their own few labels."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.core.progress import track_progress
from fewpoint.estimators.assessment import ScanAssessor
from fewpoint.estimators.base import ClassTable
from fewpoint.estimators.scan_labeler import ScanLabeler
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.estimators.unlabelled import check_unlabelled
from fewpoint.io import ReadOptions
from fewpoint.io.polygons import is_polygon_file
from fewpoint.io.registry import get_format
from fewpoint.pipeline.batch import Batch, BatchOptions, open_batch
from fewpoint.pipeline.examples import ExampleSources, open_examples
from fewpoint.pipeline.given_labels import LabelSource, write_label_sources
from fewpoint.pipeline.jobs import FileOutcome, ScanJob
from fewpoint.pipeline.noise_labels import ignore_noise_labels
from fewpoint.pipeline.relabel import (
    ClassCodes,
    RelabelOptions,
    RelabelSummary,
    check_any_replaceable,
    format_codes,
    get_assignable_codes,
)
from fewpoint.pipeline.review import ReviewCollector, ScanReview
from fewpoint.pipeline.tile_predictions import CONFIDENCE_FIELD, open_tile_predictions
from fewpoint.pipeline.writer import ChunkPrediction, PredictChunk, ScanWriter
from fewpoint.quality.estimate import QualityEstimate
from fewpoint.scans.scan import LabelFunction, Scan
from fewpoint.scans.tile import HALO_WIDTH

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SegmentOptions:
    relabel: RelabelOptions = field(default_factory=RelabelOptions)
    confidence: bool = False  # whether to add the field CONFIDENCE_FIELD
    scale: float | None = None  # converts the scans to the examples' unit
    review: bool = field(default=False, repr=False)  # whether to collect what a report shows; no output depends on it

    @property
    def needs_confidence(self) -> bool:
        return self.confidence or self.review or self.relabel.min_confidence > 0


@dataclass
class SegmentSummary(RelabelSummary):
    estimate: QualityEstimate | None = None  # only the default method has one
    review: ScanReview | None = None
    names: Mapping[int, str] = field(default_factory=dict)  # of the classes of a scan that was filled in
    given_sources: tuple[LabelSource, ...] = ()  # of the output's labels that were not predicted


def segment_files(
    segmenter: Segmenter,
    paths: Sequence[str | Path],
    examples: ExampleSources,
    options: SegmentOptions,
    batch_options: BatchOptions,
    read_options: ReadOptions,
    model_path: Path | None = None,
) -> Iterator[FileOutcome[SegmentSummary]]:
    """Yield the outcome of each input. `segmenter` is fitted to `examples`, if there are any.

    With neither examples nor a fitted segmenter, each scan is filled in from its own labels.
    model_path: the file that `segmenter` was loaded from.
    """
    dependencies = [*examples.paths, *(Path(path) for path in (model_path, segmenter.weights) if path)]
    if examples.files:  # they have the field, so its name is no typo
        read_options = replace(read_options, is_label_field_optional=True)
    with open_batch(paths, batch_options, read_options, dependencies) as batch:
        if len(batch.outputs) == 1:
            batch.opener.open(batch.inputs[0])  # an unreadable file should not wait for the fit
        task = SegmentTask(segmenter, options)
        if examples.files:
            task, batch = _learn_examples(task, examples, batch)
        elif segmenter.is_fitted:
            log.info("Classes: %s", segmenter.describe_classes())
            _check_relabeling(batch, segmenter.classes_, options)
        else:
            own_codes = _find_own_classes(batch, options.relabel.classes)
            if len(own_codes) > 1:  # each file's job reports fewer
                _check_relabeling(batch, np.array(sorted(own_codes)), options)
        class_names = [file.class_name for file in examples.files]
        model_settings = (segmenter.method, segmenter.resolution, segmenter.seed, segmenter.device)
        settings = ("segment", options, model_settings, class_names, segmenter.names_)
        for outcome in batch.run(task, settings, task.get_halo_width):
            if outcome.result:
                write_label_sources(outcome.output_path, options.relabel.output_field, outcome.result.given_sources)
            yield outcome


@dataclass(frozen=True)
class SegmentTask:
    """Labels one scan, with the fitted segmenter or else from the scan's own examples."""

    segmenter: Segmenter
    options: SegmentOptions
    example_labels: Mapping[Path, LabelFunction] = field(default_factory=dict)  # of the input that has all examples
    located_sources: Mapping[Path, Sequence[LabelSource]] = field(default_factory=dict)  # of inputs with examples

    def __call__(self, job: ScanJob) -> SegmentSummary:
        return replace(self._segment_scan(job), given_sources=self._list_given_sources(job))

    def _list_given_sources(self, job: ScanJob) -> tuple[LabelSource, ...]:
        sources = list(self.located_sources.get(job.file.path.absolute(), ()))
        relabel = self.options.relabel
        if not sources and (not self.segmenter.is_fitted or self.segmenter.is_fitted_to(job.scan)):
            sources.append(LabelSource.from_input(job.file))
        elif relabel.output_field and isinstance(relabel.only, tuple):  # the other points get a copy of their label
            sources.append(LabelSource.from_input(job.file, relabel.only))
        return tuple(sources)

    def _segment_scan(self, job: ScanJob) -> SegmentSummary:
        if label_function := self.example_labels.get(job.file.path.absolute()):
            return self._fill_in(job, job.scan.with_labels(label_function))
        if self.segmenter.is_fitted:
            return self._transfer(job)
        check_unlabelled(job.scan.iter_clouds())
        if job.scan.statistics.class_counts.total() == len(job.scan):
            log.warning(
                "%s: every point is labelled, so there is nothing to fill in. Pass `examples=` to relabel the scan, or "
                "`unlabelled=` with the code to fill in.",
                job.scan.name,
            )
        return self._fill_in(job, ignore_noise_labels(job.scan, self.options.relabel.classes))

    def _transfer(self, job: ScanJob) -> SegmentSummary:
        writer = self._create_writer(job, self.segmenter.classes_)
        with self.segmenter.open_transfer(job.scan, self.options.scale, job.runner) as labeler:
            self._log_spacing(job.scan)
            return self._label_scan(labeler, writer)

    def _fill_in(self, job: ScanJob, scan: Scan) -> SegmentSummary:
        writer = self._create_writer(
            job, ClassTable.from_counts(scan.statistics.class_counts, allows_one_class=True).codes
        )
        segmenter = copy(self.segmenter)  # filling in fits it
        with segmenter.open_fill_in(scan, job.runner) as labeler:
            if not self.segmenter.is_fitted:
                log.info("%s: Classes: %s", scan.name, segmenter.describe_classes())
            return replace(self._label_scan(labeler, writer), names=segmenter.names_)

    def get_halo_width(self, scan: Scan) -> float:
        return HALO_WIDTH * self.segmenter.get_voxel_size(scan, self.options.scale)

    def _create_writer(self, job: ScanJob, class_codes: np.ndarray) -> ScanWriter:
        new_fields = [CONFIDENCE_FIELD] if self.options.confidence else []
        return ScanWriter(job, class_codes, self.options.relabel, new_fields, self.segmenter.names_)

    def _log_spacing(self, scan: Scan) -> None:
        """Where a unit is not declared, the spacings let the user notice a mismatch."""
        examples = self.segmenter.example_scale
        if not (scan.frame.meters_per_unit and examples.unit) and scan.statistics.spacing and examples.spacing:
            spacing = scan.statistics.spacing * (self.options.scale or 1)
            log.info("%s: point spacing is %.3g, and %.3g in the examples.", scan.name, spacing, examples.spacing)

    def _label_scan(self, labeler: ScanLabeler, writer: ScanWriter) -> SegmentSummary:
        assessor = ScanAssessor(labeler)
        with open_tile_predictions(assessor, self.options.needs_confidence) as predict_chunk:
            summary = write_predictions(
                writer, predict_chunk, labeler.tiles.scan, labeler.classifier.class_codes, self.options
            )
        return replace(summary, estimate=assessor.compute_estimate())


def write_predictions(
    writer: ScanWriter, predict_chunk: PredictChunk, scan: Scan, class_codes: ClassCodes, options: SegmentOptions
) -> SegmentSummary:
    """Write the output, and collect the review of it if `options` ask for one."""
    if not options.review:
        return SegmentSummary(**vars(writer.write(predict_chunk)))
    collector = ReviewCollector(scan)

    def predict_and_collect(cloud: PointCloud, start: int) -> ChunkPrediction:
        prediction = predict_chunk(cloud, start)
        collector.add_prediction(cloud, start, prediction, class_codes, options.relabel)
        return prediction

    return SegmentSummary(**vars(writer.write(predict_and_collect)), review=collector.finish())


def _learn_examples(task: SegmentTask, sources: ExampleSources, batch: Batch) -> tuple[SegmentTask, Batch]:
    """Fit the task's segmenter. An input that contains all examples is filled in, which is more accurate."""
    segmenter = task.segmenter
    has_named_classes = any(file.class_name or is_polygon_file(file.path) for file in sources.files)
    relabel = task.options.relabel
    max_code = find_max_code(batch) if has_named_classes and not relabel.output_field else None
    examples = open_examples(sources, segmenter.names or {}, batch.opener, batch.inputs, max_code, relabel.classes)
    segmenter.names = examples.names
    class_codes = sorted({code for scan in examples.scans for code in scan.statistics.class_counts})
    if len(class_codes) > 1:  # the fit reports fewer
        _check_relabeling(batch, np.array(class_codes), task.options)

    located = {Path(scan.name): scan.label_function for scan in examples.located if scan.label_function}
    label_sources = [LabelSource.from_example(file, batch.opener.read_options) for file in sources.files]
    task = replace(task, located_sources={path.absolute(): label_sources for path in located})
    has_one_source = len(examples.scans) == 1 and bool(located)
    if has_one_source:
        task = replace(task, example_labels={path.absolute(): labels for path, labels in located.items()})
    if not (has_one_source and list(located) == batch.inputs):
        segmenter.fit_scans(examples.scans, batch.runner)
        log.info("Classes: %s", segmenter.describe_classes())
    # The model depends on the inputs in which examples lie.
    return task, replace(batch, dependencies=(*batch.dependencies, *located))


def find_max_code(batch: Batch) -> int | None:
    """Return the largest class code that all outputs can store, or None if there is no limit."""
    limits = []
    for input_path, output_path in batch.outputs.items():
        try:
            output_format = get_format(output_path, writing=True)
            file = batch.opener.open(input_path).file
            if file.format.is_streamable and (codes := output_format.field_rules(file.read_sample()).class_codes):
                limits.append(int(codes.maximum))
        except FewpointError:
            continue  # the file's own job reports it
    return min(limits, default=None)


def _check_relabeling(batch: Batch, class_codes: np.ndarray, options: SegmentOptions) -> None:
    get_assignable_codes(class_codes, options.relabel)
    check_any_replaceable(batch.opener.iter_readable_clouds(batch.inputs), class_codes, options.relabel)


def _find_own_classes(batch: Batch, classes: tuple[int, ...] | None) -> frozenset[int]:
    """Return the codes that the scans have. Raise unless all have the same ones, or the same ones among `classes`.

    Scans that are filled in separately but differ in their classes suggest that the examples were forgotten.
    """
    all_codes: frozenset[int] = frozenset()
    paths_by_codes: dict[frozenset[int], Path] = {}
    for path in track_progress(batch.inputs, "Classes"):
        try:
            codes = frozenset(batch.opener.inspect_scan(path).statistics.class_counts)
        except FewpointError:
            continue  # the file's own job reports it
        all_codes |= codes
        paths_by_codes.setdefault(codes.intersection(classes or codes), path)
        if len(paths_by_codes) > 1:
            actual = " and ".join(f"{format_codes(codes)} in {path}" for codes, path in paths_by_codes.items())
            raise FewpointError(
                f"expected the same classes in all scans, got {actual}. To label some scans from others, "
                "name those with `examples=`."
            )
    return all_codes
