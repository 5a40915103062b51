"""The Backend protocol in batched PyTorch operations, for any PyTorch device.

Arrays of edges and of pairwise distances are formed a chunk of rows at a time. The chunks depend on the size of a cloud
and not on the number of clouds, so neither does the number of operations.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from types import ModuleType

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fewpoint.backends.cuda.factored_features import FactoredFeatures, Interpolation, InterpolationSums, Moments
from fewpoint.backends.protocol import (
    BATCH_NORM_STD,
    DIFFERENCE_STD_EPSILON,
    EDGE_STD_EPSILON,
    LEAKY_RELU_SLOPE,
    MISSING_NEIGHBOR,
    SQUARED_DISTANCE_EPSILON,
    UPSAMPLING_STD_EPSILON,
    CloudBatch,
    EdgeProjection,
    Embedding,
    Level,
    Neighborhoods,
    Neighbors,
    Result,
)
from fewpoint.core.parallel import make_slices

CHUNK_VALUE_COUNT = 1 << 22  # per cloud, in a temporary array
TEMPORARY_BYTES_PER_CLOUD = 32 * CHUNK_VALUE_COUNT  # for the temporary arrays that are alive at once
MAX_BATCH_SIZE = 256  # clouds: a larger batch is no faster
FREE_MEMORY_FRACTION = 0.5  # the rest is left for outputs and fragmentation
HOST_MEMORY_BUDGET = 1 << 30  # bytes for a batch, where PyTorch runs on the CPU
INDEX_BIT_COUNT = 32


class TorchBackend:
    def __init__(self, device: torch.device) -> None:
        self.device = device

    @property
    def array_module(self) -> ModuleType:
        return torch

    def is_device_tensor(self, values: object) -> bool:
        return isinstance(values, Tensor) and values.device == self.device

    def to_device(self, array: np.ndarray) -> Tensor:
        # PyTorch accepts neither negative strides nor, without a warning, read-only memory.
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self.device)

    def to_numpy(self, array: Tensor) -> np.ndarray:
        return array.cpu().numpy()

    def get_memory_budget(self) -> int:
        """Return the bytes that one batch may use."""
        if self.device.type != "cuda":
            return HOST_MEMORY_BUDGET
        free_bytes, _ = torch.cuda.mem_get_info(self.device)
        cached_bytes = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return int(FREE_MEMORY_FRACTION * (free_bytes + cached_bytes))

    def get_batch_size(self, bytes_per_cloud: int) -> int:
        return max(1, min(self.get_memory_budget() // (bytes_per_cloud + TEMPORARY_BYTES_PER_CLOUD), MAX_BATCH_SIZE))

    def map_batches(
        self, function: Callable[[CloudBatch, slice], Result], clouds: CloudBatch, bytes_per_cloud: int
    ) -> list[Result]:
        cloud_count = len(clouds.xyz)
        batch_size = 1 if cloud_count == 1 else self.get_batch_size(bytes_per_cloud)
        # Triton launches on the current device, and a caller's mixed precision must not reach the encoder.
        current_device = torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()
        with current_device, torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            return [
                function(clouds.select(cloud_slice), cloud_slice)
                for cloud_slice in make_slices(cloud_count, batch_size)
            ]

    def concatenate_batches(self, outputs: Sequence[Tensor]) -> Tensor:
        return outputs[0] if len(outputs) == 1 else torch.cat(list(outputs))

    def embed(self, weighted_inputs: Sequence[tuple[float, Tensor]], embedding: Embedding) -> Tensor:
        (first_weight, first_coordinates), *other_inputs = weighted_inputs
        total = _embed_coordinates(first_coordinates, embedding).mul_(first_weight)
        for weight, coordinates in other_inputs:
            total.add_(_embed_coordinates(coordinates, embedding), alpha=weight)
        return total

    def sample_farthest_points(self, clouds: CloudBatch, sample_count: int) -> Tensor:
        coordinates = clouds.xyz.mT.contiguous()
        squared_distances = torch.where(_get_point_mask(clouds), torch.inf, -1.0)[:, None]
        samples = [torch.zeros(len(coordinates), 1, 1, dtype=torch.long, device=self.device)]
        for _ in range(1, sample_count):
            offsets = coordinates - coordinates.gather(2, samples[-1].expand(-1, 3, 1))
            squared_distances = squared_distances.minimum(offsets.square_().sum(1, keepdim=True))
            samples.append(squared_distances.argmax(2, keepdim=True))
        return torch.cat(samples, 2)[:, 0]

    def make_prefix_indices(self, clouds: CloudBatch, sample_count: int) -> Tensor:
        return torch.arange(sample_count, device=self.device).expand(len(clouds.xyz), -1)

    def gather_rows(self, values: Tensor, indices: Tensor) -> Tensor:
        return values.gather(1, indices[..., None].expand(-1, -1, values.shape[2]))

    def find_neighbors(self, points: CloudBatch, queries: CloudBatch, neighbor_count: int) -> Neighbors:
        point_count = points.xyz.shape[1]
        point_indices = torch.arange(point_count, device=self.device)
        padding_penalties = torch.where(_get_point_mask(points), 0.0, torch.inf)[:, None]
        nearest_keys = []
        for rows in _make_chunks(queries.xyz.shape[1], point_count):
            squared_distances = padding_penalties
            for axis in range(3):
                offsets = points.xyz[:, None, :, axis] - queries.xyz[:, rows, None, axis]
                squared_distances = squared_distances + offsets.square_()
            # Non-negative floats order as their bits do. With the index below them, ties go to the lowest index.
            keys = squared_distances.view(torch.int32).long() << INDEX_BIT_COUNT | point_indices
            nearest_keys.append(keys.topk(min(neighbor_count, point_count), largest=False, sorted=False).values)
        keys = torch.cat(nearest_keys, 1)
        indices = keys & (1 << INDEX_BIT_COUNT) - 1
        is_missing = (indices >= points.point_counts[:, None, None]) | ~_get_point_mask(queries)[..., None]
        squared_distances = (keys >> INDEX_BIT_COUNT).int().view(torch.float32)
        return Neighbors(
            indices.masked_fill(is_missing, MISSING_NEIGHBOR), squared_distances.masked_fill(is_missing, torch.inf)
        )

    def compute_difference_std(self, values: Tensor, center_values: Tensor, neighbor_indices: Tensor) -> Tensor:
        sums = [
            _sum_entries(_gather_neighbors(values, indices) - center_values[:, rows, None], indices)
            for rows, indices in _iter_edge_chunks(neighbor_indices, values.shape[2])
        ]
        return _compute_moments(sums).std

    def pool_projected_edges(self, neighborhoods: Neighborhoods, projection: EdgeProjection) -> Tensor:
        points = neighborhoods.points
        projected = points.features @ projection.difference_matrix * _compute_difference_scale(neighborhoods)
        center_terms = neighborhoods.centers.features @ projection.center_matrix
        projected_centers = self.gather_rows(projected, neighborhoods.center_indices)
        maxima, sums = [], []
        for rows, indices in _iter_edge_chunks(neighborhoods.neighbor_indices, projected.shape[2]):
            waves = _compute_waves(_compute_offsets(neighborhoods, rows))
            if points.clouds.rgb is not None:
                waves += _compute_waves(_gather_neighbors(points.clouds.rgb, indices))
            edges = _gather_neighbors(projected, indices).sub_(projected_centers[:, rows, None])
            edges.add_(center_terms[:, rows, None]).add_(waves @ projection.wave_matrix)
            sums.append(_sum_entries(edges, indices))
            maxima.append(_compute_edge_maxima(edges, indices))
        standardized = _standardize(torch.cat(maxima, 1), _compute_moments(sums), EDGE_STD_EPSILON)
        return functional.leaky_relu(standardized, LEAKY_RELU_SLOPE)

    def pool_gated_edges(self, neighborhoods: Neighborhoods, embedding: Embedding) -> Tensor:
        features = neighborhoods.points.features
        difference_scale = _compute_difference_scale(neighborhoods)[..., None]
        pooled = []
        for rows, indices in _iter_edge_chunks(neighborhoods.neighbor_indices, 2 * features.shape[2]):
            center_features = neighborhoods.centers.features[:, rows, None]
            differences = _gather_neighbors(features, indices).sub_(center_features).mul_(difference_scale)
            gates = _embed_coordinates(_compute_offsets(neighborhoods, rows), embedding)
            edges = torch.cat([differences, center_features.expand_as(differences)], 3).add_(gates).mul_(gates)
            is_present = (indices != MISSING_NEIGHBOR)[..., None]
            means = (edges * is_present).sum(2) / is_present.sum(2).clamp(min=1)
            pooled.append(_compute_edge_maxima(edges, indices) + means)
        return functional.gelu(torch.cat(pooled, 1) / BATCH_NORM_STD)

    def pool_points(self, level: Level) -> Tensor:
        is_point = _get_point_mask(level.clouds)[..., None]
        maxima = level.features.where(is_point, -torch.inf).amax(1)
        means = (level.features * is_point).sum(1) / level.clouds.point_counts[:, None]
        return torch.stack([maxima, means], 1)

    def upsample(
        self, level: Level, coarse_features: Tensor, neighbors: Neighbors, standardize: bool
    ) -> FactoredFeatures:
        weights = (neighbors.squared_distances + SQUARED_DISTANCE_EPSILON).reciprocal_()
        weights /= weights.sum(2, keepdim=True).clamp_(min=torch.finfo(torch.float32).tiny)
        interpolation = Interpolation(neighbors.indices, weights)
        return FactoredFeatures(self, level.features, coarse_features, interpolation, standardize)

    def interpolate(self, values: Tensor, interpolation: Interpolation, out: Tensor, standardize: bool) -> None:
        interpolated = _interpolate_rows(values, interpolation, slice(None))
        if standardize:
            sums = _sum_entries(interpolated, interpolation.indices.amax(2))
            interpolated = _standardize(interpolated, _compute_moments([sums]), UPSAMPLING_STD_EPSILON)
        out.copy_(interpolated)

    def sum_interpolated(self, values: Tensor, interpolation: Interpolation) -> InterpolationSums:
        row_sums, row_square_sums, sums = [], [], []
        for rows in _make_chunks(interpolation.indices.shape[1], values.shape[2]):
            interpolated = _interpolate_rows(values, interpolation, rows)
            row_sums.append(interpolated.sum(2, keepdim=True))
            row_square_sums.append(interpolated.square().sum(2, keepdim=True))
            sums.append(_sum_entries(interpolated, interpolation.indices[:, rows].amax(2)))
        return InterpolationSums(torch.cat(row_sums, 1), torch.cat(row_square_sums, 1), _compute_moments(sums))


def _get_point_mask(clouds: CloudBatch) -> Tensor:
    """Return a (B, N) mask of the rows that are not padding."""
    return torch.arange(clouds.xyz.shape[1], device=clouds.xyz.device) < clouds.point_counts[:, None]


def _make_chunks(row_count: int, values_per_row: int) -> list[slice]:
    return make_slices(row_count, max(1, CHUNK_VALUE_COUNT // values_per_row))


def _iter_edge_chunks(neighbor_indices: Tensor, width: int) -> Iterator[tuple[slice, Tensor]]:
    """Yield slices of the centers, each with its (B, rows, K) neighbor indices."""
    _, center_count, neighbor_count = neighbor_indices.shape
    for rows in _make_chunks(center_count, neighbor_count * width):
        yield rows, neighbor_indices[:, rows]


def _to_flat_indices(indices: Tensor, point_count: int) -> Tensor:
    """Return (B, M, K) indices into the rows of all clouds. A missing neighbor gets its cloud's first row."""
    first_rows = torch.arange(len(indices), device=indices.device) * point_count
    return indices.clamp(min=0) + first_rows[:, None, None]


