"""Covariance features and attribute statistics of the spherical neighborhood of each voxel, at doubling scales.

At scale s, voxels have size 2ˢ and a neighborhood has a radius of two voxels. A neighbor's weight is 1 up to a squared
distance of half the squared radius, and falls linearly in the squared distance to 0 at the radius.

Array layouts:

    means               (voxel_count, 9) float32: x, y, z, then ATTRIBUTE_NAMES in 0..1
    planes              (voxel_count, PLANE_COLUMN_COUNT) float32: the neighborhood's centroid, then its unit normal
    quantized_features  (voxel_count, FEATURE_COUNT) uint8: SHAPE_FEATURE_NAMES, the means of ATTRIBUTE_NAMES, the
                        deviations of DEVIATION_ATTRIBUTE_NAMES (all 0..1 as 0..255), then the number of voxels
"""

from typing import NamedTuple

import numpy as np
from numpy import float32

from fewpoint.core.jit import inline_kernel, kernel
from fewpoint.core.parallel import run_in_chunks
from fewpoint.geometry.eigen import compute_eigenvalues, compute_eigenvector
from fewpoint.geometry.voxel_grid import CHILD_COUNT, DIRECTION_COUNT, VoxelGrid

# Numba invalidates a cached kernel only when the kernel's own file changes, and this file inlines eigen.py. A test
# keeps this CRC-32 of eigen.py current, so that a change there is also a change here.
EIGEN_SOURCE_CHECKSUM = 0x401B0B70

# These names are stored in models.
SHAPE_FEATURE_NAMES = ("linearity", "planarity", "scatter", "normal", "axis", "spread", "density")
ATTRIBUTE_NAMES = ("brightness", "red-green", "yellow-blue", "intensity", "several echoes", "early echo")
DEVIATION_ATTRIBUTE_NAMES = ("brightness", "intensity")

NEAREST_NEIGHBOR_COUNT = 6
MIN_NEIGHBORHOOD_SIZE = 3  # fewer voxels define no plane, and inherit the features of the next coarser scale
RADIUS_IN_VOXELS = 2.0

# Columns of `means`.
FIRST_ATTRIBUTE = 3
_BRIGHTNESS, _RED_GREEN, _YELLOW_BLUE, _INTENSITY, _MULTIPLE_RETURNS, _EARLY_RETURN = range(FIRST_ATTRIBUTE, 9)

# Columns of `planes`.
PLANE_COLUMN_COUNT = 6
CENTROID_X, CENTROID_Y, CENTROID_Z, NORMAL_X, NORMAL_Y, NORMAL_Z = range(PLANE_COLUMN_COUNT)

# Columns of `quantized_features`.
_DENSITY_COLUMN = SHAPE_FEATURE_NAMES.index("density")
FIRST_MEAN_COLUMN = len(SHAPE_FEATURE_NAMES)
SIZE_COLUMN = FIRST_MEAN_COLUMN + len(ATTRIBUTE_NAMES) + len(DEVIATION_ATTRIBUTE_NAMES)
FEATURE_COUNT = SIZE_COLUMN + 1

MAX_BYTE = float32(255)
_Z_DEVIATION_GAIN = float32(1.4)  # fills 0..1 with the standard deviation of z, in radii
_DENSITY_DIVISOR = float32(6)  # fills 0..1 with the square root of the total weight
_EPSILON = float32(1e-12)

# A coarse voxel has full weight once it holds this fraction of the finest voxels of a plane through it.
_FULL_WEIGHT_OCCUPANCY = 1 / 16
_FIRST_WEIGHTED_SCALE = 3

# The candidates of a voxel are the children of the 27 voxels around its parent. Their x, y and z are three rows of one
# flat buffer, each padded so that vector loops may run past the last candidate.
_DISTANCE_LANES = 8
_RANK_LANES = 16
_CANDIDATE_CAPACITY = DIRECTION_COUNT * CHILD_COUNT + _RANK_LANES
_CANDIDATE_Y, _CANDIDATE_Z = _CANDIDATE_CAPACITY, 2 * _CANDIDATE_CAPACITY

