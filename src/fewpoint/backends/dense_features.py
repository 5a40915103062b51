"""Point features that are held as one array."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from types import ModuleType

from fewpoint.backends.protocol import DeviceArray


def make_consecutive_slices(widths: Sequence[int]) -> list[slice]:
    """Return consecutive slices of the given widths."""
    return [slice(start, stop) for start, stop in pairwise(accumulate(widths, initial=0))]


@dataclass(frozen=True)
class DenseFeatures:
    """The PointFeatures protocol over a (B, N, C) array of `array_module`."""

    values: DeviceArray
    array_module: ModuleType

    @property
    def point_count(self) -> int:
        return self.values.shape[1]

    def to_dense(self) -> DeviceArray:
        return self.values

    def compute_dot_products(self, vectors: DeviceArray) -> DeviceArray:
        return self.values @ vectors.mT

    def compute_squared_norms(self) -> DeviceArray:
        return self.array_module.linalg.vecdot(self.values, self.values)[..., None]

    def sum_rows(self, weights: DeviceArray) -> DeviceArray:
        return weights @ self.values

    def split_levels(self, level_widths: Sequence[int]) -> list["DenseFeatures"]:
        return [
            DenseFeatures(self.values[..., columns], self.array_module)
            for columns in make_consecutive_slices(level_widths)
        ]
