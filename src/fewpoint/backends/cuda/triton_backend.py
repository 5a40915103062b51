"""The Backend protocol with Triton kernels in place of the PyTorch operations that form edges or loop on the host."""

from typing import NamedTuple

import torch
from torch import Tensor
from triton.runtime import KernelInterface

from fewpoint.backends.cuda import kernels
from fewpoint.backends.cuda.factored_features import Interpolation, InterpolationSums, Moments
from fewpoint.backends.cuda.torch_backend import TorchBackend
from fewpoint.backends.protocol import (
    EDGE_STD_EPSILON,
    LEAKY_RELU_SLOPE,
    UPSAMPLING_STD_EPSILON,
    WAVE_COUNT,
    CloudBatch,
    EdgeProjection,
    Embedding,
    Neighborhoods,
    Neighbors,
)

# Sampling and the neighbor search hold a whole cloud in registers. Larger clouds take the PyTorch operations.
MAX_REGISTER_POINT_COUNT = 16384
MIN_POINT_BLOCK = 128  # smaller clouds share this compiled variant
WARP_SIZE = 32  # threads
MAX_WARP_COUNT = 32
MOMENT_BLOCK = 1024

Grid = tuple[int, ...]


class Tile(NamedTuple):
    """The part of an array that one program computes. The sizes are powers of 2."""

    row_count: int
    column_count: int
    warp_count: int

    def fit_width(self, width: int) -> "Tile":
        """Return the tile with no more columns than `width` needs, and enough rows to give each thread a value."""
        column_count = min(self.column_count, _round_up_to_power_of_2(width))
        return Tile(max(self.row_count, WARP_SIZE * self.warp_count // column_count), column_count, self.warp_count)

    def make_grid(self, cloud_count: int, row_count: int, width: int) -> Grid:
        return -(-row_count // self.row_count), -(-width // self.column_count), cloud_count


class LaunchConfig(NamedTuple):
    """Tile sizes. They change the speed, and the results only by rounding."""

    sampling_points_per_warp: int = 512
    search_points_per_warp: int = 2048
    search_query_count: int = 1
    differences: Tile = Tile(16, 128, 4)
    waves: Tile = Tile(64, 4, 4)
    projected_edges: Tile = Tile(8, 128, 4)
    gated_edges: Tile = Tile(16, 32, 4)
    interpolation: Tile = Tile(16, 128, 4)
    standardization: Tile = Tile(8, 256, 4)


class TritonBackend(TorchBackend):
    def __init__(self, device: torch.device, config: LaunchConfig | None = None) -> None:
        super().__init__(device)
        self.config = config or LaunchConfig()

    def launch(self, kernel: KernelInterface, grid: Grid, *arguments: Tensor | int, **constants: float) -> None:
        """Run a kernel. `constants` holds its compile-time parameters and Triton's options."""
        kernel[grid](*arguments, **constants)

    def sample_farthest_points(self, clouds: CloudBatch, sample_count: int) -> Tensor:
        cloud_count, point_count, _ = clouds.xyz.shape
        if point_count > MAX_REGISTER_POINT_COUNT:
            return super().sample_farthest_points(clouds, sample_count)
        point_block = _round_up_to_power_of_2(max(point_count, MIN_POINT_BLOCK))
        samples = self._allocate(cloud_count, sample_count, dtype=torch.long)
        self.launch(
            kernels.sample_farthest_points,
            (cloud_count,),
            clouds.xyz,
            clouds.point_counts,
            samples,
            point_count,
            sample_count,
            POINT_BLOCK=point_block,
            num_warps=_count_warps(point_block, self.config.sampling_points_per_warp),
            enable_fp_fusion=False,  # a fused multiply-add would break near ties differently from the literal form
        )
        return samples

    def find_neighbors(self, points: CloudBatch, queries: CloudBatch, neighbor_count: int) -> Neighbors:
        cloud_count, point_count, _ = points.xyz.shape
        if point_count > MAX_REGISTER_POINT_COUNT:
            return super().find_neighbors(points, queries, neighbor_count)
        query_count = queries.xyz.shape[1]
        point_block = _round_up_to_power_of_2(max(point_count, MIN_POINT_BLOCK))
        warp_count = _count_warps(point_block, self.config.search_points_per_warp)
        tile = Tile(self.config.search_query_count, point_block, warp_count)
        indices = self._allocate(cloud_count, query_count, neighbor_count, dtype=torch.int32)
        squared_distances = self._allocate(cloud_count, query_count, neighbor_count)
        self._launch_tiles(
            kernels.find_neighbors,
            tile,
            tile.make_grid(cloud_count, query_count, point_count),
            points.xyz,
            points.point_counts,
            queries.xyz,
            queries.point_counts,
            indices,
            squared_distances,
            point_count,
            query_count,
            NEIGHBOR_COUNT=neighbor_count,
            NEIGHBOR_BLOCK=_round_up_to_power_of_2(neighbor_count),
            enable_fp_fusion=False,
        )
        return Neighbors(indices, squared_distances)

    def compute_difference_std(self, values: Tensor, center_values: Tensor, neighbor_indices: Tensor) -> Tensor:
        cloud_count, center_count, width = center_values.shape
        tile = self.config.differences.fit_width(width)
        grid = tile.make_grid(cloud_count, center_count, width)
        partial_sums = self._allocate_partial_sums(grid)
        self._launch_tiles(
            kernels.sum_differences,
            tile,
            grid,
            values,
            center_values,
            neighbor_indices,
            partial_sums,
            values.shape[1],
            center_count,
            WIDTH=width,
            NEIGHBOR_COUNT=neighbor_indices.shape[2],
        )
        return self._reduce_moments(partial_sums).std

    def pool_projected_edges(self, neighborhoods: Neighborhoods, projection: EdgeProjection) -> Tensor:
        projected = neighborhoods.points.features @ projection.difference_matrix
        maxima = neighborhoods.centers.features @ projection.center_matrix  # the kernel overwrites this term
        cloud_count, center_count, width = maxima.shape
        tile = self.config.projected_edges.fit_width(width)
        grid = tile.make_grid(cloud_count, center_count, width)
        partial_sums = self._allocate_partial_sums(grid)
        self._launch_tiles(
            kernels.pool_projected_edges,
            tile,
            grid,
            projected,
            maxima,
            neighborhoods.center_indices,
            neighborhoods.neighbor_indices,
            self._compute_edge_waves(neighborhoods),
            projection.wave_matrix,
            neighborhoods.difference_std,
            partial_sums,
            projected.shape[1],
            center_count,
            neighborhoods.center_indices.stride(0),
            WIDTH=width,
            NEIGHBOR_COUNT=neighborhoods.neighbor_indices.shape[2],
        )
        self._standardize(maxima, self._reduce_moments(partial_sums), EDGE_STD_EPSILON, LEAKY_RELU_SLOPE)
        return maxima

    def pool_gated_edges(self, neighborhoods: Neighborhoods, embedding: Embedding) -> Tensor:
        points, centers = neighborhoods.points, neighborhoods.centers
        cloud_count, center_count, width = centers.features.shape
        tile = self.config.gated_edges.fit_width(2 * width)
        pooled = self._allocate(cloud_count, center_count, 2 * width)
        self._launch_tiles(
            kernels.pool_gated_edges,
            tile,
            tile.make_grid(*pooled.shape),
            points.clouds.xyz,
            points.features,
            centers.clouds.xyz,
            centers.features,
            neighborhoods.neighbor_indices,
            embedding.frequencies,
            embedding.phases,
            neighborhoods.offset_std,
            neighborhoods.difference_std,
            pooled,
            points.features.shape[1],
            center_count,
            WIDTH=width,
            NEIGHBOR_COUNT=neighborhoods.neighbor_indices.shape[2],
        )
        return pooled

    def interpolate(self, values: Tensor, interpolation: Interpolation, out: Tensor, standardize: bool) -> None:
        _, partial_sums = self._launch_interpolation(values, interpolation, out)
        if standardize:
            self._standardize(out, self._reduce_moments(partial_sums), UPSAMPLING_STD_EPSILON, negative_slope=1.0)

    def sum_interpolated(self, values: Tensor, interpolation: Interpolation) -> InterpolationSums:
        tile_row_sums, partial_sums = self._launch_interpolation(values, interpolation, out=None)
        row_sums, row_square_sums = tile_row_sums.sum(1).split(1, dim=2)
        return InterpolationSums(row_sums, row_square_sums, self._reduce_moments(partial_sums))

    def _launch_interpolation(
        self, values: Tensor, interpolation: Interpolation, out: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return `out`, or without one each tile's (B, column tiles, N, 2) row sums; and the partial sums."""
        cloud_count, point_count, neighbor_count = interpolation.indices.shape
        _, coarse_count, width = values.shape
        tile = self.config.interpolation.fit_width(width)
        grid = tile.make_grid(cloud_count, point_count, width)
        destination = self._allocate(cloud_count, grid[1], point_count, 2) if out is None else out
        partial_sums = self._allocate_partial_sums(grid)
        self._launch_tiles(
            kernels.interpolate,
            tile,
            grid,
            values,
            interpolation.indices,
            interpolation.weights,
            destination,
            partial_sums,
            coarse_count,
            point_count,
            WIDTH=width,
            VALUE_STRIDE=_get_row_stride(values),
            OUT_STRIDE=0 if out is None else _get_row_stride(out),
            SUM_ROWS=out is None,
            NEIGHBOR_COUNT=neighbor_count,
        )
        return destination, partial_sums

    def _compute_edge_waves(self, neighborhoods: Neighborhoods) -> Tensor:
        clouds = neighborhoods.points.clouds
        cloud_count, center_count, neighbor_count = neighborhoods.neighbor_indices.shape
        waves = self._allocate(cloud_count, center_count, neighbor_count, WAVE_COUNT)
        self._launch_tiles(
            kernels.compute_edge_waves,
            self.config.waves,
            self.config.waves.make_grid(cloud_count, center_count * neighbor_count, width=3),
            clouds.xyz,
            clouds.xyz if clouds.rgb is None else clouds.rgb,
            neighborhoods.centers.clouds.xyz,
            neighborhoods.neighbor_indices,
            neighborhoods.offset_std,
            waves,
            clouds.xyz.shape[1],
            center_count,
            HAS_COLOR=clouds.rgb is not None,
            NEIGHBOR_COUNT=neighbor_count,
        )
        return waves

    def _reduce_moments(self, partial_sums: Tensor) -> Moments:
        cloud_count, program_count, _ = partial_sums.shape
        moments = Moments(self._allocate(cloud_count), self._allocate(cloud_count))
        self.launch(
            kernels.reduce_moments,
            (cloud_count,),
            partial_sums,
            *moments,
            program_count,
            BLOCK=MOMENT_BLOCK,
            enable_fp_fusion=False,
        )
        return moments

    def _standardize(self, values: Tensor, moments: Moments, epsilon: float, negative_slope: float) -> None:
        _, row_count, width = values.shape
        tile = self.config.standardization.fit_width(width)
        self._launch_tiles(
            kernels.standardize,
            tile,
            tile.make_grid(*values.shape),
            values,
            moments.mean,
            moments.std,
            row_count,
            WIDTH=width,
            ROW_STRIDE=_get_row_stride(values),
            EPSILON=epsilon,
            NEGATIVE_SLOPE=negative_slope,
        )

    def _launch_tiles(
        self,
        kernel: KernelInterface,
        tile: Tile,
        grid: Grid,
        *arguments: Tensor | int,
        enable_fp_fusion: bool = True,
        **constants: float,
    ) -> None:
        self.launch(
            kernel,
            grid,
            *arguments,
            **constants,
            ROW_BLOCK=tile.row_count,
            COLUMN_BLOCK=tile.column_count,
            num_warps=tile.warp_count,
            enable_fp_fusion=enable_fp_fusion,  # always given, because Triton's default differs between versions
        )

    def _allocate(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def _allocate_partial_sums(self, grid: Grid) -> Tensor:
        row_tile_count, column_tile_count, cloud_count = grid
        return self._allocate(cloud_count, row_tile_count * column_tile_count, kernels.PARTIAL_SUM_WIDTH.value)


def _round_up_to_power_of_2(value: int) -> int:
    return 1 << (value - 1).bit_length()


def _count_warps(point_count: int, points_per_warp: int) -> int:
    return max(1, min(point_count // points_per_warp, MAX_WARP_COUNT))


def _get_row_stride(values: Tensor) -> int:
    """Return the stride between the rows of a (B, N, C) array. PyTorch's own is arbitrary where N is 1."""
    return values.stride(1) if values.shape[1] > 1 else values.stride(0)
