"""Low noise among the cells' lowest points."""

import numpy as np

from fewpoint.core.parallel import run_in_chunks
from fewpoint.terrain.cells import compute_cell_keys
from fewpoint.terrain.config import TerrainConfig
from fewpoint.terrain.kernels import mark_pits


def find_pits(points: np.ndarray, segments: np.ndarray, spacing: float, config: TerrainConfig) -> np.ndarray:
    """Return an (n,) mask of the points that have too few peers at their own level, alone or in a clump.

    Sparse ground under a canopy also lies below its surroundings. But a canopy is rough, and a pulse cannot pass a
    smooth surface, so a point needs more peers the more surface there is above it.
    """
    is_surface = np.bincount(segments)[segments] >= config.min_surface_cell_count
    is_pit = np.zeros(len(points), bool)
    for bucket_spacings in config.pit_bucket_spacings:
        remaining = np.flatnonzero(~is_pit)
        keys = compute_cell_keys(points, bucket_spacings * spacing)[remaining]
        order = np.argsort(keys, kind="stable")
        indices = remaining[order]
        is_widest = bucket_spacings == max(config.pit_bucket_spacings)
        min_peer_count = config.min_pit_peer_count if is_widest else 0
        is_new_pit = np.zeros(len(indices), bool)
        arrays = points.take(indices, axis=0), keys[order], segments[indices], is_surface[indices]
        limits = float(config.pit_depth), float(config.pit_slope), float(config.pit_peer_fraction), min_peer_count
        run_in_chunks(mark_pits, len(indices), *arrays, *limits, is_new_pit)
        is_pit[indices] = is_new_pit
    return is_pit
