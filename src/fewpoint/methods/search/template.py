"""One example object, and the cost of matching proposals with it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewpoint.methods.search.alignment import Aligner
from fewpoint.methods.search.cells import Cells
from fewpoint.methods.search.config import CONFIG
from fewpoint.methods.search.descriptors import Descriptors, compute_match_costs, compute_slenderness, describe_objects
from fewpoint.methods.search.novelty import compute_attribute_novelties


@dataclass(frozen=True)
class Template:
    cells: Cells

    @cached_property
    def descriptors(self) -> Descriptors:
        return describe_objects(self.cells, np.arange(len(self.cells)), np.zeros(len(self.cells), np.int64))

    @property
    def slenderness(self) -> float:
        return compute_slenderness(self.descriptors)

    @cached_property
    def _aligner(self) -> Aligner:
        return Aligner.from_cells(self.cells)

    def compute_cell_costs(self, cells: Cells, uses_attributes: np.ndarray) -> np.ndarray:
        """Return the (cell_count,) costs whose mean is part of a proposal's cost. `uses_attributes` is a (4,) mask."""
        novelties = compute_attribute_novelties(cells, self.cells, self._select_attributes(uses_attributes))
        return CONFIG.attribute_novelty_weight * novelties

    def compute_descriptor_costs(self, objects: Descriptors, uses_attributes: np.ndarray) -> np.ndarray:
        example = self.descriptors._replace(attributes=np.nan_to_num(self.descriptors.attributes))
        costs = compute_match_costs(objects, example, self._select_attributes(uses_attributes))
        return costs - CONFIG.slenderness_discount * np.log(self.slenderness)

    def compute_alignment_costs(self, cells: Cells, rows: np.ndarray, objects: np.ndarray) -> np.ndarray:
        """Return the cost of each object in its best pose. `objects` groups the cells `rows`."""
        return self._aligner.compute_distances(cells, rows, objects) @ CONFIG.alignment_weights

    def _select_attributes(self, uses_attributes: np.ndarray) -> np.ndarray:
        return uses_attributes & np.isfinite(self.descriptors.attributes[0])