# A sort key is a uint32: the high 24 bits of the float32 squared distance, then 8 bits of candidate index.
_KEY_DISTANCE_MASK = 0xFFFFFF00
_KEY_CANDIDATE_MASK = 0x000000FF
_MAX_KEY = 0xFFFFFFFF

# A batch is a flat float32 buffer of 22 rows with one column per voxel, and the constants below are row offsets. The
# row length is a compile-time constant so that the compiler can prove that rows do not overlap, and vectorizes.
_BATCH_FLUSH_SIZE = 256
_BATCH_CAPACITY = _BATCH_FLUSH_SIZE + 2 * CHILD_COUNT
_BATCH_LENGTH = 22 * _BATCH_CAPACITY
_ROWS = range(0, _BATCH_LENGTH, _BATCH_CAPACITY)
# Before `_convert_sums_to_features`: weighted sums of offsets in radii, of attributes, and of squared attributes.
_WEIGHT, _SUM_X, _SUM_Y, _SUM_Z, _SUM_XX, _SUM_YY, _SUM_ZZ, _SUM_XY, _SUM_XZ, _SUM_YZ = _ROWS[:10]
_FIRST_ATTRIBUTE_ROW, _ROW_COUNT = 14, len(_ROWS)
# After it: the columns of `planes`, then those of `quantized_features` in 0..1.
_OFFSET_X, _OFFSET_Y, _OFFSET_Z, _NORMAL_X, _NORMAL_Y, _NORMAL_Z = _ROWS[1:7]
_LINEARITY, _PLANARITY, _SCATTER, _NORMAL_VERTICALITY, _AXIS_VERTICALITY, _Z_DEVIATION, _DENSITY = _ROWS[7:14]
_MEAN_BRIGHTNESS, _, _, _MEAN_INTENSITY, _, _, _BRIGHTNESS_DEVIATION, _INTENSITY_DEVIATION = _ROWS[14:]


class CovarianceFeatures(NamedTuple):
    """The neighborhoods of all voxels of one scale. The module's docstring has the layouts."""

    planes: np.ndarray
    quantized_features: np.ndarray

    @property
    def normals(self) -> np.ndarray:
        """(voxel_count, 3) unit normals with z ≥ 0."""
        return self.planes[:, NORMAL_X:]


class CovariancePyramid(NamedTuple):
    """The neighborhoods at every scale, and the neighbor graph of the finest."""

    scales: list[CovarianceFeatures]  # finest first
    neighbor_indices: np.ndarray  # (voxel_count, NEAREST_NEIGHBOR_COUNT) int32, nearest first; may be out of range


