"""The Seg-NN encoder (Zhu et al. 2024), as its authors released it, with statistics taken per cloud."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from fewpoint.backends.protocol import WAVE_COUNT, Backend, CloudBatch, DeviceArray, EdgeProjection, Neighborhoods
from fewpoint.core.errors import FewpointError
from fewpoint.features.encoders.base import Encoder

POSITION_WEIGHT = 0.8
COLOR_WEIGHT = 0.2
EDGE_TERM_COUNT = 3  # an edge is the mean of its features, its offset's waves and its color's waves
QUEST_ENCODER_OPTIONS: dict[str, Any] = {"width": 60, "upsampling": 10}

UNIT_VARIANCE_SAMPLERS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "gaussian": lambda rng, count: rng.standard_normal(count),
    "laplace": lambda rng, count: rng.laplace(0, 0.5**0.5, count),
    "uniform": lambda rng, count: rng.uniform(-(3**0.5), 3**0.5, count),
}


@dataclass(kw_only=True)
class SegNNEncoder(Encoder):
    """Per-point features from positions and colors, with no training.

    The defaults are the release's for S3DIS. For ScanNet it has stages=2 and scale=20; under Seg-PN, width=60 and
    upsampling=10. The paper's d is width / 6, and its θ is `scale`.

    frequencies: the paper's vector v, of at least width × 2^stages entries. If None, it is drawn from `seed`, from a
    "gaussian", "laplace" or "uniform" `distribution` of the given `variance`.
    """

    width: int = 120
    stages: int = 3
    scale: float = 30.0
    neighbours: int = 16
    upsampling: int = 20
    frequencies: np.ndarray | None = None
    distribution: str = "gaussian"
    variance: float = 1.0
    seed: int = 0

    @property
    def standardizes_upsampled(self) -> bool:
        return True

    def get_frequencies(self) -> np.ndarray:
        """Return the float32 vector v: `frequencies`, or else the one drawn from `seed`."""
        count = self.level_widths[-1]
        if self.frequencies is None:
            return _draw_frequencies(self.distribution, self.variance, self.seed, count).copy()
        if len(self.frequencies) < count:
            raise FewpointError(
                f"frequencies: expected at least {count} for width {self.width} and {self.stages} stages, "
                f"got {len(self.frequencies)}."
            )
        return np.asarray(self.frequencies, np.float32)

    def _embed_points(self, clouds: CloudBatch) -> DeviceArray:
        weighted_inputs = [(POSITION_WEIGHT, clouds.xyz)]
        if clouds.rgb is not None:
            weighted_inputs.append((COLOR_WEIGHT, clouds.rgb))
        return self.backend.embed(weighted_inputs, self._get_embedding(self.width))

    def _pool_neighborhoods(self, neighborhoods: Neighborhoods, output_width: int) -> DeviceArray:
        projection = _create_projection(self.backend, self.get_frequencies()[:output_width].tobytes())
        return self.backend.pool_projected_edges(neighborhoods, projection)


@lru_cache(8)
def _draw_frequencies(distribution: str, variance: float, seed: int, count: int) -> np.ndarray:
    if distribution not in UNIT_VARIANCE_SAMPLERS:
        raise FewpointError(f"distribution: expected one of {', '.join(UNIT_VARIANCE_SAMPLERS)}, got {distribution!r}.")
    if variance < 0:
        raise FewpointError(f"variance: expected at least 0, got {variance}.")
    samples = UNIT_VARIANCE_SAMPLERS[distribution](np.random.default_rng(seed), count)
    return (samples * variance**0.5).astype(np.float32)


@lru_cache(8)
def _create_projection(backend: Backend, frequency_bytes: bytes) -> EdgeProjection:
    """Return W[a, b] = cos(2π v_a b) / 3 on the device. The frequencies v are bytes, so that they can key the cache."""
    frequencies = np.frombuffer(frequency_bytes, np.float32)
    width = len(frequencies)
    matrix = np.cos(np.float32(2 * np.pi) * frequencies[:, None] * np.arange(width, dtype=np.float32)) / EDGE_TERM_COUNT
    difference_matrix, center_matrix = np.split(matrix, 2)
    # Each wave is repeated over width / WAVE_COUNT consecutive inputs, so it multiplies the sum of their rows.
    wave_matrix = matrix.reshape(WAVE_COUNT, -1, width).sum(1)
    return EdgeProjection(*map(backend.to_device, (difference_matrix, center_matrix, wave_matrix)))