def _gather_neighbors(values: Tensor, indices: Tensor) -> Tensor:
    """Return the (B, M, K, C) rows of (B, N, C) `values` at (B, M, K) `indices`."""
    return functional.embedding(_to_flat_indices(indices, values.shape[1]), values.flatten(0, 1))


def _interpolate_rows(values: Tensor, interpolation: Interpolation, rows: slice) -> Tensor:
    indices = _to_flat_indices(interpolation.indices[:, rows], values.shape[1])
    weights = interpolation.weights[:, rows]
    sums = functional.embedding_bag(
        indices.flatten(0, 1), values.flatten(0, 1), per_sample_weights=weights.flatten(0, 1), mode="sum"
    )
    return sums.unflatten(0, indices.shape[:2])


def _sum_entries(values: Tensor, indices: Tensor) -> Tensor:
    """Return the (B, 3) float64 sum, sum of squares and count of (B, ..., C) values whose (B, ...) index is present."""
    is_present = indices != MISSING_NEIGHBOR
    row_sums = values.sum(-1)
    row_square_sums = torch.linalg.vector_norm(values, dim=-1).square()
    row_totals = torch.stack([row_sums, row_square_sums, torch.full_like(row_sums, values.shape[-1])], 1)
    return row_totals.where(is_present[:, None], 0).flatten(2).sum(2, dtype=torch.float64)


