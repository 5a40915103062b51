"""The operations that a device must supply to the encoders, and the records that they exchange.

Shapes use these letters: B clouds, N points, M centers, K neighbors, C feature channels.

Clouds of different sizes share a batch by padding. The rows of a cloud from `point_counts[cloud]` on are padding: they
hold finite values, and never influence the other rows. A neighbor index of MISSING_NEIGHBOR marks an absent neighbor,
in a padding row or where a cloud has fewer than K points. Every mean and standard deviation is one scalar per cloud,
over all of its entries, and the standard deviation is the unbiased one.
"""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

# A NumPy array on the CPU back end, and a PyTorch tensor on the others. A union cannot express that the operands of an
# expression are of the same library, and PyTorch is optional.
DeviceArray: TypeAlias = Any
Result = TypeVar("Result")

MISSING_NEIGHBOR = -1
WAVE_COUNT = 6  # the sine and the cosine of three coordinates

# The constants of the released encoders.
DIFFERENCE_STD_EPSILON = 1e-5
EDGE_STD_EPSILON = 1e-6
UPSAMPLING_STD_EPSILON = 1e-5
SQUARED_DISTANCE_EPSILON = 1e-8
LEAKY_RELU_SLOPE = 0.1
BATCH_NORM_STD = (1 + 1e-5) ** 0.5  # of an untrained batch normalization layer in evaluation mode


class CloudBatch(NamedTuple):
    xyz: DeviceArray  # (B, N, 3) float32
    rgb: DeviceArray | None  # (B, N, 3) float32 in 0..1
    point_counts: DeviceArray  # (B,) int32

    def select(self, cloud_slice: slice, point_count: int | None = None) -> "CloudBatch":
        """Return views of the clouds in `cloud_slice`, cut to their first `point_count` rows if that is given."""
        rows = cloud_slice, slice(point_count)
        return CloudBatch(self.xyz[rows], None if self.rgb is None else self.rgb[rows], self.point_counts[cloud_slice])


class Level(NamedTuple):
    """One resolution of an encoder's hierarchy."""

    clouds: CloudBatch
    features: DeviceArray  # (B, N, C) float32


class Neighbors(NamedTuple):
    """The nearest points of each query, in no particular order."""

    indices: DeviceArray  # (B, M, K), or MISSING_NEIGHBOR
    squared_distances: DeviceArray  # (B, M, K), infinite for a missing neighbor


class Neighborhoods(NamedTuple):
    """The input of a stage. An edge joins a center i to one of its neighbors j among the points.

    Its offset is (xyz[j] - xyz[i]) / (offset_std + DIFFERENCE_STD_EPSILON), and its difference is
    (features[j] - features[i]) / (difference_std + DIFFERENCE_STD_EPSILON).
    """

    points: Level
    centers: Level  # the rows `center_indices` of `points`
    center_indices: DeviceArray  # (B, M)
    neighbor_indices: DeviceArray  # (B, M, K)
    offset_std: DeviceArray  # (B,)
    difference_std: DeviceArray  # (B,)


class Embedding(NamedTuple):
    """A sinusoidal embedding of width C: sin(coordinate * frequencies + phases) for x, then y, then z."""

    frequencies: DeviceArray  # (C / 3,)
    phases: DeviceArray  # (C / 3,)


class EdgeProjection(NamedTuple):
    """Seg-NN's projection matrix, split by the part of an edge that each piece multiplies."""

    difference_matrix: DeviceArray  # (C, 2C)
    center_matrix: DeviceArray  # (C, 2C)
    wave_matrix: DeviceArray  # (WAVE_COUNT, 2C), for (sin x, cos x, sin y, cos y, sin z, cos z)


class PointFeatures(Protocol):
    """A (B, N, C) array of features, which a back end may hold in a factored form."""

    @property
    def point_count(self) -> int:
        """N, padding included."""

    def to_dense(self) -> DeviceArray:
        """Return the (B, N, C) array."""

    def compute_dot_products(self, vectors: DeviceArray) -> DeviceArray:
        """Return the (B, N, V) dot products of the rows with (B or 1, V, C) `vectors`."""

    def compute_squared_norms(self) -> DeviceArray:
        """Return the (B, N, 1) squared lengths of the rows."""

    def sum_rows(self, weights: DeviceArray) -> DeviceArray:
        """Return the (B, V, C) sums of the rows under (B, V, N) `weights`, which must be 0 for padding."""

    def split_levels(self, level_widths: Sequence[int]) -> "Sequence[PointFeatures]":
        """Return the columns of each level, finest first."""


