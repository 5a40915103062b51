"""Compare the proposals of a tile with the example objects."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.methods.search.cells import NO_CELL, Cells, add_heights
from fewpoint.methods.search.completion import add_detached_parts, extend_to_ground
from fewpoint.methods.search.config import CONFIG
from fewpoint.methods.search.descriptors import describe_objects, to_robust_costs
from fewpoint.methods.search.examples import ExampleObjects, compute_terrain_unit, estimate_spacing
from fewpoint.methods.search.proposals import Proposals, iter_proposals
from fewpoint.methods.search.template import Template
from fewpoint.scans.tile import HEIGHT_COLUMN, XYZ_COLUMNS


class NoExampleObjectError(FewpointError):
    """The examples show no object that stands apart above the ground."""


@dataclass(frozen=True)
class Matcher:
    cell_size: float  # in voxels, as the heights are
    height_range: tuple[float, float]
    terrain_unit: float
    templates: list[Template]

    @classmethod
    def from_examples(cls, examples: ExampleObjects) -> Self:
        """Raise if no example stands above the ground."""
        object_rows = examples.list_rows()
        extents = np.array([np.ptp(rows[:, XYZ_COLUMNS], axis=0) for rows in object_rows]).reshape(-1, 3).clip(1)
        tops = [rows[:, HEIGHT_COLUMN].max() for rows in object_rows]
        templates = []
        if object_rows:
            size = np.median(np.sqrt(np.hypot(extents[:, 0], extents[:, 1]) * extents[:, 2]))
            largest_xyz = object_rows[0][:, XYZ_COLUMNS]
            spacing = estimate_spacing(largest_xyz, largest_xyz)
            cell_size = max(float(size) / CONFIG.cells_per_object, CONFIG.min_cell_size, spacing)
            clearance = max(CONFIG.clearance * cell_size, CONFIG.relative_clearance * min(tops))
            height_range = float(clearance), float(CONFIG.max_relative_height * max(tops))
            object_cells = (Cells.from_voxels(rows, cell_size, height_range) for rows in object_rows)
            templates = [Template(cells) for cells in object_cells if len(cells) >= CONFIG.min_example_cell_count]
        if not templates:
            raise NoExampleObjectError(
                "expected examples of at least 2 classes, or of an object that stands apart above the ground, got "
                "only one class and no such object. Label one whole object, or some points of another class."
            )
        terrain_unit = compute_terrain_unit(float(np.median(extents[:, 2])), cell_size)
        return cls(cell_size, height_range, terrain_unit, templates)

    def compute_costs(self, rows: np.ndarray, uses_attributes: np.ndarray, is_known: np.ndarray | None) -> np.ndarray:
        """Return the cost of the best match that each of a tile's voxel `rows` is part of, or inf.

        `is_known` marks the voxels of the examples, which may touch further objects.
        """
        rows = add_heights(rows, self.terrain_unit)
        cells = Cells.from_voxels(rows, self.cell_size, self.height_range)
        if not len(cells):
            return np.full(len(rows), np.inf)
        is_known_cell = np.zeros(len(cells), bool)
        if is_known is not None:
            is_known_cell[np.setdiff1d(cells.cell_index[is_known], NO_CELL)] = True
        cell_costs = [template.compute_cell_costs(cells, uses_attributes) for template in self.templates]
        costs = np.full(len(cells), np.inf)
        for proposals in iter_proposals(cells, self.templates, is_known_cell):
            np.minimum(costs, self._match_proposals(cells, proposals, cell_costs, uses_attributes), out=costs)
        costs = add_detached_parts(cells, costs, self.templates[0])
        return extend_to_ground(rows, cells, costs, self.cell_size, self.height_range[1])

    def _match_proposals(
        self, cells: Cells, proposals: Proposals, cell_costs: list[np.ndarray], uses_attributes: np.ndarray
    ) -> np.ndarray:
        """Return each cell's least cost against any example. `cell_costs` has a (cell_count,) array for each."""
        costs = np.full(len(cells), np.inf)
        sizes = np.bincount(proposals.labels)[proposals.labels]
        example_sizes = [len(template.cells) for template in self.templates]
        low, high = CONFIG.size_ratio_range
        rows = np.flatnonzero((sizes > max(low * min(example_sizes), 2)) & (sizes < high * max(example_sizes)))
        if not len(rows):
            return costs
        objects = np.unique(proposals.labels[rows], return_inverse=True)[1]
        descriptors = describe_objects(cells, rows, objects)
        border_shares = np.bincount(objects, proposals.borders[rows]) / descriptors.cell_counts
        base_costs = proposals.cost + to_robust_costs(border_shares / CONFIG.border)
        for template, template_costs in zip(self.templates, cell_costs, strict=True):
            object_costs = base_costs + template.compute_descriptor_costs(descriptors, uses_attributes)
            object_costs += np.bincount(objects, template_costs[rows]) / descriptors.cell_counts
            is_candidate = (object_costs < CONFIG.max_aligned_cost)[objects]
            if is_candidate.any():
                candidate_rows = rows[is_candidate]
                indices, candidates = np.unique(objects[is_candidate], return_inverse=True)
                totals = object_costs[indices] + template.compute_alignment_costs(cells, candidate_rows, candidates)
                costs[candidate_rows] = np.minimum(costs[candidate_rows], totals[candidates])
        return costs
