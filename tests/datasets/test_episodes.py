import numpy as np
import pytest

from fewpoint import FewpointError
from fewpoint.datasets.episodes import EpisodeSampler
from fewpoint.datasets.rooms import load_blocks

CEILING, BEAM, CHAIR = 0, 3, 8


@pytest.fixture(scope="module")
def blocks(room_directory):
    return load_blocks(room_directory, "s3dis")


def test_only_the_published_protocol_oversamples_the_foreground(blocks):
    def measure_foreground_fraction(protocol):
        sampler = EpisodeSampler(blocks, {CHAIR: "chair"}, ways=1, protocol=protocol)
        return np.mean([episode.truth[0].mean() for episode in sampler.iter_test_episodes(200, seed=0)])

    indices = EpisodeSampler(blocks, {CHAIR: "chair"}, ways=1).eligible_blocks[CHAIR]
    fractions = np.array([blocks[index].class_counts[CHAIR] / blocks[index].point_count for index in indices])
    assert measure_foreground_fraction("fair") == pytest.approx(fractions.mean(), rel=0.1)
    assert measure_foreground_fraction("published") == pytest.approx((fractions * (2 - fractions)).mean(), rel=0.1)


def test_query_order_is_random(blocks):
    episodes = EpisodeSampler(blocks, {CEILING: "ceiling", CHAIR: "chair"}).iter_test_episodes(100, seed=0)
    assert 0.2 < np.mean([(episode.truth[1] == 2).any() for episode in episodes]) < 0.9


def test_support_blocks_label_one_class_each(blocks):
    episode = EpisodeSampler(blocks, {CEILING: "ceiling", CHAIR: "chair"}, shots=2).sample_episode(
        np.random.default_rng(0)
    )
    assert [set(block.classes) - {0} for block in episode.support] == [{1}, {1}, {2}, {2}]
    assert all(query.classes is None for query in episode.queries)


def test_too_few_eligible_classes_are_reported_with_their_block_counts(blocks):
    with pytest.raises(FewpointError, match=r"expected 2 classes .* got 1 .*beam 0"):
        EpisodeSampler(blocks, {BEAM: "beam", CHAIR: "chair"})
