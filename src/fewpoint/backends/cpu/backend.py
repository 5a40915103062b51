"""The Backend protocol on the CPU.

A batch is one cloud without padding: its arrays fit the cache, and each thread takes a cloud. The operations split
their own work over the threads only when there is a single cloud.
"""

import math
from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np

from fewpoint.backends.cpu import kernels
from fewpoint.backends.dense_features import DenseFeatures
from fewpoint.backends.protocol import (
    BATCH_NORM_STD,
    DIFFERENCE_STD_EPSILON,
    EDGE_STD_EPSILON,
    LEAKY_RELU_SLOPE,
    SQUARED_DISTANCE_EPSILON,
    UPSAMPLING_STD_EPSILON,
    WAVE_COUNT,
    CloudBatch,
    EdgeProjection,
    Embedding,
    Level,
    Neighborhoods,
    Neighbors,
    Result,
)
from fewpoint.core.parallel import parallel_map, parallel_matmul, run_in_chunks
from fewpoint.geometry.neighbors import find_nearest_neighbors, write_weighted_sums
from fewpoint.geometry.sampling import sample_farthest_points

# The sizes of the chunks that threads take.
DIFFERENCE_CHUNK_VALUE_COUNT = 65536
MIN_EDGE_CHUNK_ROW_COUNT = 64
MIN_PRODUCT_CHUNK_ROW_COUNT = 192  # each chunk packs the whole matrix, which fewer rows do not amortize
STANDARDIZATION_CHUNK_ROW_COUNT = 1024


