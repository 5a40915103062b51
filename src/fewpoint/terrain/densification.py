"""Progressive densification: ground points are accepted from coarse cells to fine ones.

Each test compares a point with the plane through its accepted neighbors, so it holds on a slope of any steepness.
"""

from dataclasses import dataclass

import numpy as np

from fewpoint.core.parallel import parallel_map
from fewpoint.terrain.cells import compute_cell_keys, find_lowest_indices
from fewpoint.terrain.config import TerrainConfig
from fewpoint.terrain.kernels import NO_NEIGHBOR_DISTANCE
from fewpoint.terrain.planes import SELF_DISTANCE, LocalPlanes, PlaneWeights, fit_local_planes

_BUCKET_CELL_COUNT = 2
_MIN_LEVEL_RATIO = 2**0.5
_MAX_SLOPE = 2.0  # steeper planes come from walls, and do not raise the threshold further
_GRID_SHIFT = np.array([1 / 3, 2 / 3, 0])  # thirds of the seed cell are thirds of every finer cell too


@dataclass(frozen=True)
class _Level:
    """The lowest point of each cell of one size, sorted by bucket key."""

    cell_size: float
    points: np.ndarray  # (n, 3)
    keys: np.ndarray  # (n,)
    is_finest: bool

    def fit_ground_planes(self, indices: np.ndarray, is_ground: np.ndarray, weights: PlaneWeights) -> LocalPlanes:
        ground = self.points.compress(is_ground, axis=0), self.keys[is_ground]
        return fit_local_planes(self.points.take(indices, axis=0), self.keys[indices], *ground, weights)


def select_ground(points: np.ndarray, spacing: float, config: TerrainConfig) -> np.ndarray:
    """Return an (n,) mask of the ground among (n, 3) candidates: a majority vote of runs on shifted grids."""
    shifts = [index * config.seed_cell_size * _GRID_SHIFT for index in range(config.grid_count)]
    votes = parallel_map(lambda shift: _densify(points + shift, spacing, config), shifts)
    return 2 * np.array(votes).sum(0, dtype=np.int8) > config.grid_count


def _densify(points: np.ndarray, spacing: float, config: TerrainConfig) -> np.ndarray:
    cell_sizes = [max(config.seed_cell_size, 2 * spacing)]
    while cell_sizes[0] / 2 > _MIN_LEVEL_RATIO * spacing:
        cell_sizes.insert(0, cell_sizes[0] / 2)
    pyramid = [np.arange(len(points))]
    for cell_size in cell_sizes:
        pyramid.append(pyramid[-1][find_lowest_indices(points.take(pyramid[-1], axis=0), cell_size)])
    while len(cell_sizes) > 1 and len(pyramid[-1]) < config.min_seed_count:
        del cell_sizes[-1], pyramid[-1]
    is_ground = np.zeros(len(points), bool)
    is_ground[pyramid[-1]] = True
    for cell_size in reversed([spacing, *cell_sizes]):
        indices = pyramid.pop()
        keys = compute_cell_keys(points.take(indices, axis=0), _BUCKET_CELL_COUNT * cell_size)
        order = np.argsort(keys, kind="stable")
        indices = indices[order]
        level = _Level(cell_size, points.take(indices, axis=0), keys[order], is_finest=not pyramid)
        is_ground[indices] = _densify_level(level, is_ground[indices], cell_size <= cell_sizes[0], config)
    return is_ground


def _densify_level(level: _Level, is_ground: np.ndarray, has_break_lines: bool, config: TerrainConfig) -> np.ndarray:
    """Test the accepted points again against each other, and then grow them."""
    softening = config.softening * level.cell_size
    weights = PlaneWeights(softening, min_distance=SELF_DISTANCE)
    edge_weights = weights._replace(max_drop=config.edge_drop, max_drop_slope=config.edge_slope)

    accepted = np.flatnonzero(is_ground)
    planes = level.fit_ground_planes(accepted, is_ground, weights)
    is_low = -planes.height < config.retention_factor * _compute_thresholds(planes, level.cell_size, config)
    is_ground[accepted] = is_low | (planes.nearest_distance >= NO_NEIGHBOR_DISTANCE)

    is_smooth = np.zeros(len(is_ground), bool)
    if level.is_finest:
        is_smooth[~is_ground] = _find_smooth_points(level, np.flatnonzero(~is_ground), weights, config)

    for iteration in range(config.max_iteration_count):
        previous_count = np.count_nonzero(is_ground)
        candidates = np.flatnonzero(~is_ground)
        planes = level.fit_ground_planes(candidates, is_ground, weights)
        is_low = -planes.height < _compute_thresholds(planes, level.cell_size, config)
        is_low |= is_smooth[candidates] & (planes.nearest_distance < config.smooth_reach * level.cell_size)
        is_ground[candidates] = is_low & (planes.nearest_distance < NO_NEIGHBOR_DISTANCE)
        if has_break_lines and iteration < config.edge_iteration_count:
            candidates = np.flatnonzero(~is_ground)
            planes = level.fit_ground_planes(candidates, is_ground, edge_weights)
            is_ground[candidates] = (-planes.height < config.edge_threshold) & (planes.weight > config.min_edge_weight)
        is_growing = np.count_nonzero(is_ground) > (1 + config.min_growth) * previous_count
        if iteration + 1 >= config.iteration_count and not is_growing:
            break
    return is_ground


def _find_smooth_points(level: _Level, indices: np.ndarray, weights: PlaneWeights, config: TerrainConfig) -> np.ndarray:
    """Return which of these points lie on one plane with all their neighbors, accepted or not."""
    planes = fit_local_planes(level.points[indices], level.keys[indices], level.points, level.keys, weights)
    return np.maximum(planes.roughness, np.abs(planes.height)) < config.max_smooth_residual


def _compute_thresholds(planes: LocalPlanes, cell_size: float, config: TerrainConfig) -> np.ndarray:
    """Return how far above each plane ground may lie: further where the plane is less certain."""
    distance_gains = config.distance_gain + config.slope_gain * np.minimum(planes.slope, _MAX_SLOPE)
    return (
        config.base_threshold
        + config.cell_size_gain * cell_size
        + distance_gains * planes.nearest_distance
        + config.roughness_gain * planes.roughness
    )
