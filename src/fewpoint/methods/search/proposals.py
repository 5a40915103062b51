"""Partitions of a tile's cells into possible objects. No single one isolates every object, so there are several."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fewpoint.geometry.columns import Columns
from fewpoint.geometry.division import MIN_MULTIPLE, compute_footprint_sizes, divide_multiples
from fewpoint.geometry.groups import compute_group_maxima
from fewpoint.methods.search.cells import Cells
from fewpoint.methods.search.config import CONFIG
from fewpoint.methods.search.novelty import compute_context_novelties
from fewpoint.methods.search.template import Template

_LENGTH_SLACK = 2.0


class Proposals(NamedTuple):
    labels: np.ndarray  # (cell_count,) a partition into possible objects
    borders: np.ndarray  # (cell_count,) whether a cell touches something that the partition has cut off
    cost: float = 0.0


def iter_proposals(cells: Cells, templates: Sequence[Template], is_known: np.ndarray) -> Iterator[Proposals]:
    """`is_known` (cell_count,) marks the examples, which may touch further objects."""

    def make_proposals(labels: np.ndarray, cost: float = 0.0) -> Proposals:
        return Proposals(labels, cells.find_borders(labels), cost)

    length = max(template.descriptors.lengths[0] for template in templates)
    top = max(template.descriptors.tops[0] for template in templates)
    is_plane = cells.find_large_planes(*(CONFIG.plane_size_ratio * size + _LENGTH_SLACK for size in (length, top)))
    is_overhead = cells.heights > CONFIG.canopy_height_ratio * top + 1
    wide, medium, narrow = CONFIG.gaps
    cuts = [(wide, None), (medium, None), (narrow, None), (medium, is_plane), (narrow, is_plane | is_overhead)]
    if is_known.any():
        cuts.append((narrow, is_known))
    for gap, is_removed in cuts:
        yield make_proposals(cells.label_components(gap, is_removed))

    labels = cells.label_components(narrow, is_plane)
    yield make_proposals(labels)
    yield make_proposals(_divide_rows(cells, labels, templates[0]), CONFIG.cut_cost)

    novelties = cells.smooth_values(compute_context_novelties(cells, [template.cells for template in templates]))
    for limit in CONFIG.novelty_limits:
        yield make_proposals(cells.label_components(medium, (novelties > limit) | is_known), CONFIG.cut_cost)


def _divide_rows(cells: Cells, labels: np.ndarray, template: Template) -> np.ndarray:
    """Divide the components that may be several objects side by side: as tall as the example, but larger."""
    footprint_size = len(Columns.from_positions(template.cells.xyz))
    multiples = compute_footprint_sizes(cells.xyz, labels) / footprint_size
    height_ratios = compute_group_maxima(labels, cells.heights) / template.descriptors.tops
    has_similar_height = np.abs(np.log(height_ratios)) < np.log(CONFIG.max_row_height_ratio)
    rows = np.flatnonzero(
        (has_similar_height & (multiples >= MIN_MULTIPLE) & (multiples < CONFIG.max_row_length))[labels]
    )
    divided = np.arange(len(cells))
    if len(rows):
        groups = np.unique(labels[rows], return_inverse=True)[1]
        divided[rows] = len(cells) + divide_multiples(cells.xyz[rows], groups, footprint_size)
    return divided