class Backend(Protocol):
    """The array operations of one device."""

    def __hash__(self) -> int:
        """Constants on the device are cached for each back end."""

    @property
    def array_module(self) -> ModuleType:
        """`numpy` or `torch`, for the functions that have the same name in both."""

    def is_device_tensor(self, values: object) -> bool:
        """Return whether `values` is a PyTorch tensor that this back end can use without a copy."""

    def to_device(self, array: np.ndarray) -> DeviceArray: ...

    def to_numpy(self, array: DeviceArray) -> np.ndarray: ...

    def get_batch_size(self, bytes_per_cloud: int) -> int:
        """Return the largest number of clouds in a batch."""

    def map_batches(
        self, function: Callable[[CloudBatch, slice], Result], clouds: CloudBatch, bytes_per_cloud: int
    ) -> list[Result]:
        """Return function(batch, its slice of `clouds`) for consecutive batches of a size that suits the device.

        The operations below take only batches from this method. A batch may have lost some of its padding.
        """

    def concatenate_batches(self, outputs: Sequence[DeviceArray]) -> DeviceArray:
        """Join the outputs of `map_batches` along axis 0, and pad axis 1 to the longest."""

    def embed(self, weighted_inputs: Sequence[tuple[float, DeviceArray]], embedding: Embedding) -> DeviceArray:
        """Return the (B, N, C) weighted sum of the embeddings of (B, N, 3) inputs."""

    def sample_farthest_points(self, clouds: CloudBatch, sample_count: int) -> DeviceArray:
        """Return (B, sample_count) indices by farthest point sampling from point 0. Ties go to the lowest index."""

    def make_prefix_indices(self, clouds: CloudBatch, sample_count: int) -> DeviceArray:
        """Return (B, sample_count) indices that count from 0 in each cloud."""

    def gather_rows(self, values: DeviceArray, indices: DeviceArray) -> DeviceArray:
        """Return the (B, M, C) rows of (B, N, C) `values` at (B, M) `indices`."""

    def find_neighbors(self, points: CloudBatch, queries: CloudBatch, neighbor_count: int) -> Neighbors:
        """Return the nearest `points` of each query. Ties go to the lowest index."""

    def compute_difference_std(
        self, values: DeviceArray, center_values: DeviceArray, neighbor_indices: DeviceArray
    ) -> DeviceArray:
        """Return the (B,) standard deviation of values[j] - center_values[i] over all edges and columns."""

    def pool_projected_edges(self, neighborhoods: Neighborhoods, projection: EdgeProjection) -> DeviceArray:
        """Return the (B, M, 2C) output of a Seg-NN stage.

        An edge is difference @ difference_matrix + features[i] @ center_matrix + waves @ wave_matrix, where the waves
        are those of the offset plus those of rgb[j]. The edges are standardized, and each center keeps the maximum over
        its edges, through a leaky ReLU.
        """

    def pool_gated_edges(self, neighborhoods: Neighborhoods, embedding: Embedding) -> DeviceArray:
        """Return the (B, M, 2C) output of a Point-NN stage.

        An edge is ([difference, features[i]] + gate) * gate, where the gate is the embedding of the offset. Each center
        keeps (maximum + mean) / BATCH_NORM_STD over its edges, through a GELU.
        """

    def pool_points(self, level: Level) -> DeviceArray:
        """Return the (B, 2, C) maximum and mean of the features over each cloud's points."""

    def upsample(
        self, level: Level, coarse_features: DeviceArray, neighbors: Neighbors, standardize: bool
    ) -> PointFeatures:
        """Return the features of `level`, followed by `coarse_features` interpolated by inverse squared distance.

        With `standardize`, the interpolated columns have mean 0 and standard deviation 1 in each cloud.
        """
