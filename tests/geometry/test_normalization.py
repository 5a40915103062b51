import numpy as np

from fewpoint.geometry.normalization import normalize_to_unit_ball, normalize_to_unit_box, shift_to_origin

PROJECTED_XYZ = np.array([[0, 0, 0], [0.002, 0.004, 0], [0.004, 0.008, 0]]) + 5e6


def test_shifting_precedes_the_cast_to_float32():
    np.testing.assert_allclose(shift_to_origin(PROJECTED_XYZ)[1], [0.002, 0.004, 0], atol=1e-8)


def test_the_unit_box_maps_an_axis_without_extent_to_zero():
    np.testing.assert_allclose(normalize_to_unit_box(PROJECTED_XYZ), [[0, 0, 0], [0.5, 0.5, 0], [1, 1, 0]], atol=1e-5)


def test_the_unit_ball_is_centered_and_accepts_a_single_point():
    np.testing.assert_allclose(np.linalg.norm(normalize_to_unit_ball(PROJECTED_XYZ), axis=1), [1, 0, 1], atol=1e-5)
    np.testing.assert_array_equal(normalize_to_unit_ball(PROJECTED_XYZ[:1]), 0)