@inline_kernel
def _convert_sums_to_features(batch: np.ndarray, voxel_count: int) -> None:
    """Replace the sums in the first `voxel_count` columns of `batch` with planes and features."""
    zero = float32(0)
    for i in range(voxel_count):
        weight = batch[_WEIGHT + i]
        inverse_weight = float32(1) / (weight + _EPSILON)
        x = batch[_SUM_X + i] * inverse_weight
        y = batch[_SUM_Y + i] * inverse_weight
        z = batch[_SUM_Z + i] * inverse_weight
        xx = batch[_SUM_XX + i] * inverse_weight - x * x
        yy = batch[_SUM_YY + i] * inverse_weight - y * y
        zz = batch[_SUM_ZZ + i] * inverse_weight - z * z
        xy = batch[_SUM_XY + i] * inverse_weight - x * y
        xz = batch[_SUM_XZ + i] * inverse_weight - x * z
        yz = batch[_SUM_YZ + i] * inverse_weight - y * z
        largest, middle, smallest = compute_eigenvalues(xx, yy, zz, xy, xz, yz)
        sigma1 = np.sqrt(max(largest, _EPSILON))
        sigma2 = np.sqrt(max(middle, zero))
        sigma3 = np.sqrt(max(smallest, zero))
        normal_x, normal_y, normal_z = compute_eigenvector(xx, yy, zz, xy, xz, yz, smallest)
        batch[_OFFSET_X + i], batch[_OFFSET_Y + i], batch[_OFFSET_Z + i] = x, y, z
        batch[_NORMAL_X + i], batch[_NORMAL_Y + i], batch[_NORMAL_Z + i] = normal_x, normal_y, normal_z
        linearity, planarity, scatter = (sigma1 - sigma2) / sigma1, (sigma2 - sigma3) / sigma1, sigma3 / sigma1
        batch[_LINEARITY + i], batch[_PLANARITY + i], batch[_SCATTER + i] = linearity, planarity, scatter
        batch[_NORMAL_VERTICALITY + i] = normal_z
        axis_z = compute_eigenvector(xx, yy, zz, xy, xz, yz, largest)[2]
        batch[_AXIS_VERTICALITY + i] = axis_z * (sigma1 - sigma2) / sigma1  # the axis is stable only on linear shapes
        z_deviation = np.sqrt(max(zz, zero)) * _Z_DEVIATION_GAIN
        density = np.sqrt(weight) / _DENSITY_DIVISOR
        batch[_Z_DEVIATION + i], batch[_DENSITY + i] = z_deviation, density
        for row in range(_FIRST_ATTRIBUTE_ROW, _ROW_COUNT):
            batch[row * _BATCH_CAPACITY + i] *= inverse_weight
        # √(2σ) fills 0..1, and keeps small deviations apart after quantization.
        variance = batch[_BRIGHTNESS_DEVIATION + i] - batch[_MEAN_BRIGHTNESS + i] * batch[_MEAN_BRIGHTNESS + i]
        batch[_BRIGHTNESS_DEVIATION + i] = np.sqrt(float32(2) * np.sqrt(max(zero, variance)))
        variance = batch[_INTENSITY_DEVIATION + i] - batch[_MEAN_INTENSITY + i] * batch[_MEAN_INTENSITY + i]
        batch[_INTENSITY_DEVIATION + i] = np.sqrt(float32(2) * np.sqrt(max(zero, variance)))


