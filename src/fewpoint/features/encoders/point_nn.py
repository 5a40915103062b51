"""The Point-NN encoder (Zhang et al. 2023), the baseline of the Seg-NN paper. It ignores color."""

from dataclasses import dataclass

from fewpoint.backends.protocol import CloudBatch, DeviceArray, Neighborhoods
from fewpoint.features.encoders.base import Encoder


@dataclass(kw_only=True)
class PointNNEncoder(Encoder):
    """Per-point features from positions, with no training. The release has width=72 to classify shapes."""

    width: int = 144
    stages: int = 4
    scale: float = 100.0
    neighbours: int = 90
    upsampling: int = 6

    @property
    def standardizes_upsampled(self) -> bool:
        return False

    def _embed_points(self, clouds: CloudBatch) -> DeviceArray:
        return self.backend.embed([(1.0, clouds.xyz)], self._get_embedding(self.width))

    def _pool_neighborhoods(self, neighborhoods: Neighborhoods, output_width: int) -> DeviceArray:
        return self.backend.pool_gated_edges(neighborhoods, self._get_embedding(output_width))
