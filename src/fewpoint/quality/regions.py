"""Connected groups of doubtful points, ranked for inspection."""

import math
from dataclasses import dataclass, field

import numpy as np

from fewpoint.core.records import ArrayRecord
from fewpoint.geometry.graph import find_components
from fewpoint.geometry.voxel_grid import VoxelGrid
from fewpoint.scans.scan import Scan

MIN_DOUBT = 0.5  # at which a label is more likely wrong than right
MAX_POINT_COUNT = 1_000_000  # of the doubtful points that are kept; the most doubtful ones stay
MIN_REGION_POINT_COUNT = 5
MAX_REGION_COUNT = 200
CELL_WIDTH = 3  # point spacings; points of one class in adjacent cells are connected
_ANGULAR_DECIMALS = 7  # about a centimeter

Position = tuple[float, ...]  # x, y and z


@dataclass(frozen=True)
class Region:
    code: int  # the label that its points have
    likely_code: int | None  # the class that most of them look like, if it is known
    score: float  # the mean probability that its labels are wrong
    position: Position  # of its most central point, in the file's coordinates
    point_indices: np.ndarray = field(repr=False)  # in the scan; the first is the point at `position`

    @property
    def point_count(self) -> int:
        return len(self.point_indices)

    def to_json(self) -> dict[str, object]:
        return {
            "position": self.position,
            "points": self.point_count,
            "label": self.code,
            "likely": self.likely_code,
            "score": round(self.score, 3),
        }


@dataclass(frozen=True)
class DoubtfulPoints(ArrayRecord):
    """Each array has a row for each point."""

    point_indices: np.ndarray
    xyz: np.ndarray  # in the file's coordinates
    codes: np.ndarray
    likely_codes: np.ndarray  # negative where unknown
    doubts: np.ndarray  # the probability that the code is wrong


class RegionFinder:
    """Takes a scan's points chunk by chunk, in bounded memory."""

    def __init__(self, scan: Scan, min_doubt: float = MIN_DOUBT) -> None:
        self._min_doubt = min_doubt
        self._scan = scan
        self._cell_size = CELL_WIDTH * scan.statistics.spacing or 1.0
        self._parts: list[DoubtfulPoints] = []

    def add_points(
        self, start: int, xyz: np.ndarray, codes: np.ndarray, doubts: np.ndarray, likely_codes: np.ndarray | None = None
    ) -> None:
        rows = np.flatnonzero((doubts >= self._min_doubt) & (codes >= 0))
        likely_codes = np.full(len(rows), -1) if likely_codes is None else likely_codes[rows]
        self._parts.append(DoubtfulPoints(start + rows, xyz[rows], codes[rows], likely_codes, doubts[rows]))
        if sum(len(part.doubts) for part in self._parts) > MAX_POINT_COUNT:
            points = DoubtfulPoints.concatenate(self._parts)
            self._parts = [points.select_rows(np.sort(np.argsort(-points.doubts, kind="stable")[:MAX_POINT_COUNT]))]

    def find_regions(self) -> list[Region]:
        """Return the regions in the order of their expected number of wrong labels."""
        points = DoubtfulPoints.concatenate(self._parts)
        if not len(points.doubts):
            return []
        xyz = self._scan.frame.transform(points.xyz)
        cells = (xyz - np.median(xyz, axis=0)) / self._cell_size
        components = np.empty(len(cells), np.int64)
        component_count = 0
        for code in np.unique(points.codes):
            rows = np.flatnonzero(points.codes == code)
            grid = VoxelGrid.from_points(cells[rows].astype(np.float32))
            cell_components = find_components(grid.neighbor_indices, np.ones(len(grid), np.uint8))
            components[rows] = component_count + cell_components[grid.voxel_index]
            component_count += int(cell_components.max()) + 1
        sizes = np.bincount(components)
        ranking = np.argsort(-np.bincount(components, points.doubts), kind="stable")
        ranking = ranking[sizes[ranking] >= MIN_REGION_POINT_COUNT][:MAX_REGION_COUNT]
        order, stops = np.argsort(components, kind="stable"), np.cumsum(sizes)
        members = (order[stops[component] - sizes[component] : stops[component]] for component in ranking)
        return [_describe_region(points.select_rows(rows), cells[rows], self._scan) for rows in members]


def round_position(xyz: np.ndarray, scan: Scan) -> Position:
    """Return a (3,) position in the file's coordinates, without the digits that are far below the point spacing."""
    spacing = scan.statistics.spacing
    decimals = _ANGULAR_DECIMALS if scan.frame.is_angular or not spacing else 1 - math.floor(math.log10(spacing))
    return tuple(round(value, max(decimals, 0)) for value in xyz.tolist())


def _describe_region(points: DoubtfulPoints, cells: np.ndarray, scan: Scan) -> Region:
    central_first = np.argsort(np.linalg.norm(cells - cells.mean(axis=0), axis=1), kind="stable")
    likely_codes, counts = np.unique(points.likely_codes, return_counts=True)
    likely_code = int(likely_codes[counts.argmax()])
    return Region(
        int(points.codes[0]),
        None if likely_code < 0 else likely_code,
        float(points.doubts.mean()),
        round_position(points.xyz[central_first[0]], scan),
        points.point_indices[central_first],
    )
