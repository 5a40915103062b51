import numpy as np
import pytest

from fewpoint import PointCloud
from fewpoint.rendering.colors import (
    HIGH_COLOR,
    LOW_COLOR,
    apply_colormap,
    compute_point_colors,
    get_class_color,
    get_class_colors,
)


def test_class_colors_are_distinct():
    assert len({get_class_color(code) for code in range(-1, 256)}) == 257
    assert get_class_colors(np.array([300, -1])).tolist() == [list(get_class_color(300)), list(get_class_color(-1))]


@pytest.mark.parametrize("nodata", [np.nan, -np.inf, -9999, -3.4e38, 1.7e308])
def test_a_nodata_value_does_not_compress_the_colormap(nodata):
    gps_times = 3e8 + np.linspace(0, 1, 1000)
    colors = apply_colormap(np.append(gps_times, nodata))[:-1]
    assert np.abs(colors.astype(int) - apply_colormap(gps_times)).max() <= 4
    assert (tuple(colors[0]), tuple(colors[-1])) == (LOW_COLOR, HIGH_COLOR)


def test_consecutive_objects_get_distinct_colors():
    cloud = PointCloud(np.zeros((4, 3)), attributes={"instance": np.array([0, 1, 2, 1])})
    background, first, second, first_again = compute_point_colors(cloud, "instance").astype(int)
    assert np.ptp(background) == 0 and (first == first_again).all() and np.abs(first - second).sum() > 100