@kernel
def _compute_neighborhoods(
    start: int,
    stop: int,
    means: np.ndarray,
    voxel_weights: np.ndarray,
    child_offsets: np.ndarray,
    parent_neighbors: np.ndarray,
    radius: float,
    parent_features: CovarianceFeatures,
    out: CovarianceFeatures,
    nearest_neighbors: np.ndarray,
) -> None:
    """Fill `out` and `nearest_neighbors` for the children of the parent voxels in start..stop.

    `child_offsets` and `parent_neighbors` are the parent grid's `offsets` and `neighbor_indices`. `parent_features` is
    empty at the coarsest scale, and `nearest_neighbors` at all but the finest. Casts to uint64 omit Numba's handling of
    negative indices.
    """
    planes, features = out
    parent_planes, parent_quantized_features = parent_features
    inverse_radius = float32(1 / radius)
    batch = np.empty(_BATCH_LENGTH, float32)
    batch_parents = np.empty(_BATCH_CAPACITY, np.uint32)
    neighborhood_sizes = np.empty(_BATCH_CAPACITY, np.int32)
    candidates = np.empty(_CANDIDATE_CAPACITY, np.uint32)
    candidate_xyz = np.empty(3 * _CANDIDATE_CAPACITY, float32)
    squared_distances = np.empty(_CANDIDATE_CAPACITY, float32)
    sort_keys = np.empty(_CANDIDATE_CAPACITY, np.uint32)
    voxels_by_rank = np.empty(NEAREST_NEIGHBOR_COUNT + 2, np.uint32)  # the voxel, its neighbors, and a discard slot
    distance_bits = squared_distances.view(np.uint32)
    batch_size = np.int64(0)  # a literal would compile `_convert_sums_to_features` a second time
    batch_start = child_offsets[start]
    for parent in range(start, stop):
        # Collect the candidates, which all children of this parent share.
        candidate_count = 0
        for direction in range(DIRECTION_COUNT):
            adjacent = parent_neighbors[parent, direction]
            if adjacent >= 0:
                for slot in range(CHILD_COUNT):  # a fixed trip count needs no branch; the surplus is overwritten
                    candidates[np.uint64(candidate_count + slot)] = child_offsets[adjacent] + slot
                candidate_count += child_offsets[adjacent + 1] - child_offsets[adjacent]
        for j in range(candidate_count):
            x, y, z = means[candidates[j], 0], means[candidates[j], 1], means[candidates[j], 2]
            candidate_xyz[j], candidate_xyz[_CANDIDATE_Y + j], candidate_xyz[_CANDIDATE_Z + j] = x, y, z

        for voxel in range(child_offsets[parent], child_offsets[parent + 1]):
            # Select the candidates within the radius.
            center_x, center_y, center_z = means[voxel, 0], means[voxel, 1], means[voxel, 2]
            size = 0
            for j in range((candidate_count + (_DISTANCE_LANES - 1)) & -_DISTANCE_LANES):
                x = (candidate_xyz[j] - center_x) * inverse_radius
                y = (candidate_xyz[_CANDIDATE_Y + j] - center_y) * inverse_radius
                z = (candidate_xyz[_CANDIDATE_Z + j] - center_z) * inverse_radius
                squared_distances[j] = x * x + y * y + z * z
            for j in range(candidate_count):
                sort_keys[np.uint64(size)] = (distance_bits[j] & _KEY_DISTANCE_MASK) | j
                size += squared_distances[j] < 1

            # Accumulate their weighted sums in scalars, which stay in registers.
            total_weight = sum_x = sum_y = sum_z = xx = yy = zz = xy = xz = yz = float32(0)
            brightness = red_green = yellow_blue = intensity = multiple_returns = early_return = float32(0)
            brightness_squares = intensity_squares = float32(0)
            for k in range(size):
                j = sort_keys[k] & _KEY_CANDIDATE_MASK
                neighbor = candidates[j]
                weight = min(float32(1), float32(2) - float32(2) * squared_distances[j]) * voxel_weights[neighbor]
                x = (means[neighbor, 0] - center_x) * inverse_radius
                y = (means[neighbor, 1] - center_y) * inverse_radius
                z = (means[neighbor, 2] - center_z) * inverse_radius
                total_weight = total_weight + weight
                sum_x, sum_y, sum_z = sum_x + weight * x, sum_y + weight * y, sum_z + weight * z
                xx, yy, zz = xx + weight * x * x, yy + weight * y * y, zz + weight * z * z
                xy, xz, yz = xy + weight * x * y, xz + weight * x * z, yz + weight * y * z
                brightness = brightness + weight * means[neighbor, _BRIGHTNESS]
                red_green = red_green + weight * means[neighbor, _RED_GREEN]
                yellow_blue = yellow_blue + weight * means[neighbor, _YELLOW_BLUE]
                intensity = intensity + weight * means[neighbor, _INTENSITY]
                multiple_returns = multiple_returns + weight * means[neighbor, _MULTIPLE_RETURNS]
                early_return = early_return + weight * means[neighbor, _EARLY_RETURN]
                brightness_squares = (
                    brightness_squares + weight * means[neighbor, _BRIGHTNESS] * means[neighbor, _BRIGHTNESS]
                )
                intensity_squares = (
                    intensity_squares + weight * means[neighbor, _INTENSITY] * means[neighbor, _INTENSITY]
                )
            for row, value in enumerate((total_weight, sum_x, sum_y, sum_z, xx, yy, zz, xy, xz, yz)):
                batch[np.uint64(row * _BATCH_CAPACITY + batch_size)] = value
            attribute_sums = (
                brightness,
                red_green,
                yellow_blue,
                intensity,
                multiple_returns,
                early_return,
                brightness_squares,
                intensity_squares,
            )
            for row, value in enumerate(attribute_sums):
                batch[np.uint64((_FIRST_ATTRIBUTE_ROW + row) * _BATCH_CAPACITY + batch_size)] = value
            batch_parents[batch_size] = parent
            neighborhood_sizes[batch_size] = size
            batch_size += 1

            # Rank the neighbors by counting smaller keys, which has no branch to mispredict.
            if len(nearest_neighbors):
                for slot in range(NEAREST_NEIGHBOR_COUNT):  # pad with the voxels at ±3, ±2 and ±1 in Morton order
                    morton_offset = (NEAREST_NEIGHBOR_COUNT // 2 - slot // 2) * (1 - slot % 2 * 2)
                    nearest_neighbors[voxel, slot] = voxel + morton_offset
                for k in range(_RANK_LANES):
                    sort_keys[np.uint64(size + k)] = _MAX_KEY
                for k in range(size):
                    rank = 0
                    for first_lane in range(0, size, _RANK_LANES):
                        for lane in range(_RANK_LANES):
                            rank += sort_keys[np.uint64(first_lane + lane)] < sort_keys[k]
                    neighbor = candidates[sort_keys[k] & _KEY_CANDIDATE_MASK]
                    voxels_by_rank[np.uint64(min(rank, NEAREST_NEIGHBOR_COUNT + 1))] = neighbor
                for slot in range(min(NEAREST_NEIGHBOR_COUNT, size - 1)):
                    nearest_neighbors[voxel, slot] = voxels_by_rank[slot + 1]

        # Solve the batch, and quantize it into the output.
        if batch_size > _BATCH_FLUSH_SIZE or parent + 1 == stop:
            _convert_sums_to_features(batch, batch_size)
            for i in range(batch_size):
                target = np.uint64(batch_start + i)
                if neighborhood_sizes[i] < MIN_NEIGHBORHOOD_SIZE and len(parent_planes):
                    for column in range(PLANE_COLUMN_COUNT):
                        planes[target, column] = parent_planes[batch_parents[i], column]
                    for column in range(FEATURE_COUNT):
                        features[target, column] = parent_quantized_features[batch_parents[i], column]
                    features[target, _DENSITY_COLUMN] = min(MAX_BYTE, batch[_DENSITY + i] * MAX_BYTE)
                else:
                    for axis in range(3):
                        offset = batch[_OFFSET_X + axis * _BATCH_CAPACITY + i]
                        planes[target, CENTROID_X + axis] = means[target, axis] + offset * float32(radius)
                        planes[target, NORMAL_X + axis] = batch[_NORMAL_X + axis * _BATCH_CAPACITY + i]
                    for column in range(SIZE_COLUMN):
                        feature = batch[_LINEARITY + column * _BATCH_CAPACITY + i]
                        features[target, column] = np.int32(min(MAX_BYTE, feature * MAX_BYTE + float32(0.5)))
                features[target, SIZE_COLUMN] = neighborhood_sizes[i]
            batch_start = batch_start + batch_size
            batch_size = np.int64(0)


def _allocate_features(voxel_count: int) -> CovarianceFeatures:
    return CovarianceFeatures(
        np.empty((voxel_count, PLANE_COLUMN_COUNT), float32), np.empty((voxel_count, FEATURE_COUNT), np.uint8)
    )


def _compute_voxel_weights(finest_grid: VoxelGrid, scale: int, voxel_count: int) -> np.ndarray:
    """Return a weight in 0..1 for each voxel of `scale`, so that an outlier does not count as a full coarse voxel."""
    if scale < _FIRST_WEIGHTED_SCALE:
        return np.ones(voxel_count, float32)
    descendant_counts = np.diff(finest_grid.get_ancestor_offsets(scale))
    return np.minimum(descendant_counts / float32(4**scale * _FULL_WEIGHT_OCCUPANCY), 1, dtype=float32)


def compute_covariance_features(voxel_grid: VoxelGrid, scale_count: int) -> CovariancePyramid:
    """Describe the neighborhoods at `scale_count` scales. The voxels have size 1 and the nine columns of `means`."""
    grids = voxel_grid.build_pyramid(scale_count + 1)
    scales: list[CovarianceFeatures] = []
    for scale in reversed(range(scale_count)):  # coarse to fine, because small neighborhoods inherit from their parent
        grid, parent_grid = grids[scale], grids[scale + 1]
        features = _allocate_features(len(grid))
        nearest_neighbors = np.empty((len(grid) if scale == 0 else 0, NEAREST_NEIGHBOR_COUNT), np.int32)
        run_in_chunks(
            _compute_neighborhoods,
            len(parent_grid),
            grid.means,
            _compute_voxel_weights(voxel_grid, scale, len(grid)),
            parent_grid.offsets,
            parent_grid.neighbor_indices,
            RADIUS_IN_VOXELS * 2**scale,
            scales[0] if scales else _allocate_features(0),
            features,
            nearest_neighbors,
            step=4096,
        )
        scales.insert(0, features)
    return CovariancePyramid(scales, nearest_neighbors)
