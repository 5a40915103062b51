import itertools

import numpy as np
import pytest

from fewpoint.features.depth_views import (
    BACKGROUND_OFFSET,
    GRADIENT_HISTOGRAM_SHAPE,
    RESOLUTION,
    VIEW_COUNT,
    compute_gradient_histograms,
    measure_hidden_depths,
    render_depth_views,
)


def test_views_equal_the_literal_form():
    box_xyz = np.random.default_rng(0).random((100, 3), np.float32)
    expected = np.zeros((VIEW_COUNT, RESOLUTION, RESOLUTION))
    for point, view in itertools.product(box_xyz, range(VIEW_COUNT)):
        height, *position = np.roll(point, -view)
        row, column = (int(coordinate * (RESOLUTION - 1)) for coordinate in position)
        pixels = expected[view, row : row + 2, column : column + 2]
        np.maximum(pixels, BACKGROUND_OFFSET + (height if view < 3 else 1 - height), out=pixels)
    assert render_depth_views(box_xyz) == pytest.approx(expected, abs=1e-6)


def test_a_point_is_hidden_only_along_the_line_to_another():
    box_xyz = np.array([[0.3, 0.6, 0.1], [0.3, 0.6, 0.8]], np.float32)
    expected = np.zeros((VIEW_COUNT, 2))
    expected[2, 0] = expected[5, 1] = 0.7
    assert measure_hidden_depths(box_xyz, render_depth_views(box_xyz)) == pytest.approx(expected, abs=1e-6)


def test_a_slope_fills_the_bin_of_its_direction():
    views = np.zeros((VIEW_COUNT, RESOLUTION, RESOLUTION), np.float32)
    views[1] = np.linspace(0.2, 1, RESOLUTION)  # rises along the columns, which is the third of eight directions
    histograms = compute_gradient_histograms(views)
    assert histograms.shape == GRADIENT_HISTOGRAM_SHAPE
    assert histograms[:, 1, 1, 1].argmax() == 2
    assert not np.delete(histograms, 1, axis=1).any()
