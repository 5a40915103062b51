"""Locate examples in the scans that they were cut from, since a cut-out's features depend on its surroundings."""

import itertools
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud, compute_bounds
from fewpoint.geometry.voxel_grid import compute_morton_keys
from fewpoint.scans.scan import Scan
from fewpoint.scans.strays import is_in_box

log = logging.getLogger(__name__)

MATCH_TOLERANCE = 0.1  # of the point spacing: programs round coordinates when they save a cut-out
ANGULAR_MATCH_TOLERANCE = 2e-7  # degrees, about 2 cm
MIN_SHARE_PER_CONTEXT = 0.25  # of an example's points, for a context to count as one of its sources
MIN_LOCATED_SHARE = 0.9  # of an example's points, over all contexts
MAX_STREAMED_LABEL_COUNT = 6_000_000  # a streamed example with more labelled points is no cut-out
_OCCUPANCY_SIDE = 2048
_PROBE_COUNT = 200
_MIN_PROBE_HIT_SHARE = 0.15

# Takes the (2, 3) bounds of the examples, and the fewest points that a source of one has. Returns a scan, or None if
# that scan cannot contain any of them.
OpenContext = Callable[[np.ndarray, float], Scan | None]


class _ExamplePoints(NamedTuple):
    xyz: np.ndarray  # in file coordinates
    labels: np.ndarray


class _Matches(NamedTuple):
    scan_indices: np.ndarray
    example_indices: np.ndarray


@dataclass(frozen=True)
class SparseLabels:
    """A LabelFunction that labels the points at `point_indices`, and no others. Later entries take precedence."""

    point_indices: np.ndarray
    labels: np.ndarray

    def __call__(self, cloud: PointCloud, start: int) -> np.ndarray:
        labels = np.full(len(cloud), UNLABELLED, np.int32)
        in_cloud = (self.point_indices >= start) & (self.point_indices < start + len(cloud))
        labels[self.point_indices[in_cloud] - start] = self.labels[in_cloud]
        return labels


def locate_examples(examples: list[Scan], contexts: Iterable[OpenContext]) -> tuple[list[Scan], list[Scan]]:
    """Return the contexts that examples were cut from, with those examples' labels; and the remaining examples."""
    candidates = {
        example: points
        for example in examples
        if not example.is_streamed or example.statistics.class_counts.total() <= MAX_STREAMED_LABEL_COUNT
        if len((points := _read_example_points(example)).xyz)
    }
    if not candidates:
        return [], examples
    example_bounds = compute_bounds(np.concatenate([compute_bounds(points.xyz) for points in candidates.values()]))
    min_point_count = MIN_SHARE_PER_CONTEXT * min(len(points.xyz) for points in candidates.values())
    is_located = {example: np.zeros(len(points.xyz), bool) for example, points in candidates.items()}
    matches_by_context: dict[Scan, dict[Scan, _Matches]] = {}
    for open_context in contexts:
        context = open_context(example_bounds, min_point_count)
        if context is None or not context.statistics.spacing:
            continue
        for example, points in candidates.items():
            matches = _match_points(points.xyz, context)
            if len(matches.example_indices) >= MIN_SHARE_PER_CONTEXT * len(points.xyz):
                is_located[example][matches.example_indices] = True
                matches_by_context.setdefault(context, {})[example] = matches

    located = [example for example, mask in is_located.items() if mask.mean() >= MIN_LOCATED_SHARE]
    labelled_contexts = []
    for context, matches_by_example in matches_by_context.items():
        pairs = [(matches_by_example[e], candidates[e]) for e in located if e in matches_by_example]
        if pairs:
            point_indices = np.concatenate([matches.scan_indices for matches, _ in pairs])
            labels = np.concatenate([points.labels[matches.example_indices] for matches, points in pairs])
            order = np.argsort(labels, kind="stable")  # so that an unlabelled duplicate never replaces a label
            labelled_contexts.append(context.with_labels(SparseLabels(point_indices[order], labels[order])))
            log.info("The examples lie in %s, and are described there.", context.name or "the context")
    return labelled_contexts, [example for example in examples if example not in located]


