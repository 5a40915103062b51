from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint import FewpointError, PointCloud
from fewpoint.datasets.synthetic import generate_stool
from fewpoint.io import CloudFile
from fewpoint.rendering.preview import render_file

from shape_support import STRAY_POSITIONS

XYZ = generate_stool(0, 500).xyz


def render_points(xyz, up="z"):
    np.save("points.npy", xyz)
    file = CloudFile(Path("points.npy"), fewpoint.io.ReadOptions(up=up))
    return np.asarray(render_file(file, ["top", "oblique"], None, {}, 200))


@pytest.mark.parametrize("position", [*STRAY_POSITIONS, (np.nan, 0, 0)])
def test_a_stray_does_not_change_the_picture(position):
    assert np.array_equal(render_points(np.vstack([position, XYZ])), render_points(XYZ))


def test_the_up_axis_is_drawn_upright():
    x, y, z = XYZ.T
    assert np.array_equal(render_points(np.column_stack([x, z, -y]), up="y"), render_points(XYZ))


def test_a_single_point_is_drawn():
    assert (render_points(XYZ[:1]) != 255).any()


def test_a_file_without_valid_coordinates_is_refused():
    fewpoint.write("invalid.ply", PointCloud(np.full((3, 3), np.nan)))
    with pytest.raises(FewpointError, match=r"invalid\.ply: expected at least 1 point"):
        render_file(CloudFile(Path("invalid.ply")), ["top"], None, {}, 200)
