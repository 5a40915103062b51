"""Training episodes for QUEST that reuse the encodings of their blocks."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from torch import Tensor

from fewpoint.classifiers.blocks import Block
from fewpoint.datasets.episodes import BlockSample, Episode, EpisodeSampler, assemble_episode
from fewpoint.geometry.rotation import make_z_rotation
from fewpoint.networks.quest import Quest

JITTER_STD = 0.01  # meters
VARIANT_COUNT = 4  # augmented samples of each block
MAX_CACHE_BYTES = 4 << 30
BYTES_PER_FEATURE = 2  # float16
CACHE_STREAM = 3  # the second entry of a seed sequence


class EncodedEpisode(NamedTuple):
    episode: Episode
    features: list[Tensor]  # of the support blocks, and then of the queries


class _EncodedSample(NamedTuple):
    sample: BlockSample
    features: Tensor  # (point_count, output_width) float16


class EpisodeCache:
    """A block is encoded at its full size, as in testing, and then only `point_count` random points of it are kept.

    A variant's sample and augmentation depend only on `seed` and its key, so an evicted one returns unchanged, and a
    run resumes exactly.
    """

    def __init__(self, network: Quest, episodes: EpisodeSampler, point_count: int, seed: int) -> None:
        self.network = network  # only its encoder is used, which has no weights
        self.episodes = episodes
        self.point_count = point_count
        self.seed = seed
        capacity = MAX_CACHE_BYTES // (point_count * network.encoder.output_width * BYTES_PER_FEATURE)
        self._get_variant = lru_cache(capacity)(self._encode_variant)

    def is_valid_for(self, network: Quest, episodes: EpisodeSampler, point_count: int, seed: int) -> bool:
        """The classes, ways, shots and the network's layers change no encoding."""
        return (
            network.encoder == self.network.encoder
            and list(map(id, episodes.blocks)) == list(map(id, self.episodes.blocks))
            and (episodes.protocol, point_count, seed) == (self.episodes.protocol, self.point_count, self.seed)
        )

    def clear(self) -> None:
        self._get_variant.cache_clear()

    def sample_episode(self, episodes: EpisodeSampler, rng: np.random.Generator) -> EncodedEpisode:
        """Return a random episode of a sampler that the cache is valid for."""
        variants = {
            code: [
                self._get_variant(index, self.episodes.get_sample_code(code), int(rng.integers(VARIANT_COUNT)))
                for index in indices
            ]
            for code, indices in episodes.choose_blocks(rng).items()
        }
        episode = assemble_episode({code: [variant.sample for variant in group] for code, group in variants.items()})
        support = [shot for _, *shots in variants.values() for shot in shots]
        queries = [query for query, *_ in variants.values()]
        return EncodedEpisode(episode, [variant.features.float() for variant in (*support, *queries)])

    def _encode_variant(self, block_index: int, code: int, variant: int) -> _EncodedSample:
        rng = np.random.default_rng([self.seed, CACHE_STREAM, block_index, code, variant])
        block, labels = self.episodes.sample_block(block_index, code, rng)
        augmented_xyz = rotate_and_jitter(block.xyz, rng).astype(np.float32)
        (features,) = self.network.encode_blocks([block._replace(xyz=augmented_xyz)])
        rows = slice(self.point_count)  # a sample's points are in a random order
        return _EncodedSample(BlockSample(Block(block.xyz[rows]), labels[rows]), features[rows].half())


class EpisodeCachePool:
    """Keeps the caches of the last training run, so that the rows of an ablation share their encodings."""

    def __init__(self) -> None:
        self._caches: list[EpisodeCache] = []

    def select_caches(
        self, network: Quest, samplers: Sequence[EpisodeSampler], point_count: int, seed: int
    ) -> list[EpisodeCache]:
        """Return a cache for each sampler, and free all others."""
        selected = []
        for episodes in samplers:
            valid = (cache for cache in self._caches if cache.is_valid_for(network, episodes, point_count, seed))
            selected.append(next(valid, None) or EpisodeCache(network, episodes, point_count, seed))
        for cache in set(self._caches) - set(selected):
            cache.clear()  # it is in a reference cycle, so dropping it would not free its memory at once
        self._caches = selected
        return selected


def rotate_and_jitter(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The release's augmentation of a block's (point_count, 3) positions."""
    return xyz @ make_z_rotation(rng.uniform(0, 2 * np.pi)) + rng.normal(0, JITTER_STD, xyz.shape)
