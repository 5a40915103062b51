"""Fragments: small parts that an occlusion or a cut has separated from their object."""

import numpy as np

from fewpoint.geometry.edges import Edges, label_components, query_neighbors
from fewpoint.geometry.groups import find_group_minimizers
from fewpoint.instances.config import CONFIG, SplitSettings
from fewpoint.instances.voxels import Voxels

_CANDIDATE_COUNT = 4  # the nearest voxels of possible hosts, some of which are too small


def attach_fragments(voxels: Voxels, labels: np.ndarray, settings: SplitSettings) -> np.ndarray:
    """Return the (voxel_count,) `labels`, with each fragment joined to the nearest much larger object."""
    max_size = CONFIG.max_fragment_size
    if settings.fragment_area is not None:
        max_size = settings.fragment_area / voxels.size_meters**2
    sizes = np.bincount(labels)
    edges = [_find_hosts(voxels, labels, sizes, limit) for limit in _list_size_limits(max_size)]
    sources, targets, gaps = map(np.concatenate, zip(*edges, strict=True))
    nearest = find_group_minimizers(sources, gaps)
    return label_components(Edges(len(sizes), sources[nearest], targets[nearest]))[labels]


def _list_size_limits(max_size: float) -> list[tuple[float, float]]:
    """Return ranges of fragment sizes, each of which is searched against the objects that can host its smallest."""
    bounds = [max_size]
    while bounds[-1] >= 1:
        bounds.append(bounds[-1] / CONFIG.host_size_ratio)
    return list(zip(bounds[1:], bounds[:-1], strict=True)) or [(0.0, max_size)]


def _find_hosts(
    voxels: Voxels, labels: np.ndarray, sizes: np.ndarray, size_range: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return pairs of a fragment and a possible host, and their gaps."""
    min_size, max_size = size_range
    voxel_sizes = sizes[labels]
    fragments = np.flatnonzero((voxel_sizes > min_size) & (voxel_sizes <= max_size))
    hosts = np.flatnonzero(voxel_sizes > max_size) if len(fragments) else fragments
    gaps, neighbors = query_neighbors(
        voxels.xyz[hosts], voxels.xyz[fragments], _CANDIDATE_COUNT, CONFIG.max_fragment_gap
    )
    rows, slots = np.nonzero(np.isfinite(gaps))
    sources, targets, gaps = labels[fragments[rows]], labels[hosts[neighbors[rows, slots]]], gaps[rows, slots]
    is_host = sizes[targets] >= CONFIG.host_size_ratio * sizes[sources]
    is_host &= gaps <= CONFIG.relative_fragment_gap * np.sqrt(sizes[targets])
    return sources[is_host], targets[is_host], gaps[is_host]
