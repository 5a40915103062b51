"""Test episodes for Seg-NN and Point-NN in which each block is sampled and encoded once.

The episodes have the same blocks as those of `run_episodes`. Prototypes come from all points of a sample. These methods
classify each point on its own, so a random subset of a query's points estimates its intersections and unions.
"""

import time
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fewpoint.benchmarks.episodes import EpisodeReport, count_overlaps, create_report
from fewpoint.classifiers.prototypes import PrototypeMethod
from fewpoint.core.linalg import compute_row_norms
from fewpoint.core.progress import track_progress
from fewpoint.datasets.episodes import EpisodePrediction, EpisodeSampler, to_episode_classes

SEED = 0
MAX_CACHE_BYTES = 4 << 30
FEATURE_TYPE = np.int16  # fixed point, which NumPy converts to float32 several times faster than float16
FEATURE_SCALE = np.float32(np.iinfo(FEATURE_TYPE).max)
MAX_PASS_COUNT = 2


class EncodedBlock(NamedTuple):
    codes: np.ndarray  # (code_count,) the class codes that the sample has
    class_sums: np.ndarray  # (pass_count, code_count, output_width), over all points
    labels: np.ndarray  # (point_count,) class codes
    features: np.ndarray  # (pass_count, point_count, output_width), of length FEATURE_SCALE


class EncodingCache:
    """The encodings of one list of blocks. A sample depends only on its key, so an evicted one returns unchanged."""

    def __init__(self, method: PrototypeMethod, episodes: EpisodeSampler, point_count: int) -> None:
        self.method = method
        self.episodes = episodes
        self.point_count = point_count
        block_bytes = MAX_PASS_COUNT * point_count * method.encoder.output_width * np.dtype(FEATURE_TYPE).itemsize
        self._get_encoding = lru_cache(MAX_CACHE_BYTES // block_bytes)(self._encode_block)

    def is_valid_for(self, method: PrototypeMethod, episodes: EpisodeSampler, point_count: int) -> bool:
        """The classes, ways, shots and gamma change no encoding."""
        return (
            episodes.blocks is self.episodes.blocks
            and (episodes.protocol, point_count) == (self.episodes.protocol, self.point_count)
            and type(method) is type(self.method)
            and vars(method) | {"gamma": None} == vars(self.method) | {"gamma": None}
        )

    def get_block(self, block_index: int, code: int) -> EncodedBlock:
        """Return the encoding of a block that was chosen for the class `code`."""
        return self._get_encoding(block_index, self.episodes.get_sample_code(code))

    def clear(self) -> None:
        self._get_encoding.cache_clear()

    def _encode_block(self, block_index: int, code: int) -> EncodedBlock:
        block, labels = self.episodes.sample_block(block_index, code, np.random.default_rng([SEED, block_index, code]))
        codes = np.unique(labels)
        class_masks = (labels == codes[:, None]).astype(np.float32)
        rows = slice(self.point_count)  # a sample's points are in a random order
        class_sums, scaled_features = [], []
        for pass_index, cloud in enumerate(self.method.make_passes([block])):
            features = self.method.encoder.encode(cloud.xyz, cloud.rgb)
            norms = compute_row_norms(features)
            weights = class_masks / norms.T if pass_index in self.method.unit_sum_passes else class_masks
            class_sums.append(weights @ features)
            scaled_features.append(np.rint(features[rows] * (FEATURE_SCALE / norms[rows])))
        return EncodedBlock(codes, np.array(class_sums), labels[rows], np.array(scaled_features, FEATURE_TYPE))


class CachedEpisodeRunner:
    """Keeps the encodings of its last run, which the next one reuses if it has the same encoder and blocks."""

    def __init__(self) -> None:
        self._cache: EncodingCache | None = None

    def run(
        self, method: PrototypeMethod, episodes: EpisodeSampler, count_per_combination: int, point_count: int
    ) -> EpisodeReport:
        """Score `point_count` points of each query."""
        cache = self._update_cache(method, episodes, point_count)
        generators = list(episodes.iter_test_generators(count_per_combination, SEED))
        start_time = time.perf_counter()
        overlaps = [
            count_overlaps(predict_cached_episode(method, cache, episodes.choose_blocks(rng, codes)), episodes)
            for rng, codes in track_progress(generators, "Episodes")
        ]
        return create_report(overlaps, episodes, time.perf_counter() - start_time, SEED)

    def _update_cache(self, method: PrototypeMethod, episodes: EpisodeSampler, point_count: int) -> EncodingCache:
        if self._cache is None or not self._cache.is_valid_for(method, episodes, point_count):
            if self._cache:
                self._cache.clear()  # it is in a reference cycle, so dropping it would not free its memory at once
            self._cache = EncodingCache(method, episodes, point_count)
        return self._cache


def predict_cached_episode(
    method: PrototypeMethod, cache: EncodingCache, block_indices: dict[int, list[int]]
) -> EpisodePrediction:
    """block_indices: the query and then the support blocks of each class code, from `EpisodeSampler.choose_blocks`."""
    codes = tuple(block_indices)
    classes = np.arange(len(codes) + 1)[:, None]
    queries, class_sums = [], []
    for way, (code, indices) in enumerate(block_indices.items(), 1):
        query, *shots = (cache.get_block(index, code) for index in indices)
        queries.append(query)
        # All other codes of a support block are background.
        class_sums += [(classes == way * (shot.codes == code)) @ shot.class_sums for shot in shots]
    head = method.create_head(np.array(class_sums))
    scores = np.concatenate([method.score_features(head, query.features * (1 / FEATURE_SCALE)) for query in queries])
    labels = np.concatenate([query.labels for query in queries])
    return EpisodePrediction(codes, scores.argmax(1), to_episode_classes(labels, codes))
