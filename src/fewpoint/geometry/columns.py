"""The view from above: the occupied cells of a horizontal grid."""

import itertools
from dataclasses import dataclass
from typing import Self

import numpy as np

from fewpoint.core.jit import kernel
from fewpoint.core.parallel import run_in_chunks
from fewpoint.geometry.edges import Edges

# A column key is an int64: the layer, then 20 bits of x, then 20 bits of y.
_AXIS_BITS = 20
_X_STEP = 1 << _AXIS_BITS
_MARGIN = 1 << 10  # keeps the keys of a column's neighbors in its layer
_KERNEL_RADIUS_SIGMAS = 2.5


@kernel
def _smooth_values(
    start: int, stop: int, keys: np.ndarray, values: np.ndarray, sigmas: np.ndarray, out: np.ndarray
) -> None:
    for column in range(start, stop):
        radius = int(_KERNEL_RADIUS_SIGMAS * sigmas[column] + 0.5)
        factor = -0.5 / sigmas[column] ** 2
        total = axis_weight = 0.0
        for dx in range(-radius, radius + 1):
            axis_weight += np.exp(factor * dx * dx)
            center = keys[column] + dx * _X_STEP
            low, high = 0, len(keys)
            while low < high:
                middle = (low + high) >> 1
                low, high = (middle + 1, high) if keys[middle] < center - radius else (low, middle)
            while low < len(keys) and keys[low] <= center + radius:
                total += values[low] * np.exp(factor * (dx * dx + (keys[low] - center) ** 2))
                low += 1
        out[column] = total / axis_weight**2


@dataclass(frozen=True)
class Columns:
    keys: np.ndarray  # (column_count,) sorted
    column_index: np.ndarray  # (voxel_count,)

    @classmethod
    def from_positions(cls, xyz: np.ndarray, layers: np.ndarray | int = 0) -> Self:
        """Group `xyz` (voxel_count, 3) in cells of size 1. Columns of different `layers` are never neighbors."""
        x, y = (np.floor(values).astype(np.int64) for values in xyz.T[:2])
        keys = (layers * _X_STEP + x - x.min() + _MARGIN) * _X_STEP + y - y.min() + _MARGIN
        return cls(*np.unique(keys, return_inverse=True))

    def __len__(self) -> int:
        return len(self.keys)

    def connect(self, max_distance: float) -> Edges:
        """Return the edges between the columns that are at most `max_distance` cells apart."""
        steps = range(-int(max_distance), int(max_distance) + 1)
        sources, targets = [], []
        for dx, dy in itertools.product(steps, steps):
            if (dx, dy) > (0, 0) and np.hypot(dx, dy) <= max_distance:
                neighbor_keys = self.keys + (dx * _X_STEP + dy)
                indices = np.searchsorted(self.keys, neighbor_keys).clip(max=len(self) - 1)
                sources.append(np.flatnonzero(self.keys[indices] == neighbor_keys))
                targets.append(indices[sources[-1]])
        return Edges(len(self), np.concatenate(sources), np.concatenate(targets))

    def smooth(self, values: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
        """Return Gaussian means of `values`, with a width in cells for each column. An empty cell counts as 0."""
        out = np.empty(len(self))
        run_in_chunks(_smooth_values, len(self), self.keys, values, sigmas.clip(max=_MARGIN / 64), out)
        return out
