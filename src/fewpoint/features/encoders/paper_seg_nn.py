"""The Seg-NN encoder as the equations of its paper define it, where they differ from the released code."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fewpoint.backends.protocol import (
    MISSING_NEIGHBOR,
    WAVE_COUNT,
    Backend,
    CloudBatch,
    DeviceArray,
    Embedding,
    Neighborhoods,
)
from fewpoint.features.encoders.base import make_embedding
from fewpoint.features.encoders.seg_nn import SegNNEncoder


@dataclass(kw_only=True)
class PaperSegNNEncoder(SegNNEncoder):
    """Each switch replaces a part of the release by the paper's.

    uses_paper_embedding: equations 1 and 2. The frequencies are 2π θ^(i/d), and position and color have equal weights.
    uses_paper_edges: equations 3 and 4, with nothing standardized. The offset's embedding is projected for each edge,
    so this form is several times slower.
    """

    uses_paper_embedding: bool = True
    uses_paper_edges: bool = True

    @property
    def standardizes_upsampled(self) -> bool:
        return not self.uses_paper_edges

    def _get_embedding(self, width: int) -> Embedding:
        if not self.uses_paper_embedding:
            return super()._get_embedding(width)
        frequency_count = width // WAVE_COUNT
        exponents = np.arange(1, frequency_count + 1) / frequency_count
        return make_embedding(self.backend, 2 * np.pi * self.scale**exponents)

    def _embed_points(self, clouds: CloudBatch) -> DeviceArray:
        if not self.uses_paper_embedding:
            return super()._embed_points(clouds)
        weighted_inputs = [(1.0, values) for values in (clouds.xyz, clouds.rgb) if values is not None]
        return self.backend.embed(weighted_inputs, self._get_embedding(self.width))

    def _pool_neighborhoods(self, neighborhoods: Neighborhoods, output_width: int) -> DeviceArray:
        if not self.uses_paper_edges:
            return super()._pool_neighborhoods(neighborhoods, output_width)
        backend, array_module = self.backend, self.backend.array_module
        points, centers = neighborhoods.points, neighborhoods.centers
        embedding = self._get_embedding(output_width)
        filters = _create_filters(backend, self.get_frequencies()[:output_width].tobytes())
        center_filters, neighbor_filters = filters[: output_width // 2], filters[output_width // 2 :]

        neighbor_terms = points.features @ neighbor_filters
        if points.clouds.rgb is not None:
            neighbor_terms += backend.embed([(1.0, points.clouds.rgb)], embedding) @ filters

        def project_edges(slot: int) -> DeviceArray:
            indices = neighborhoods.neighbor_indices[..., slot]
            # A center is its own neighbor, so repeating it leaves the maximum unchanged.
            indices = array_module.where(indices == MISSING_NEIGHBOR, neighborhoods.center_indices, indices)
            offsets = backend.gather_rows(points.clouds.xyz, indices) - centers.clouds.xyz
            return backend.gather_rows(neighbor_terms, indices) + backend.embed([(1.0, offsets)], embedding) @ filters

        maxima = project_edges(0)
        for slot in range(1, neighborhoods.neighbor_indices.shape[2]):
            maxima = array_module.maximum(maxima, project_edges(slot))
        return maxima + centers.features @ center_filters


@lru_cache(8)
def _create_filters(backend: Backend, frequency_bytes: bytes) -> DeviceArray:
    """Return the transpose of W[a, k] = cos(2π v_a k), with k from 1, which multiplies rows."""
    frequencies = np.frombuffer(frequency_bytes, np.float32).astype(float)
    channels = np.arange(1, len(frequencies) + 1)
    return backend.to_device(np.cos(2 * np.pi * channels[:, None] * frequencies).astype(np.float32))
