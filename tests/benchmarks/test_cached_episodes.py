from dataclasses import replace

import numpy as np
import pytest

from fewpoint.benchmarks.cached_episodes import SEED, CachedEpisodeRunner
from fewpoint.benchmarks.episodes import BlockEpisodeMethod, run_episodes
from fewpoint.classifiers.prototypes import PrototypeMemoryMethod, SegNNMethod
from fewpoint.datasets.episodes import EpisodeSampler
from fewpoint.datasets.rooms import get_fold_classes, load_blocks
from fewpoint.features.encoders.point_nn import PointNNEncoder
from fewpoint.features.encoders.seg_nn import SegNNEncoder

POINT_COUNT = 128
ENCODER = SegNNEncoder(width=12, stages=2)


class FixedSampleSampler(EpisodeSampler):
    """Gives `run_episodes` the samples that the cache has."""

    def sample_block(self, block_index, code, rng):
        code = self.get_sample_code(code)
        return super().sample_block(block_index, code, np.random.default_rng([SEED, block_index, code]))


@pytest.fixture(scope="module")
def blocks(room_directory):
    return load_blocks(room_directory, "s3dis")


@pytest.fixture(autouse=True)
def use_small_episodes(monkeypatch):
    monkeypatch.setattr("fewpoint.datasets.episodes.EPISODE_POINT_COUNT", POINT_COUNT)


@pytest.mark.parametrize("protocol", ["fair", "published"])
@pytest.mark.parametrize("method", [SegNNMethod(ENCODER), PrototypeMemoryMethod(PointNNEncoder(width=12, stages=2))])
def test_cached_scores_equal_uncached_scores_of_the_same_samples(method, protocol, blocks):
    settings = blocks, get_fold_classes("s3dis", 0), 2, 2, protocol
    expected = run_episodes(BlockEpisodeMethod(method), FixedSampleSampler(*settings), 3)
    report = CachedEpisodeRunner().run(method, EpisodeSampler(*settings), 3, POINT_COUNT)
    assert report["episodes"] == expected["episodes"]
    assert report["classes"] == pytest.approx(expected["classes"], abs=0.5)


def test_blocks_are_encoded_again_only_for_another_encoder_or_other_blocks(blocks, monkeypatch):
    encoded_clouds = []
    encode = SegNNEncoder.encode
    monkeypatch.setattr(
        SegNNEncoder, "encode", lambda self, *cloud: encoded_clouds.append(cloud) or encode(self, *cloud)
    )
    runner = CachedEpisodeRunner()

    def count_encodings(method, blocks):
        encoded_clouds.clear()
        runner.run(method, EpisodeSampler(blocks, get_fold_classes("s3dis", 0)), 1, 32)
        return len(encoded_clouds)

    first_count = count_encodings(SegNNMethod(ENCODER), blocks)
    assert first_count > 0
    assert count_encodings(SegNNMethod(replace(ENCODER), gamma=500), blocks) == 0
    other_method = SegNNMethod(replace(ENCODER, scale=10))
    assert count_encodings(other_method, blocks) == first_count
    assert count_encodings(other_method, [replace(block, rgb=None) for block in blocks]) == first_count
