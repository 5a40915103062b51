"""Part segmentation of shape files, under the relabeling rule. A file that fails does not stop the others."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.core.parallel import get_thread_count
from fewpoint.core.progress import track_progress
from fewpoint.estimators.part_segmenter import PART_POINT_COUNT, SHAPE_BATCH_SIZE, PartSegmenter
from fewpoint.estimators.shape_sampling import SampledShape, sample_shape
from fewpoint.io import CloudFile, ReadOptions
from fewpoint.io.output_schema import OutputSchema, plan_output
from fewpoint.pipeline.jobs import FileOutcome
from fewpoint.pipeline.relabel import RelabelOptions, RelabelSummary, check_any_replaceable, relabel_points

MAX_BATCH_POINT_COUNT = 2_000_000  # bounds the memory of a batch, once it has a shape for each thread


class _ShapeJob(NamedTuple):
    input_path: Path
    sampled: SampledShape
    schema: OutputSchema


def label_parts(
    model: PartSegmenter, output_paths: Mapping[Path, Path], read_options: ReadOptions, options: RelabelOptions
) -> Iterator[FileOutcome[RelabelSummary]]:
    """Write each input, with its parts, to its output path."""
    codes = model.classes_
    check_any_replaceable(map(_clear_placeholder_labels, _iter_readable(output_paths, read_options)), codes, options)
    batch: list[_ShapeJob] = []
    for input_path, output_path in track_progress(list(output_paths.items()), "Shapes"):
        try:
            shape = CloudFile(input_path, read_options).read_all()
            schema = plan_output(
                shape, output_path, class_codes=codes, output_field=options.output_field, names=model.names
            )
            batch.append(_ShapeJob(input_path, sample_shape(shape, PART_POINT_COUNT), schema))
        except FewpointError as error:
            yield FileOutcome(input_path, output_path, error=str(error))
        if _is_batch_full(batch):
            yield from _label_batch(model, batch, options)
            batch = []
    if batch:
        yield from _label_batch(model, batch, options)


def _iter_readable(paths: Iterable[Path], read_options: ReadOptions) -> Iterator[PointCloud]:
    for path in paths:
        with suppress(FewpointError):  # which the file's outcome reports
            yield CloudFile(path, read_options).read_all()


def _clear_placeholder_labels(shape: PointCloud) -> PointCloud:
    """Return the shape as unlabelled if every label is 0: that is an empty field, and not a division into parts."""
    if shape.labels is None or shape.labels.any():
        return shape
    return shape.with_labels(np.full(len(shape), UNLABELLED))


def _is_batch_full(batch: Sequence[_ShapeJob]) -> bool:
    point_count = sum(len(job.sampled.shape) for job in batch)
    return len(batch) >= (get_thread_count() if point_count >= MAX_BATCH_POINT_COUNT else SHAPE_BATCH_SIZE)


def _label_batch(
    model: PartSegmenter, batch: Sequence[_ShapeJob], options: RelabelOptions
) -> Iterator[FileOutcome[RelabelSummary]]:
    predictions = model.predict_sampled([job.sampled for job in batch])
    for (input_path, (shape, is_usable, _), schema), predicted in zip(batch, predictions, strict=True):
        predicted = np.where(is_usable, predicted, UNLABELLED)
        labels, summary = relabel_points(_clear_placeholder_labels(shape), predicted, model.classes_, options)
        output = shape.with_attribute(schema.output_field, labels) if schema.output_field else shape.with_labels(labels)
        try:
            schema.write([output])
        except FewpointError as error:
            yield FileOutcome(input_path, schema.path, error=str(error))
        else:
            yield FileOutcome(input_path, schema.path, summary)
