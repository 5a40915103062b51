import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fewpoint.scans.inliers import find_inliers

from shape_support import generate_rotation, generate_solid

BALL = generate_solid("ball", 0, 1000)


@given(seed=st.integers(0, 1000), count=st.integers(1, 15), log_distance=st.floats(1, 300))
def test_exactly_the_strays_are_excluded(seed, count, log_distance):
    strays = generate_solid("ball", seed, count) * 10**log_distance
    assert find_inliers(np.vstack([strays, BALL])).tolist() == [False] * count + [True] * len(BALL)


@given(missing_count=st.integers(1, 5000))
def test_any_number_of_missing_returns_at_the_origin_is_excluded(missing_count):
    is_inlier = find_inliers(np.vstack([BALL + 20, np.zeros((missing_count, 3))]))
    assert is_inlier.tolist() == [True] * len(BALL) + [False] * missing_count


@given(seed=st.integers(0, 1000), axis_scales=st.tuples(*[st.floats(1e-3, 1e3)] * 3))
def test_a_connected_object_keeps_every_point(seed, axis_scales):
    assert find_inliers(BALL * axis_scales @ generate_rotation(seed)).all()


def test_a_separate_piece_is_kept():
    assert find_inliers(np.vstack([BALL, BALL[:100] / 3 + [10, 0, 0]])).all()


def test_the_sparse_vertices_of_large_faces_are_kept():
    xyz = np.vstack([BALL, [[-20, -20, 0], [20, -20, 0], [0, 20, 0]]])
    assert find_inliers(xyz, is_mesh=True).all()
    assert not find_inliers(xyz)[len(BALL) :].any()