class CpuBackend:
    @property
    def array_module(self) -> ModuleType:
        return np

    def is_device_tensor(self, values: object) -> bool:
        return False

    def to_device(self, array: np.ndarray) -> np.ndarray:
        return array

    def to_numpy(self, array: np.ndarray) -> np.ndarray:
        return array

    def get_batch_size(self, bytes_per_cloud: int) -> int:
        return 1

    def map_batches(
        self, function: Callable[[CloudBatch, slice], Result], clouds: CloudBatch, bytes_per_cloud: int
    ) -> list[Result]:
        def process_cloud(index: int) -> Result:
            cloud_slice = slice(index, index + 1)
            return function(clouds.select(cloud_slice, clouds.point_counts[index]), cloud_slice)

        return parallel_map(process_cloud, range(len(clouds.xyz)))

    def concatenate_batches(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        if len(outputs) == 1:
            return outputs[0]
        row_count = max(output.shape[1] for output in outputs)
        joined = np.zeros((len(outputs), row_count, *outputs[0].shape[2:]), outputs[0].dtype)
        for index, output in enumerate(outputs):
            joined[index, : output.shape[1]] = output[0]
        return joined

    def embed(self, weighted_inputs: Sequence[tuple[float, np.ndarray]], embedding: Embedding) -> np.ndarray:
        def embed_input(weighted_input: tuple[float, np.ndarray]) -> np.ndarray:
            weight, coordinates = weighted_input
            return weight * _embed_coordinates(coordinates, embedding)

        first_term, *other_terms = parallel_map(embed_input, weighted_inputs)
        return sum(other_terms, start=first_term)

    def sample_farthest_points(self, clouds: CloudBatch, sample_count: int) -> np.ndarray:
        return sample_farthest_points(clouds.xyz[0], sample_count)[None]

    def make_prefix_indices(self, clouds: CloudBatch, sample_count: int) -> np.ndarray:
        return np.arange(sample_count)[None]

    def gather_rows(self, values: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return np.take(values[0], indices, axis=0)

    def find_neighbors(self, points: CloudBatch, queries: CloudBatch, neighbor_count: int) -> Neighbors:
        indices, squared_distances = find_nearest_neighbors(points.xyz[0], queries.xyz[0], neighbor_count)
        return Neighbors(indices[None], squared_distances[None])

    def compute_difference_std(
        self, values: np.ndarray, center_values: np.ndarray, neighbor_indices: np.ndarray
    ) -> np.ndarray:
        _, center_count, width = center_values.shape
        row_sums = np.empty((center_count, 2))
        run_in_chunks(
            kernels.write_difference_sums,
            center_count,
            values[0],
            center_values[0],
            neighbor_indices[0].view(np.uint32),
            row_sums,
            step=1 + DIFFERENCE_CHUNK_VALUE_COUNT // width,
        )
        _, std = _compute_mean_and_std(row_sums.sum(0), neighbor_indices.size * width)
        return np.array([std], np.float32)

    def pool_projected_edges(self, neighborhoods: Neighborhoods, projection: EdgeProjection) -> np.ndarray:
        neighbor_terms, center_terms = _project_points(neighborhoods, projection)
        neighbor_indices = neighborhoods.neighbor_indices[0]
        waves = _compute_waves(_compute_offsets(neighborhoods))
        if (rgb := neighborhoods.points.clouds.rgb) is not None:
            waves += np.take(_compute_waves(rgb[0]), neighbor_indices, axis=0)
        center_count, width = center_terms.shape
        row_sums = np.empty((center_count, 2))
        run_in_chunks(
            kernels.write_edge_maxima,
            center_count,
            neighbor_terms,
            center_terms,
            neighbor_indices.view(np.uint32),
            waves,
            projection.wave_matrix,
            row_sums,
            step=max(MIN_EDGE_CHUNK_ROW_COUNT, center_count // 2),
        )
        maxima = center_terms
        mean, std = _compute_mean_and_std(row_sums.sum(0), neighbor_indices.size * width)
        kernels.standardize_rows(0, center_count, maxima, 0, mean, 1 / (std + EDGE_STD_EPSILON), LEAKY_RELU_SLOPE)
        return maxima[None]

    def pool_gated_edges(self, neighborhoods: Neighborhoods, embedding: Embedding) -> np.ndarray:
        points, center_indices = neighborhoods.points, neighborhoods.center_indices[0]
        point_count, width = points.features.shape[1:]
        turns_per_unit = embedding.frequencies[::2] / (2 * np.pi * (neighborhoods.offset_std + DIFFERENCE_STD_EPSILON))
        # Whole turns are removed in float64, since two points' angles can be far larger than their difference.
        turns = (points.clouds.xyz[0, :, :, None] * turns_per_unit.astype(np.float64)).reshape(point_count, width)
        angles = (turns - np.rint(turns)).astype(np.float32) * np.float32(2 * np.pi)
        pooled = np.empty((len(center_indices), 2 * width), np.float32)
        run_in_chunks(
            kernels.write_gated_pooling,
            len(pooled),
            np.ascontiguousarray(points.features.reshape(point_count, -1, 2).swapaxes(1, 2)),
            np.stack([np.sin(angles), np.cos(angles)], 1),
            center_indices.astype(np.uint32),
            neighborhoods.neighbor_indices[0].view(np.uint32),
            _compute_difference_scale(neighborhoods).item(),
            1 / BATCH_NORM_STD,
            pooled,
            step=MIN_EDGE_CHUNK_ROW_COUNT,
        )
        return pooled[None]

    def pool_points(self, level: Level) -> np.ndarray:
        return np.stack([level.features.max(1), level.features.mean(1)], 1)

    def upsample(
        self, level: Level, coarse_features: np.ndarray, neighbors: Neighbors, standardize: bool
    ) -> DenseFeatures:
        _, point_count, level_width = level.features.shape
        coarse_width = coarse_features.shape[2]
        weights = 1 / (neighbors.squared_distances[0] + SQUARED_DISTANCE_EPSILON)
        weights /= weights.sum(1, keepdims=True)
        features = np.empty((point_count, level_width + coarse_width), np.float32)
        features[:, :level_width] = level.features[0]
        sums = write_weighted_sums(features, level_width, coarse_features[0], neighbors.indices[0], weights)
        if standardize:
            mean, std = _compute_mean_and_std(sums, point_count * coarse_width)
            scale = 1 / (std + UPSAMPLING_STD_EPSILON)
            run_in_chunks(
                kernels.standardize_rows,
                point_count,
                features,
                level_width,
                mean,
                scale,
                1.0,  # a slope of 1 makes the leaky ReLU the identity
                step=STANDARDIZATION_CHUNK_ROW_COUNT,
            )
        return DenseFeatures(features[None], np)


def _compute_mean_and_std(sums: np.ndarray, value_count: int) -> tuple[float, float]:
    """Return the mean and the unbiased standard deviation, from a sum and a sum of squares."""
    total, square_total = sums[kernels.SUM], sums[kernels.SQUARE_SUM]
    variance = max(square_total - total**2 / value_count, 0) / max(value_count - 1, 1)
    return total / value_count, float(np.sqrt(variance))


def _embed_coordinates(coordinates: np.ndarray, embedding: Embedding) -> np.ndarray:
    """Map (..., 3) to (..., C)."""
    angles = coordinates[..., None] * embedding.frequencies
    angles += embedding.phases
    return np.sin(angles).reshape(*coordinates.shape[:-1], -1)


def _compute_waves(coordinates: np.ndarray) -> np.ndarray:
    """Map (..., 3) to (..., WAVE_COUNT)."""
    return np.stack([np.sin(coordinates), np.cos(coordinates)], -1).reshape(*coordinates.shape[:-1], WAVE_COUNT)


def _compute_offsets(neighborhoods: Neighborhoods) -> np.ndarray:
    """Return the (M, K, 3) scaled offsets of the edges."""
    neighbor_xyz = np.take(neighborhoods.points.clouds.xyz[0], neighborhoods.neighbor_indices[0], axis=0)
    offsets = neighbor_xyz - neighborhoods.centers.clouds.xyz[0, :, None]
    offsets /= neighborhoods.offset_std + DIFFERENCE_STD_EPSILON
    return offsets


def _compute_difference_scale(neighborhoods: Neighborhoods) -> np.ndarray:
    return 1 / (neighborhoods.difference_std + DIFFERENCE_STD_EPSILON)


def _project_points(neighborhoods: Neighborhoods, projection: EdgeProjection) -> tuple[np.ndarray, np.ndarray]:
    """Return the part of an edge that depends only on its neighbor, (N, 2C), and only on its center, (M, 2C).

    The projection is linear, so each point is projected once, and not once for each of its edges.
    """
    scaled_features = neighborhoods.points.features[0] * _compute_difference_scale(neighborhoods)
    neighbor_terms = _multiply(scaled_features, projection.difference_matrix)
    center_terms = _multiply(neighborhoods.centers.features[0], projection.center_matrix)
    center_terms -= np.take(neighbor_terms, neighborhoods.center_indices[0], axis=0)
    return neighbor_terms, center_terms


def _multiply(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return parallel_matmul(rows, matrix, max(MIN_PRODUCT_CHUNK_ROW_COUNT, math.ceil(len(rows) / 2)))
