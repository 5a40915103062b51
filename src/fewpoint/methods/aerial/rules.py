"""Rules that label the points of an aerial survey whose class is beyond doubt."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fewpoint.core.cloud import UNLABELLED
from fewpoint.core.parallel import make_slices, parallel_map
from fewpoint.methods.aerial.config import AerialConfig
from fewpoint.methods.aerial.roofs import PointIndex, select_roof_points
from fewpoint.scans.chunk import ECHOES, Chunk
from fewpoint.terrain import asprs
from fewpoint.terrain.cells import MAX_CELL_INDEX, LowestPointAccumulator, sort_by_cell
from fewpoint.terrain.model import Outlier, Terrain

VEGETATION = asprs.HIGH_VEGETATION  # the code of all vegetation until `split_vegetation`
_SLICE_POINT_COUNT = 1 << 16
_NOT_LAST_COLUMN = 1  # of a chunk's echoes


@dataclass(frozen=True)
class AerialRules:
    terrain: Terrain  # whose unit is 1 m
    roofs: PointIndex  # in meters about the terrain's origin
    cell_size: float
    config: AerialConfig

    @classmethod
    def from_chunks(
        cls, iter_chunks: Callable[[], Iterable[Chunk]], terrain: Terrain, spacing: float, config: AerialConfig
    ) -> Self:
        """Find the roofs in one pass over the chunks. `spacing` is the point spacing in the scan's unit."""
        cell_size = max(config.min_cell_size, config.cell_spacings * spacing / terrain.unit)
        cells = LowestPointAccumulator(cell_size, np.inf, config.max_cell_count)
        for chunk in iter_chunks():
            is_last = _find_last_returns(chunk)
            for rows in make_slices(len(chunk), _SLICE_POINT_COUNT):
                xyz = chunk.xyz[rows]
                height = terrain.compute_height(xyz)
                is_raised = (height > config.min_roof_height * terrain.unit) & is_last[rows]
                is_raised &= terrain.find_outliers(xyz, height) == Outlier.NONE
                cells.add_points(_convert_to_local(terrain, xyz[is_raised], cell_size))
        points = sort_by_cell(cells.pop_points(), cells.width)
        roof_points = select_roof_points(points, points[:, 2] - terrain.surface.sample(points), cells.width, config)
        bucket_size = config.vegetation_clearance + cells.width - config.min_cell_size
        return cls(terrain, PointIndex.from_points(roof_points, bucket_size), cells.width, config)

    def label_examples(self, chunk: Chunk) -> np.ndarray:
        """Return (point_count,) codes: ground, `VEGETATION`, building, or UNLABELLED for noise and doubtful points."""
        is_last = _find_last_returns(chunk)
        slices = make_slices(len(chunk), _SLICE_POINT_COUNT)
        parts = parallel_map(lambda rows: self._label_slice(chunk.xyz[rows], is_last[rows]), slices)
        return np.concatenate([np.empty(0, np.int32), *parts])

    def split_vegetation(self, codes: np.ndarray, height: np.ndarray) -> np.ndarray:
        """Return `codes` with `VEGETATION` divided into low, medium and high by `height`, in the scan's unit."""
        limits = np.array([self.config.min_medium_vegetation_height, self.config.min_high_vegetation_height])
        is_vegetation = codes == VEGETATION
        codes = codes.copy()
        codes[is_vegetation] = asprs.LOW_VEGETATION + np.digitize(height[is_vegetation], limits * self.terrain.unit)
        return codes

    def _label_slice(self, xyz: np.ndarray, is_last: np.ndarray) -> np.ndarray:
        config = self.config
        height = self.terrain.compute_height(xyz)
        ground_codes = asprs.classify_ground(self.terrain, xyz, height)
        codes = np.where(ground_codes == asprs.GROUND, asprs.GROUND, UNLABELLED).astype(np.int32)
        raised = np.flatnonzero(ground_codes == asprs.UNCLASSIFIED)
        points = _convert_to_local(self.terrain, xyz[raised], self.cell_size)
        is_far = self.roofs.compute_distances(points) > self.roofs.bucket_size
        codes[raised[is_far]] = VEGETATION
        raised, points = raised[~is_far], points[~is_far]
        is_solid = is_last[raised] & (height[raised] > config.min_facade_height * self.terrain.unit)
        extra_reach = self.cell_size - config.min_cell_size
        for mask, reach, max_rise in (
            (is_solid, config.building_reach, config.max_rise),
            (~is_solid, config.porous_building_reach, config.porous_max_rise),
        ):
            is_building = self.roofs.compute_distances(points[mask], max_rise) < reach + extra_reach
            codes[raised[mask][is_building]] = asprs.BUILDING
        return codes


def _find_last_returns(chunk: Chunk) -> np.ndarray:
    echoes = chunk.get_attributes().get(ECHOES)
    return np.ones(len(chunk), bool) if echoes is None else ~echoes[:, _NOT_LAST_COLUMN]


def _convert_to_local(terrain: Terrain, xyz: np.ndarray, cell_size: float) -> np.ndarray:
    limit = MAX_CELL_INDEX * cell_size
    return np.clip((xyz - terrain.origin) / terrain.unit, -limit, limit)
