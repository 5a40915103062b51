"""Smooth segments of the cells' lowest points."""

import numpy as np

from fewpoint.geometry.edges import find_component_roots
from fewpoint.terrain.config import TerrainConfig
from fewpoint.terrain.profiles import Profiles

_AXIS_COUNT = 2


def label_segments(
    profiles: list[Profiles], spacing: float, link_slope: float, config: TerrainConfig, is_cut: np.ndarray | None = None
) -> np.ndarray:
    """Return an (n,) segment label, below n, for each point. The points of the mask `is_cut` get no links."""
    edges = []
    for profile in profiles[:_AXIS_COUNT]:  # diagonal links would only add leaks
        is_smooth = np.abs(profile.rises) < config.link_tolerance + link_slope * profile.runs
        is_linked = is_smooth & (profile.runs < config.max_link_spacings * spacing)
        if is_cut is not None:
            is_whole = ~is_cut[profile.order]
            is_linked &= is_whole[:-1] & is_whole[1:]
        edges.append((profile.order[:-1][is_linked], profile.order[1:][is_linked]))
    return find_component_roots(len(profiles[0].order), edges)
