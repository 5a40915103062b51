import numpy as np
import pytest

from fewpoint.geometry.spacing import estimate_point_spacing


@pytest.mark.parametrize("origin", [0, 5e6])
@pytest.mark.parametrize("step", [1e-3, 0.3, 500])
def test_spacing_is_the_step_of_a_grid(step, origin):
    xyz = np.mgrid[:60, :60, :1].reshape(3, -1).T * step + origin
    assert estimate_point_spacing(xyz).spacing == pytest.approx(step, rel=0.15)


def test_object_height_is_the_distance_between_two_floors_and_duplicates_count_once():
    xyz = np.mgrid[:60, :60, :21:20].reshape(3, -1).T.astype(float)
    estimate = estimate_point_spacing(np.tile(xyz, (2, 1)))
    assert estimate.object_height == pytest.approx(20, rel=1e-3)
    assert estimate.distinct_point_count == len(xyz)


@pytest.mark.parametrize("count", [0, 1, 50])
def test_coincident_points_have_no_spacing(count):
    assert estimate_point_spacing(np.ones((count, 3))) == (0, 0, min(count, 1))
