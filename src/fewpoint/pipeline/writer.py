"""Write a copy of a file with new labels and fields, chunk by chunk."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.io import CloudFile
from fewpoint.io.output_schema import plan_output
from fewpoint.io.registry import get_format
from fewpoint.pipeline.jobs import ScanJob
from fewpoint.pipeline.relabel import (
    ClassCodes,
    RelabelOptions,
    RelabelSummary,
    get_assignable_codes,
    get_existing_labels,
    get_replaceable_mask,
    relabel_points,
)

_DEFAULT_OPTIONS = RelabelOptions()


@dataclass(frozen=True)
class ChunkPrediction:
    """The results for a run of points. Every array is (point_count,)."""

    codes: np.ndarray | None = None  # negative where there is no prediction; None leaves all labels as they are
    confidence: np.ndarray | None = None  # in 0..1, for `min_confidence`
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)  # the values of each of the writer's `new_fields`


# Takes a run of a file's points, as stored, and the index of its first point. It is called in file order.
PredictChunk = Callable[[PointCloud, int], ChunkPrediction]


class ScanWriter:
    """Create it before the work: it raises if the output cannot store `class_codes` or the requested fields.

    names: the names of the classes, which the output stores if its format can.
    """

    def __init__(
        self,
        job: ScanJob,
        class_codes: ClassCodes = (),
        options: RelabelOptions = _DEFAULT_OPTIONS,
        new_fields: Sequence[str] = (),
        names: Mapping[int, str] | None = None,
    ) -> None:
        self._job = job
        self._class_codes = class_codes
        self._options = options
        output_codes = get_assignable_codes(class_codes, options)
        if len(output_codes) and get_format(job.output_path, writing=True).name != job.file.format.name:
            output_codes = np.union1d(output_codes, _find_remaining_codes(job.file, class_codes, options))
        self.schema = plan_output(
            job.file,
            job.output_path,
            class_codes=output_codes,
            output_field=options.output_field,
            new_fields=new_fields,
            names=names,
        )

    def write(self, predict_chunk: PredictChunk) -> RelabelSummary:
        """Apply the relabeling rule to each chunk's prediction, and write the output."""
        summary = RelabelSummary()
        replace(self.schema, path=self._job.staging_path).write(self._iter_output_chunks(predict_chunk, summary))
        return summary

    def _iter_output_chunks(self, predict_chunk: PredictChunk, summary: RelabelSummary) -> Iterator[PointCloud]:
        file, schema = self._job.file, self.schema
        start = 0
        for cloud in file.iter_chunks() if schema.format.is_streamable else [file.read_all()]:
            prediction = predict_chunk(cloud, start)
            start += len(cloud)
            if prediction.codes is not None:
                labels, chunk_summary = relabel_points(
                    cloud, prediction.codes, self._class_codes, self._options, prediction.confidence
                )
                summary.add(chunk_summary)
                if schema.output_field:
                    cloud = cloud.with_attribute(schema.output_field, labels)
                else:
                    cloud = cloud.with_labels(labels)
            for name, field_name in schema.new_fields.items():
                cloud = cloud.with_attribute(field_name, prediction.fields[name])
            yield cloud


def _find_remaining_codes(file: CloudFile, class_codes: ClassCodes, options: RelabelOptions) -> np.ndarray:
    """Return the existing codes that may remain in the output, which another format must be able to store."""
    if file.is_streamed:  # it is LAS, whose codes fit every other format
        return np.empty(0, np.int32)
    cloud = file.read_all()
    labels = get_existing_labels(cloud)
    if options.classes is None and not options.min_confidence:
        labels = labels[~get_replaceable_mask(cloud, class_codes, options)]
    return np.unique(labels[labels >= 0])
