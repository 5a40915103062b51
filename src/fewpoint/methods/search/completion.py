"""Complete matches with parts that their proposals lack: detached legs, the rest of a pole, and feet."""

import numpy as np

from fewpoint.geometry.edges import query_neighbors
from fewpoint.geometry.groups import compute_group_minima
from fewpoint.methods.search.cells import MAJOR_AXIS_Z, NO_CELL, Cells
from fewpoint.methods.search.config import CONFIG
from fewpoint.methods.search.template import Template
from fewpoint.scans.tile import HEIGHT_COLUMN, XYZ_COLUMNS

_FOOT_REACH = (1.0, 1.0, 0.3)  # factors on the offset from a cell to the voxels under it, which must stay within 1


def add_detached_parts(cells: Cells, costs: np.ndarray, template: Template) -> np.ndarray:
    """Return the (cell_count,) `costs`, with that of a match for each small component that lies under it.

    The match of a slender example takes the upright lines that continue it instead, of any length.
    """
    is_matched = costs < CONFIG.max_cost
    matched = np.flatnonzero(is_matched)
    if not len(matched):
        return costs
    is_slender = template.slenderness > CONFIG.min_slenderness
    distances, neighbors = query_neighbors(
        cells.xyz[matched, :2], cells.xyz[:, :2], CONFIG.neighbor_count, CONFIG.part_distance
    )
    neighbors = np.append(matched, 0)[neighbors]
    is_cover = np.isfinite(distances) & (is_slender | (cells.heights[neighbors] >= cells.heights[:, None]))
    cover_costs = costs[neighbors].min(axis=1, where=is_cover, initial=np.inf)
    is_removed = is_matched | (is_slender & (cells.shapes[:, MAJOR_AXIS_Z] < CONFIG.min_upright_cosine))
    parts = cells.label_components(CONFIG.gaps[1], is_removed)
    sizes = np.bincount(parts)
    is_attached = np.bincount(parts, np.isfinite(cover_costs)) >= CONFIG.min_covered_share * sizes
    is_attached &= (
        sizes >= CONFIG.min_upright_size if is_slender else sizes < CONFIG.max_part_ratio * len(template.cells)
    )
    return np.where(is_attached[parts] & ~is_matched, compute_group_minima(parts, cover_costs)[parts], costs)


def extend_to_ground(
    rows: np.ndarray, cells: Cells, costs: np.ndarray, cell_size: float, max_height: float
) -> np.ndarray:
    """Return the costs of the voxel `rows`. Legs and wheels under the clearance get that of the match above them.

    `cell_size` and `max_height`, above which voxels have no cells, are in voxels.
    """
    voxel_costs = np.append(costs, np.inf)[cells.cell_index]
    heights = rows[:, HEIGHT_COLUMN]
    is_low = (cells.cell_index == NO_CELL) & (heights < max_height) & (heights > CONFIG.ground_thickness * cell_size)
    matched = np.flatnonzero(costs < CONFIG.max_cost)
    queries = rows[is_low, XYZ_COLUMNS] / cell_size * _FOOT_REACH
    nearest = query_neighbors(cells.xyz[matched] * _FOOT_REACH, queries, 1, 1.0)[1][:, 0]
    voxel_costs[is_low] = np.append(costs[matched], np.inf)[nearest]
    return voxel_costs
