"""What the train-free encoders share: a hierarchy that halves the points, and the upsampling back to all of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from fewpoint.backends.dense_features import DenseFeatures, make_consecutive_slices
from fewpoint.backends.protocol import (
    WAVE_COUNT,
    Backend,
    CloudBatch,
    DeviceArray,
    Embedding,
    Level,
    Neighborhoods,
    PointFeatures,
)
from fewpoint.backends.selection import get_backend
from fewpoint.core.errors import FewpointError
from fewpoint.features.encoders.inputs import prepare_input

FREQUENCY_RANGE = 1000  # the embedding's frequencies fall from `scale` toward `scale` / FREQUENCY_RANGE
BYTES_PER_OUTPUT_VALUE = 12  # an upper bound on the working memory: the output, the levels and their upsampled forms


@dataclass(kw_only=True)
class Encoder(ABC):
    """A stage halves the points and doubles the width. Subclasses define the first level and the pooling of a stage.

    width: the number of features at the first level, a multiple of 6.
    stages: the number of stages.
    scale: the highest frequency of the embedding, in radians per unit of length.
    neighbours: the number of points that each center pools.
    upsampling: the number of coarser points that each point interpolates.
    device: "cpu", "cuda" or "cuda:N".
    """

    width: int
    stages: int
    scale: float
    neighbours: int
    upsampling: int
    device: str = "cpu"

    @property
    @abstractmethod
    def standardizes_upsampled(self) -> bool: ...

    @property
    def backend(self) -> Backend:
        return get_backend(self.device)

    @property
    def level_widths(self) -> list[int]:
        """The number of output columns of each level, finest first."""
        return [self.width << stage for stage in range(self.stages + 1)]

    @property
    def level_slices(self) -> list[slice]:
        return make_consecutive_slices(self.level_widths)

    @property
    def output_width(self) -> int:
        return sum(self.level_widths)

    def encode(self, xyz: ArrayLike, rgb: ArrayLike | None = None) -> DeviceArray:
        """Return (n, output_width) float32 features of a cloud (n, 3), or (batch, n, output_width) of a batch.

        Positions are used as they are, so shift them near the origin first. The clouds of a batch do not affect each
        other. A tensor on the encoder's GPU gives a tensor there, and any other input a NumPy array.
        """
        return self._map_input(lambda levels: self._upsample(levels).to_dense(), xyz, rgb)

    def pool(self, xyz: ArrayLike, rgb: ArrayLike | None = None) -> DeviceArray:
        """Return (2, output_width) for each cloud: the maximum and the mean of each level, finest first.

        The inputs are as for `encode`.
        """

        def pool_levels(levels: list[Level]) -> DeviceArray:
            return self.backend.array_module.concatenate([self.backend.pool_points(level) for level in levels], 2)

        return self._map_input(pool_levels, xyz, rgb)

    def map_features(
        self,
        function: Callable[[PointFeatures, slice], DeviceArray],
        clouds: CloudBatch,
        extra_bytes_per_point: int = 0,
    ) -> DeviceArray:
        """Apply function(features of a batch, its slice of `clouds`), and join the outputs on the device.

        The features of all clouds are never held at once. `extra_bytes_per_point` is the memory that `function` needs.
        """
        self._check_settings()
        outputs = self.backend.map_batches(
            lambda batch, cloud_slice: function(self._upsample(self._compute_levels(batch)), cloud_slice),
            clouds,
            self.estimate_memory(clouds.xyz.shape[1], extra_bytes_per_point),
        )
        return self.backend.concatenate_batches(outputs)

    def estimate_memory(self, point_count: int, extra_bytes_per_point: int = 0) -> int:
        """Return the bytes needed to encode one cloud."""
        return point_count * (BYTES_PER_OUTPUT_VALUE * self.output_width + extra_bytes_per_point)

    @abstractmethod
    def _embed_points(self, clouds: CloudBatch) -> DeviceArray:
        """Return the (B, N, width) features of the first level."""

    @abstractmethod
    def _pool_neighborhoods(self, neighborhoods: Neighborhoods, output_width: int) -> DeviceArray:
        """Return the (B, M, output_width) features of a stage's centers."""

    def _get_embedding(self, width: int) -> Embedding:
        return _create_embedding(self.backend, width, self.scale)

    def _check_settings(self) -> None:
        if self.width < WAVE_COUNT or self.width % WAVE_COUNT:
            raise FewpointError(f"width: expected a positive multiple of {WAVE_COUNT}, got {self.width}.")
        for name, minimum in (("stages", 0), ("neighbours", 1), ("upsampling", 1)):
            if getattr(self, name) < minimum:
                raise FewpointError(f"{name}: expected at least {minimum}, got {getattr(self, name)}.")

    def _map_input(
        self, function: Callable[[list[Level]], DeviceArray], xyz: ArrayLike, rgb: ArrayLike | None
    ) -> DeviceArray:
        """Apply `function` to the levels of a user's input, and return its output in the form of that input."""
        self._check_settings()
        backend = self.backend
        clouds, is_single_cloud = prepare_input(backend, xyz, rgb)
        returns_tensor = backend.is_device_tensor(xyz)

        def process_batch(batch: CloudBatch, _: slice) -> DeviceArray:
            output = function(self._compute_levels(batch))
            return output if returns_tensor else backend.to_numpy(output)

        outputs = backend.map_batches(process_batch, clouds, self.estimate_memory(clouds.xyz.shape[1]))
        array_module = backend.array_module if returns_tensor else np
        output = outputs[0] if len(outputs) == 1 else array_module.concatenate(outputs)
        return output[0] if is_single_cloud else output

    def _compute_levels(self, clouds: CloudBatch) -> list[Level]:
        levels = [Level(clouds, self._embed_points(clouds))]
        for stage, output_width in enumerate(self.level_widths[1:]):
            neighborhoods = self._group_points(levels[-1], is_sampled=stage > 0)
            levels.append(Level(neighborhoods.centers.clouds, self._pool_neighborhoods(neighborhoods, output_width)))
        return levels

    def _group_points(self, points: Level, is_sampled: bool) -> Neighborhoods:
        """Choose half of the points as centers, and find the neighbors of each."""
        backend = self.backend
        clouds = points.clouds
        # Points that are already in the order of farthest point sampling would be sampled in that order again.
        select_centers = backend.make_prefix_indices if is_sampled else backend.sample_farthest_points
        center_indices = select_centers(clouds, max(clouds.xyz.shape[1] // 2, 1))
        center_clouds = CloudBatch(
            backend.gather_rows(clouds.xyz, center_indices),
            None if clouds.rgb is None else backend.gather_rows(clouds.rgb, center_indices),
            (clouds.point_counts // 2).clip(1),
        )
        center_features = backend.gather_rows(points.features, center_indices)
        neighbor_indices = backend.find_neighbors(clouds, center_clouds, self.neighbours).indices
        return Neighborhoods(
            points,
            Level(center_clouds, center_features),
            center_indices,
            neighbor_indices,
            offset_std=backend.compute_difference_std(clouds.xyz, center_clouds.xyz, neighbor_indices),
            difference_std=backend.compute_difference_std(points.features, center_features, neighbor_indices),
        )

    def _upsample(self, levels: list[Level]) -> PointFeatures:
        """Interpolate the features of all levels to the points of the first."""
        backend = self.backend
        features: PointFeatures = DenseFeatures(levels[-1].features, backend.array_module)
        for coarse, fine in pairwise(reversed(levels)):
            neighbors = backend.find_neighbors(coarse.clouds, fine.clouds, self.upsampling)
            features = backend.upsample(fine, features.to_dense(), neighbors, self.standardizes_upsampled)
        return features


@lru_cache(32)
def _create_embedding(backend: Backend, width: int, scale: float) -> Embedding:
    frequency_count = width // WAVE_COUNT
    return make_embedding(backend, scale / FREQUENCY_RANGE ** (np.arange(frequency_count) / frequency_count))


def make_embedding(backend: Backend, frequencies: np.ndarray) -> Embedding:
    """Each frequency appears twice: as a sine, and with a phase of a quarter turn as a cosine."""
    phases = np.tile(np.array([0, np.pi / 2], np.float32), len(frequencies))
    return Embedding(backend.to_device(frequencies.repeat(2).astype(np.float32)), backend.to_device(phases))
