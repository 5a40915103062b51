import laspy
import numpy as np
import pytest

import fewpoint
from fewpoint.io.conversion import as_cloud, as_clouds

from io_samples import UTM_EPSG_CODE, assert_same_points, make_cloud, make_las


def test_array_columns_become_color_and_labels():
    cloud = as_cloud(np.array([[1, 2, 3, 255, 0, 51, 7]]))
    np.testing.assert_allclose(cloud.rgb, [[1, 0, 0.2]])
    assert cloud.labels.tolist() == [7]


@pytest.mark.parametrize("name", [None, "a.laz", "a.copc.laz"])
def test_las_data_is_read_like_its_file(name):
    las = make_las(extra_fields=[laspy.ExtraBytesParams("ndvi", "f4")])
    las.classification[:2] = [0, 1]
    las.write("a.laz")
    fewpoint.write("a.copc.laz", expected := fewpoint.read("a.laz"))
    (cloud,) = as_clouds(laspy.read(name) if name else las)
    assert_same_points(cloud, expected)
    assert (cloud.units, list(cloud.attributes)) == (expected.units, list(expected.attributes))
    assert fewpoint.read(las, unlabelled=1).labels[:2].tolist() == [-1, -1]
    fewpoint.write("b.laz", cloud)
    assert laspy.read("b.laz").header.parse_crs().to_epsg() == UTM_EPSG_CODE
    assert_same_points(fewpoint.read("b.laz"), expected)


def test_pdal_dimensions_have_their_las_meaning():
    names = "X,Y,Z,Intensity,NumberOfReturns,Classification,Red,Green,Blue"
    rows = [(1, 2, 3, 9, 2, 0, 65535, 0, 0), (4, 5, 6, 8, 1, 2, 0, 0, 0)]
    array = np.rec.fromrecords(rows, names=names, formats="f8,f8,f8,u2,u1,u1,u2,u2,u2")
    first, _ = as_clouds([array, array])
    (cloud,) = as_clouds(array)
    assert cloud.xyz.tolist() == first.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert (cloud.labels.tolist(), cloud.intensity.tolist(), cloud.rgb[0].tolist()) == ([-1, 2], [9, 8], [1, 0, 0])
    assert cloud.get_attribute("number_of_returns").tolist() == [2, 1]


def test_open3d_clouds_and_meshes():
    open3d = pytest.importorskip("open3d")
    expected = make_cloud()
    legacy = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(expected.xyz))
    assert as_cloud(legacy).rgb is None
    legacy.colors = open3d.utility.Vector3dVector(expected.rgb)
    tensor = open3d.t.geometry.PointCloud.from_legacy(legacy, open3d.core.float64)
    tensor.point.label = open3d.core.Tensor(expected.labels[:, None])
    assert_same_points(as_cloud(legacy).with_labels(expected.labels), expected)
    assert_same_points(*as_clouds(tensor), expected)
    box = open3d.geometry.TriangleMesh.create_box()
    for mesh in (box, open3d.t.geometry.TriangleMesh.from_legacy(box)):
        assert as_cloud(mesh).faces.shape == (12, 3)
    assert len(as_cloud(open3d.geometry.PointCloud())) == len(as_cloud(open3d.t.geometry.PointCloud())) == 0


@pytest.mark.parametrize(
    ("value", "message"),
    [("a.laz", "fewpoint.read opens"), (np.zeros((4, 5)), r"\(4, 5\)"), (np.zeros(2, "f4,f4"), "got f0, f1")],
)
def test_other_values_are_named(value, message):
    with pytest.raises(fewpoint.FewpointError, match=message):
        as_clouds(value)
