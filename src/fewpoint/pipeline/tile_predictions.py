"""From the scores of tiles, which arrive in any order, to the predictions for a file's chunks."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.estimators.assessment import ScanAssessor
from fewpoint.pipeline.writer import ChunkPrediction, PredictChunk
from fewpoint.scans.point_buffer import PointBuffer, open_point_buffer

CONFIDENCE_FIELD = "confidence"
# Columns of a point's uint16 result. The second exists only if the confidence is needed.
_CLASS_COLUMN = 0  # 1 + the index of the best class; 0 if the point is in no tile
_CONFIDENCE_COLUMN = 1  # in units of 1 / _FULL_CONFIDENCE
_FULL_CONFIDENCE = np.iinfo(np.uint16).max


@contextmanager
def open_tile_predictions(assessor: ScanAssessor, needs_confidence: bool) -> Iterator[PredictChunk]:
    """Label all tiles, and yield the function that returns the results for a chunk of the file."""
    labeler = assessor.labeler
    column_count = 2 if needs_confidence else 1
    with open_point_buffer(labeler.tiles.scan, column_count, np.uint16, labeler.runner.scratch_directory) as buffer:
        for point_indices, values in assessor.label_tiles(_encode_scores, needs_confidence):
            buffer.write_rows(point_indices, values)
        yield partial(_decode_chunk, assessor, buffer)


def _encode_scores(scores: np.ndarray, confidence: np.ndarray | None) -> np.ndarray:
    """Reduce (voxel_count, class_count) scores to (voxel_count, 1 or 2) uint16 results."""
    results = np.empty((len(scores), 1 if confidence is None else 2), np.uint16)
    results[:, _CLASS_COLUMN] = scores.argmax(axis=1) + 1
    if confidence is not None:
        results[:, _CONFIDENCE_COLUMN] = np.round(confidence * _FULL_CONFIDENCE)
    return results


def _decode_chunk(assessor: ScanAssessor, buffer: PointBuffer, cloud: PointCloud, start: int) -> ChunkPrediction:
    """When filling in, the prediction for an example point is its own label, with full confidence."""
    assessor.add_chunk(cloud, start)
    labeler = assessor.labeler
    results = buffer.read_rows(start, len(cloud))
    codes = np.take(
        np.array([UNLABELLED, *labeler.classifier.class_codes, UNLABELLED], np.int32), results[:, _CLASS_COLUMN]
    )
    example_labels = labeler.tiles.scan.get_labels(cloud, start) if labeler.classifier.transductive else None
    if example_labels is not None:
        is_example = example_labels >= 0
        codes[is_example] = example_labels[is_example]
        results[is_example, _CONFIDENCE_COLUMN:] = _FULL_CONFIDENCE
    if results.shape[1] <= _CONFIDENCE_COLUMN:
        return ChunkPrediction(codes)
    confidence = results[:, _CONFIDENCE_COLUMN] / np.float32(_FULL_CONFIDENCE)
    return ChunkPrediction(codes, confidence, {CONFIDENCE_FIELD: confidence})
