import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fewpoint.geometry.sampling import sample_farthest_points


def sample_reference_points(xyz, count):
    indices = [0]
    distances = np.full(len(xyz), np.inf)
    while len(indices) < count:
        distances = np.minimum(distances, ((xyz - xyz[indices[-1]]) ** 2).sum(1))
        indices.append(int(distances.argmax()))
    return indices


@given(st.integers(0, 1000), st.integers(1, 400), st.sampled_from([8, 1024]))
def test_farthest_points_match_the_greedy_reference_with_ties(seed, point_count, extent):
    xyz = np.random.default_rng(seed).integers(extent, size=(point_count, 3))  # distances are exact in float32
    count = (len(np.unique(xyz, axis=0)) + 1) // 2
    assert sample_farthest_points(xyz, count).tolist() == sample_reference_points(xyz, count)


def test_sampling_more_points_than_are_distinct_covers_them_all():
    xyz = np.tile(np.eye(3), (50, 1))
    indices = sample_farthest_points(xyz, 10)
    assert indices[:3].tolist() == [0, 1, 2]
    assert set(indices) <= set(range(len(xyz)))