def _compute_moments(chunk_sums: list[Tensor]) -> Moments:
    """Return the mean and the unbiased standard deviation from results of `_sum_entries`."""
    total, square_total, count = torch.stack(chunk_sums).sum(0).unbind(1)
    variance = (square_total - total.square() / count).clamp(min=0) / (count - 1).clamp(min=1)
    return Moments((total / count).float(), variance.sqrt().float())


def _standardize(values: Tensor, moments: Moments, epsilon: float) -> Tensor:
    return (values - moments.mean[:, None, None]) / (moments.std[:, None, None] + epsilon)


def _compute_edge_maxima(edges: Tensor, indices: Tensor) -> Tensor:
    """Return the (B, M, C) maxima of (B, M, K, C) `edges` over the present neighbors, and 0 for padding."""
    return edges.where((indices != MISSING_NEIGHBOR)[..., None], -torch.inf).amax(2).nan_to_num_(neginf=0)


def _embed_coordinates(coordinates: Tensor, embedding: Embedding) -> Tensor:
    """Map (..., 3) to (..., C)."""
    return torch.addcmul(embedding.phases, coordinates[..., None], embedding.frequencies).sin_().flatten(-2)


def _compute_waves(coordinates: Tensor) -> Tensor:
    """Map (..., 3) to (..., WAVE_COUNT)."""
    return torch.stack([coordinates.sin(), coordinates.cos()], -1).flatten(-2)


def _compute_offsets(neighborhoods: Neighborhoods, rows: slice) -> Tensor:
    """Return the (B, rows, K, 3) scaled offsets of the edges."""
    neighbor_xyz = _gather_neighbors(neighborhoods.points.clouds.xyz, neighborhoods.neighbor_indices[:, rows])
    offsets = neighbor_xyz - neighborhoods.centers.clouds.xyz[:, rows, None]
    return offsets / (neighborhoods.offset_std.view(-1, 1, 1, 1) + DIFFERENCE_STD_EPSILON)


def _compute_difference_scale(neighborhoods: Neighborhoods) -> Tensor:
    return 1 / (neighborhoods.difference_std.view(-1, 1, 1) + DIFFERENCE_STD_EPSILON)
