"""Summaries of a file, and comparison of two files' labels, for files of any size."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fewpoint.core.cloud import UNLABELLED, compute_bounds, count_codes
from fewpoint.core.errors import FewpointError
from fewpoint.core.metrics import ConfusionMatrix
from fewpoint.io.cloud_file import CloudFile

BLOCK_POINT_COUNT = 1 << 20
POSITION_SAMPLE_STRIDE = 97
MAX_RELATIVE_DISPLACEMENT = 0.02  # of the extent, between corresponding points of two files


def summarize_file(file: CloudFile) -> dict[str, Any]:
    """Return the JSON of `fewpoint info`. Points without a position are counted separately; labels are as stored."""
    point_count = 0
    chunk_bounds = []
    code_counts: Counter[int] = Counter()
    for cloud in file.iter_chunks():
        assert cloud.source is not None
        is_finite = cloud.get_finite_mask()
        rows = slice(None) if is_finite.all() else is_finite
        point_count += int(is_finite.sum())
        if is_finite.any():
            chunk_bounds.append(compute_bounds(cloud.xyz[rows]))
        if cloud.source.codes is not None:
            code_counts.update(count_codes(cloud.source.codes[rows]))
    minimum, maximum = compute_bounds(np.concatenate(chunk_bounds)).tolist() if chunk_bounds else (None, None)
    return {
        "points": point_count,
        "min": minimum,
        "max": maximum,
        "colour": cloud.rgb is not None,
        "labels": None if cloud.labels is None else dict(sorted(code_counts.items())),
        "label_field": cloud.source and cloud.source.label_field,
        "intensity": cloud.intensity is not None,
        "attributes": list(cloud.attributes),
        "without_position": len(file) - point_count,
        "triangles": 0 if cloud.faces is None else len(cloud.faces),
        "metres_per_unit": cloud.units and (cloud.units.horizontal or "degrees"),
    }


class _LabelBlock(NamedTuple):
    labels: np.ndarray  # (point_count,); UNLABELLED for points that cannot be labeled, so that they are not scored
    sampled_xyz: np.ndarray


def _iter_label_blocks(file: CloudFile) -> Iterator[_LabelBlock]:
    for cloud in file.iter_chunks(BLOCK_POINT_COUNT):
        if cloud.labels is None:
            raise FewpointError(f"{file.path}: found no labels; pass `label_field=` to name their field.")
        labels = np.where(cloud.get_usable_mask(), cloud.labels, UNLABELLED)
        for start in range(0, len(cloud), BLOCK_POINT_COUNT):
            stop = start + BLOCK_POINT_COUNT
            yield _LabelBlock(labels[start:stop], cloud.xyz[start:stop:POSITION_SAMPLE_STRIDE])


def _are_aligned(first_xyz: np.ndarray, second_xyz: np.ndarray) -> bool:
    """Return whether two (point_count, 3) arrays are equal up to a translation, where both have a position."""
    is_finite = np.isfinite(first_xyz).all(axis=1) & np.isfinite(second_xyz).all(axis=1)
    if not is_finite.any():
        return True
    first_offsets = first_xyz[is_finite] - first_xyz[is_finite][0]
    second_offsets = second_xyz[is_finite] - second_xyz[is_finite][0]
    displacement = np.abs(first_offsets - second_offsets).max()
    return bool(displacement <= MAX_RELATIVE_DISPLACEMENT * np.abs(second_offsets).max())


class Comparison(NamedTuple):
    are_aligned: bool  # whether corresponding points have the same positions
    excluded_count: int  # points with a true label that were not scored


def compare_labels(
    predicted: CloudFile,
    truth: CloudFile,
    confusion: ConfusionMatrix,
    get_excluded_mask: Callable[[int, int], np.ndarray] | None = None,
) -> Comparison:
    """Add two files' labels to `confusion`. `get_excluded_mask(start, stop)` marks points that are not to be scored."""
    if len(predicted) != len(truth):
        raise FewpointError(
            f"expected the same points in the same order, got {len(predicted):,} points in {predicted.path} "
            f"and {len(truth):,} in {truth.path}."
        )
    are_aligned = True
    start = excluded_count = 0
    for predicted_block, true_block in zip(_iter_label_blocks(predicted), _iter_label_blocks(truth), strict=True):
        true_labels = true_block.labels
        if get_excluded_mask:
            is_excluded = get_excluded_mask(start, start + len(true_labels)) & (true_labels >= 0)
            true_labels = np.where(is_excluded, UNLABELLED, true_labels)
            excluded_count += int(is_excluded.sum())
        confusion.add(predicted_block.labels, true_labels)
        are_aligned &= _are_aligned(predicted_block.sampled_xyz, true_block.sampled_xyz)
        start += len(true_labels)
    return Comparison(are_aligned, excluded_count)
