"""Roofs and bridge decks, recognized by the steps at their borders, whatever their width."""

from typing import NamedTuple

import numpy as np

from fewpoint.terrain.config import TerrainConfig
from fewpoint.terrain.profiles import Profiles

_PASS_COUNT = 3  # each pass finds the roofs that adjoin the higher roofs of the last
_HIDDEN_BORDER_WEIGHT = 0.25  # a border under a higher roof says little about its own segment


class _Borders(NamedTuple):
    """Steps that leave a segment. Each field is (step_count,)."""

    inner_segments: np.ndarray
    outer_segments: np.ndarray
    weights: np.ndarray
    is_drop: np.ndarray
    is_rise: np.ndarray


def find_roofs(profiles: list[Profiles], segments: np.ndarray, spacing: float, config: TerrainConfig) -> np.ndarray:
    """Return an (n,) mask of the points in segments whose outer border mostly steps down.

    A border step is weighted by how far it faces away from the segment's centroid. So the rim of a pit counts for
    nothing, and a plateau with one cliff has an enclosure of about 1/4, against 1 for a free-standing building.
    """
    point_count = len(segments)
    sizes = np.bincount(segments, minlength=point_count)
    parts = [part for profile in profiles for part in _find_borders(profile, segments, sizes, spacing, config)]
    borders = _Borders(*map(np.concatenate, zip(*parts, strict=True)))
    drop_weights = np.bincount(borders.inner_segments, borders.weights * borders.is_drop, point_count)
    total_weights = np.bincount(borders.inner_segments, borders.weights, point_count)
    is_small = sizes * spacing**2 < config.max_roof_area
    is_roof = np.zeros(point_count, bool)
    for _ in range(_PASS_COUNT):
        hidden = np.flatnonzero(borders.is_rise & is_roof[borders.outer_segments])
        hidden_weights = np.bincount(borders.inner_segments[hidden], borders.weights[hidden], point_count)
        visible_weights = total_weights - (1 - _HIDDEN_BORDER_WEIGHT) * hidden_weights
        is_roof = is_small & (drop_weights > config.min_roof_enclosure * visible_weights)
    return is_roof[segments]


def _find_borders(
    profile: Profiles, segments: np.ndarray, sizes: np.ndarray, spacing: float, config: TerrainConfig
) -> list[_Borders]:
    """Return the borders that face forward along the profile, and those that face backward."""
    labels = segments[profile.order]
    position_sums = np.bincount(labels, profile.positions, len(segments))
    steps = np.flatnonzero((labels[1:] != labels[:-1]) | np.isinf(profile.runs))
    wall_heights = config.wall_height + config.wall_slope * profile.runs[steps]
    borders = []
    for inner, outer, sign in ((steps, steps + 1, 1), (steps + 1, steps, -1)):
        inner_segments = labels[inner]
        offsets = profile.positions[inner] - position_sums[inner_segments] / sizes[inner_segments]
        weights = np.maximum(sign * offsets + spacing / 2, 0, dtype=np.float32)
        # Smaller roofs hold no seed, so the densification rejects them without this risk to terraces.
        is_large = sizes[inner_segments] * spacing**2 > config.seed_cell_size**2
        weights[is_large & np.isinf(profile.runs[steps])] *= config.scan_border_weight
        rises = sign * profile.rises[steps]
        borders.append(_Borders(inner_segments, labels[outer], weights, rises < -wall_heights, rises > wall_heights))
    return borders


def find_spans(profiles: list[Profiles], config: TerrainConfig) -> np.ndarray:
    """Return an (n,) mask of the points in short runs that step down at both ends, in half of the directions.

    A bridge deck joins the road without a step, so it is no segment of its own.
    """
    point_count = len(profiles[0].order)
    direction_counts = np.zeros(point_count, np.int8)
    for profile in profiles:
        is_wall = np.abs(profile.rises) > config.span_height + config.span_slope * profile.runs
        breaks = np.flatnonzero(is_wall | np.isinf(profile.runs))
        entries, exits = breaks[:-1], breaks[1:]
        is_span = is_wall[entries] & is_wall[exits] & (profile.rises[entries] > 0) & (profile.rises[exits] < 0)
        is_span &= profile.positions[exits + 1] - profile.positions[entries] < config.max_span_length
        changes = np.zeros(point_count + 1, np.int8)
        changes[entries[is_span] + 1] += 1
        changes[exits[is_span] + 1] -= 1
        direction_counts[profile.order] += np.cumsum(changes[:-1], dtype=np.int8)
    return 2 * direction_counts >= len(profiles)
