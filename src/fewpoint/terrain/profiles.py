"""Profiles: points ordered along parallel strips, which gives each one neighbors across gaps of any width."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewpoint.core.parallel import parallel_map
from fewpoint.terrain.cells import ROW_STRIDE

_AXES = ((1.0, 0.0), (0.0, 1.0))
_DIAGONALS = ((0.5**0.5, 0.5**0.5), (0.5**0.5, -(0.5**0.5)))


@dataclass(frozen=True)
class Profiles:
    """All strips of one direction, end to end. Step i leads from point `order[i]` to point `order[i + 1]`."""

    order: np.ndarray  # (n,) int32
    positions: np.ndarray  # (n,) float32 along the strip, in that order
    rises: np.ndarray  # (n - 1,) float32
    runs: np.ndarray  # (n - 1,) float32 horizontal distances; infinite from one strip to the next

    @classmethod
    def from_points(cls, points: np.ndarray, strip_width: float, direction: tuple[float, float]) -> Self:
        """Cut (n, 3) points into strips along the unit vector `direction`."""
        along = points[:, 0] * direction[0] + points[:, 1] * direction[1]
        across = points[:, 1] * direction[0] - points[:, 0] * direction[1]
        strips = np.floor(across / strip_width).astype(np.int64)
        order = np.argsort(strips * ROW_STRIDE + np.floor(along / strip_width).astype(np.int64), kind="stable")
        positions = along[order]
        runs = np.sqrt(np.diff(positions) ** 2 + np.diff(across[order]) ** 2, dtype=np.float32)
        runs[np.diff(strips[order]) != 0] = np.inf
        rises = np.diff(points[:, 2][order]).astype(np.float32)
        return cls(order.astype(np.int32), positions.astype(np.float32), rises, runs)

    def remove_points(self, is_removed: np.ndarray) -> "Profiles":
        """Return the profiles of the remaining points, renumbered. A step across a removed point sums its parts."""
        kept = np.flatnonzero(~is_removed[self.order])
        new_indices = np.cumsum(~is_removed, dtype=np.int32) - 1
        rises, runs = self.rises[kept[:-1]], self.runs[kept[:-1]]
        skipped = np.flatnonzero(is_removed[self.order[kept[0] : kept[-1]]]) + kept[0]
        merged_steps = np.searchsorted(kept, skipped) - 1
        np.add.at(rises, merged_steps, self.rises[skipped])
        np.add.at(runs, merged_steps, self.runs[skipped])
        return Profiles(new_indices[self.order[kept]], self.positions[kept], rises, runs)


def build_profiles(points: np.ndarray, strip_width: float, has_diagonals: bool) -> list[Profiles]:
    """Return the profiles along x and y, and then those along the diagonals if asked."""
    directions = _AXES + _DIAGONALS if has_diagonals else _AXES
    return parallel_map(lambda direction: Profiles.from_points(points, strip_width, direction), directions)
