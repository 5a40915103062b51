"""Upsampled features that are never formed unless `to_dense` is called.

The features of the finest level are [level_features, (interpolation of coarse_features - mean) / std]. That is affine
in the coarse features, so a linear head is applied to them, and its few output columns are interpolated instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from fewpoint.backends.dense_features import DenseFeatures, make_consecutive_slices
from fewpoint.backends.protocol import UPSAMPLING_STD_EPSILON, PointFeatures


class Moments(NamedTuple):
    mean: Tensor  # (B,)
    std: Tensor  # (B,)


class Interpolation(NamedTuple):
    """A sparse (B, N, M) matrix from a coarse level to a finer one."""

    indices: Tensor  # (B, N, K), or MISSING_NEIGHBOR
    weights: Tensor  # (B, N, K): each row sums to 1, or to 0 for padding


class InterpolationSums(NamedTuple):
    """Statistics of an interpolated (B, N, C) array."""

    row_sums: Tensor  # (B, N, 1)
    row_square_sums: Tensor  # (B, N, 1)
    moments: Moments


class Interpolator(Protocol):
    """The operations of a back end on (B, M, C) `values`, which may be a slice of the columns of a wider array."""

    def interpolate(self, values: Tensor, interpolation: Interpolation, out: Tensor, standardize: bool) -> None:
        """Write the interpolated values to (B, N, C) `out`, which may also be a slice of columns."""

    def sum_interpolated(self, values: Tensor, interpolation: Interpolation) -> InterpolationSums:
        """Return the statistics of the interpolated values, without storing them."""


@dataclass(frozen=True)
class FactoredFeatures:
    """The PointFeatures protocol over a level's own features and those of the next coarser level."""

    interpolator: Interpolator
    level_features: Tensor  # (B, N, C of this level)
    coarse_features: Tensor  # (B, M, C of all coarser levels)
    interpolation: Interpolation
    standardize: bool
    moments: Moments | None = None  # of the whole array, if `coarse_features` has only some of its columns

    @property
    def point_count(self) -> int:
        return self.level_features.shape[1]

    def to_dense(self) -> Tensor:
        cloud_count, point_count, level_width = self.level_features.shape
        features = self.level_features.new_empty(cloud_count, point_count, level_width + self.coarse_features.shape[2])
        features[..., :level_width] = self.level_features
        interpolated = features[..., level_width:]
        if self.moments is None:
            self.interpolator.interpolate(self.coarse_features, self.interpolation, interpolated, self.standardize)
        else:
            self.interpolator.interpolate(self.coarse_features, self.interpolation, interpolated, standardize=False)
            interpolated.copy_(self._standardize_sums(interpolated, 1))
        return features

    def compute_dot_products(self, vectors: Tensor) -> Tensor:
        level_width = self.level_features.shape[2]
        level_vectors, coarse_vectors = vectors[..., :level_width], vectors[..., level_width:]
        coarse_products = self.coarse_features @ coarse_vectors.mT
        products = coarse_products.new_empty(len(coarse_products), self.point_count, vectors.shape[1])
        self.interpolator.interpolate(coarse_products, self.interpolation, products, standardize=False)
        products = self._standardize_sums(products, coarse_vectors.sum(2)[:, None])
        return products + self.level_features @ level_vectors.mT

    def compute_squared_norms(self) -> Tensor:
        square_sums = self._sums.row_square_sums
        if self.standardize:
            mean, scale = self._mean_and_scale
            centered = square_sums - mean * (2 * self._sums.row_sums - self.coarse_features.shape[2] * mean)
            square_sums = centered.clamp(min=0) * scale.square()
        return square_sums + torch.linalg.vector_norm(self.level_features, dim=2, keepdim=True).square()

    def sum_rows(self, weights: Tensor) -> Tensor:
        # A product with the dense matrix is reproducible. Scattering to the coarse points would add in any order.
        matrix = weights.new_zeros(len(weights), self.point_count, self.coarse_features.shape[1])
        matrix.scatter_add_(2, self.interpolation.indices.long().clamp(min=0), self.interpolation.weights)
        coarse_sums = self._standardize_sums(weights @ matrix @ self.coarse_features, weights.sum(2, keepdim=True))
        return torch.cat([weights @ self.level_features, coarse_sums], 2)

    def split_levels(self, level_widths: Sequence[int]) -> list[PointFeatures]:
        coarse_levels = [
            replace(
                self,
                level_features=self.level_features[..., :0],
                coarse_features=self.coarse_features[..., columns],
                moments=self._sums.moments,
            )
            for columns in make_consecutive_slices(level_widths[1:])
        ]
        return [DenseFeatures(self.level_features, torch), *coarse_levels]

    @cached_property
    def _sums(self) -> InterpolationSums:
        return self.interpolator.sum_interpolated(self.coarse_features, self.interpolation)

    @cached_property
    def _mean_and_scale(self) -> tuple[Tensor, Tensor]:
        """Each (B, 1, 1)."""
        mean, std = self._sums.moments if self.moments is None else self.moments
        return mean.view(-1, 1, 1), (std + UPSAMPLING_STD_EPSILON).reciprocal().view(-1, 1, 1)

    def _standardize_sums(self, weighted_sums: Tensor, weight_totals: Tensor | int) -> Tensor:
        """Turn weighted sums of interpolated values into the same sums of the standardized values."""
        if not self.standardize:
            return weighted_sums
        mean, scale = self._mean_and_scale
        return (weighted_sums - mean * weight_totals) * scale