def _read_example_points(example: Scan) -> _ExamplePoints:
    """Return the points with a position; of a streamed example, only the labelled ones."""
    positions, labels, start = [], [], 0
    for cloud in example.iter_clouds():
        cloud_labels = example.get_labels(cloud, start)
        cloud_labels = np.full(len(cloud), UNLABELLED) if cloud_labels is None else cloud_labels
        mask = cloud.get_finite_mask() & (cloud_labels >= 0 if example.is_streamed else True)
        positions.append(cloud.xyz[mask])
        labels.append(cloud_labels[mask])
        start += len(cloud)
    return _ExamplePoints(np.concatenate(positions), np.concatenate(labels))


def _match_points(xyz: np.ndarray, context: Scan) -> _Matches:
    """Pair each of the example's points with the nearest point of `context`, if that is within the tolerance."""
    tolerance = ANGULAR_MATCH_TOLERANCE if context.frame.is_angular else MATCH_TOLERANCE * context.statistics.spacing
    tolerance = max(tolerance, _estimate_float32_error(xyz))
    box = compute_bounds(xyz) + np.array([[-tolerance], [tolerance]])
    nearby_xyz, nearby_indices = _read_nearby_points(context, xyz, box, tolerance)
    nearby_xyz, xyz = nearby_xyz - box[0], xyz - box[0]
    if not _probes_match(xyz[:: max(1, len(xyz) // _PROBE_COUNT)], nearby_xyz, tolerance):
        return _Matches(np.empty(0, int), np.empty(0, int))
    from scipy.spatial import KDTree

    distances, neighbors = KDTree(nearby_xyz, balanced_tree=False).query(xyz, distance_upper_bound=tolerance)
    example_indices = np.flatnonzero(np.isfinite(distances))
    return _Matches(nearby_indices[neighbors[example_indices]], example_indices)


def _read_nearby_points(
    context: Scan, xyz: np.ndarray, box: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and indices of the points of `context` that may match `xyz`, which lie in `box`."""
    cell_size = max(2 * tolerance, np.ptp(box, axis=0).max() / (_OCCUPANCY_SIDE - 1))
    is_occupied = np.zeros((_OCCUPANCY_SIDE, _OCCUPANCY_SIDE), bool)

    def to_cells(points: np.ndarray) -> tuple[np.ndarray, ...]:
        return tuple(((points[:, axis] - box[0, axis]) / cell_size).astype(np.intp) for axis in (0, 1))

    # Patches from all over a streamed scan must not load all of it into memory.
    if context.is_streamed:
        for shift in itertools.product((-tolerance, tolerance), repeat=2):
            is_occupied[to_cells(xyz[:, :2] + shift)] = True
    positions, indices, start = [], [], 0
    for cloud in context.iter_clouds():
        nearby = np.flatnonzero(
            is_in_box(cloud.xyz, box[:, :1])
        )  # x alone excludes most points, in a third of the time
        nearby = nearby[is_in_box(cloud.xyz[nearby], box)]
        if context.is_streamed:
            nearby = nearby[is_occupied[to_cells(cloud.xyz[nearby])]]
        positions.append(cloud.xyz[nearby])
        indices.append(nearby + start)
        start += len(cloud)
    return np.concatenate(positions), np.concatenate(indices)


def _probes_match(probes: np.ndarray, points: np.ndarray, tolerance: float) -> bool:
    """Most examples are not cut-outs, which a few probes show without building a tree."""
    scale = 0.4 / tolerance
    keys = np.sort(compute_morton_keys(points, scale))
    probe_keys = compute_morton_keys(probes, scale)
    is_hit = np.searchsorted(keys, probe_keys, "right") > np.searchsorted(keys, probe_keys)
    return bool(is_hit.mean() >= _MIN_PROBE_HIT_SHARE)


def _estimate_float32_error(xyz: np.ndarray) -> float:
    """Return the largest rounding error if `xyz` was saved as float32, which is coarse far from the origin; else 0."""
    sample = xyz[:1000]
    rounded = sample.astype(np.float32)
    if len(xyz) <= 3 or not np.array_equal(rounded, sample):
        return 0.0
    return float(np.linalg.norm(np.spacing(np.median(np.abs(rounded), axis=0)))) / 2
