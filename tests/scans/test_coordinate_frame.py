import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scans import scenes
from scans.scenes import to_degrees, to_geocentric, to_y_up

from fewpoint import FewpointError, PointCloud, read, write
from fewpoint.core.units import Units
from fewpoint.scans.coordinate_frame import CoordinateFrame, resolve_frame

VILLAGE = scenes.make_village()
MAP_OFFSET = np.array([500_000, 5_400_000, 300])
PROJECTED = Units(1, 1, "z")
GEOGRAPHIC = Units(None, 1, "z")
GEOCENTRIC = Units(1, 1, is_geocentric=True)

# The village in each system: its coordinates, and what the file declares
SYSTEMS = {
    "local": (VILLAGE, None),
    "y up": (to_y_up(VILLAGE), None),
    "y up in map coordinates": (to_y_up(VILLAGE + MAP_OFFSET), None),
    "y up under a projected system": (to_y_up(VILLAGE + MAP_OFFSET), PROJECTED),
    "x up in map coordinates": ((VILLAGE + MAP_OFFSET)[:, [2, 0, 1]], None),
    "declared y up": (to_y_up(VILLAGE), Units(1, 1, "y")),
    "declared y up with heights in feet": (to_y_up(VILLAGE / [1, 1, 0.3048]), Units(1, 0.3048, "y")),
    "heights in feet": (VILLAGE / [1, 1, 0.3048], Units(1, 0.3048, "z")),
    "feet with heights in meters": (VILLAGE / [0.3048, 0.3048, 1], Units(0.3048, 1, "z")),
    "depths": ((VILLAGE + MAP_OFFSET) * [1, 1, -1], Units(1, 1, "-z")),
    "degrees": (to_degrees(VILLAGE), GEOGRAPHIC),
    "degrees with depths": (to_degrees(VILLAGE) * [1, 1, -1], Units(None, 1, "-z")),
    "grads": (to_degrees(VILLAGE) / [0.9, 0.9, 1], Units(None, 1, "z", degrees_per_unit=0.9)),
    "undeclared degrees": (to_degrees(VILLAGE), None),
    "degrees across the antimeridian": (to_degrees(VILLAGE - [20, 0, 0], 180, -17), GEOGRAPHIC),
    "latitude first": (to_degrees(VILLAGE, -122, 45)[:, [1, 0, 2]], None),
    "degrees declared as meters": (to_degrees(VILLAGE), PROJECTED),
    "map coordinates declared as degrees": (VILLAGE + MAP_OFFSET, GEOGRAPHIC),
    "local coordinates declared as degrees": (VILLAGE, GEOGRAPHIC),
    "geocentric": (to_geocentric(VILLAGE), GEOCENTRIC),
    "geocentric in feet": (to_geocentric(VILLAGE) / 0.3048, Units(0.3048, 0.3048, is_geocentric=True)),
    "undeclared geocentric": (to_geocentric(VILLAGE, 151, -34), None),
    "geocentric at the equator": (to_geocentric(VILLAGE, 32, 0.01), None),
    "geocentric at the prime meridian": (to_geocentric(VILLAGE, 0, 51.5), None),
    "geocentric declared as degrees": (to_geocentric(VILLAGE), GEOGRAPHIC),
    "geocentric declared as projected": (to_geocentric(VILLAGE), PROJECTED),
    "map coordinates declared as geocentric": (VILLAGE + MAP_OFFSET, GEOCENTRIC),
    "northing of one Earth radius": (VILLAGE + [500_000, 6_358_500, 100], None),
    "y up with a northing of one Earth radius": (to_y_up(VILLAGE + [500_000, 6_337_000, 100]), None),
}


def assert_is_upright_copy(actual, expected):
    """Heights and horizontal distances are equal, so the points differ only by a shift and a rotation about z."""
    actual, expected = actual - actual[0], expected - expected[0]
    np.testing.assert_allclose(actual[:, 2], expected[:, 2], atol=0.02)
    np.testing.assert_allclose(np.hypot(*actual.T[:2]), np.hypot(*expected.T[:2]), atol=0.02)


@pytest.mark.parametrize("system", SYSTEMS)
def test_frame_restores_the_upright_scene(system):
    xyz, units = SYSTEMS[system]
    frame = resolve_frame(PointCloud(xyz, units=units))
    assert_is_upright_copy(frame.transform(xyz) * (frame.meters_per_unit or 1), VILLAGE)


@pytest.mark.parametrize("system", ["y up", "degrees", "undeclared degrees", "undeclared geocentric", "depths"])
@pytest.mark.parametrize("nodata", [0, -9999, -3.4028235e38, -1e300])
def test_nodata_coordinates_do_not_change_the_frame(system, nodata):
    xyz, units = SYSTEMS[system]
    with_nodata = np.vstack([[nodata] * 3, [*xyz[0, :2], nodata], [np.nan] * 3, xyz])
    frame = resolve_frame(PointCloud(with_nodata, units=units))
    assert frame == resolve_frame(PointCloud(xyz, units=units))
    assert np.isfinite(frame.transform(with_nodata[:2])).all()


@pytest.mark.parametrize("system", ["degrees", "geocentric", "depths"])
def test_transform_is_pure_and_picklable(system):
    xyz, units = SYSTEMS[system]
    frame, original = resolve_frame(PointCloud(xyz, units=units)), xyz.copy()
    chunks = [pickle.loads(pickle.dumps(frame)).transform(chunk) for chunk in np.split(xyz, [0, 1, 1000])]
    assert np.array_equal(np.vstack(chunks), frame.transform(xyz))
    assert np.array_equal(xyz, original)


def test_identity_does_not_copy():
    xyz = VILLAGE + MAP_OFFSET
    assert resolve_frame(PointCloud(xyz, units=PROJECTED)).transform(xyz) is xyz


@given(st.floats(-180, 180), st.floats(-89, 89))
def test_declared_geocentric_coordinates_are_leveled_anywhere(longitude, latitude):
    expected = VILLAGE[::50]
    xyz = to_geocentric(expected, longitude, latitude)
    assert_is_upright_copy(resolve_frame(PointCloud(xyz, units=GEOCENTRIC)).transform(xyz), expected)


@pytest.mark.parametrize(
    "make_scene", [scenes.make_room, scenes.make_tree, scenes.make_pole, scenes.make_sloping_street, scenes.make_facade]
)
@pytest.mark.parametrize("size", [1, 0.02])
def test_local_scenes_are_not_taken_as_degrees(make_scene, size):
    assert resolve_frame(PointCloud(make_scene() * size + [8, 50, 0])) == CoordinateFrame()


def test_wide_terrain_in_degrees_is_recognized():
    assert resolve_frame(PointCloud(to_degrees(scenes.make_bare_terrain(width=10_000)))).is_angular


def test_local_coordinates_declared_as_geocentric_need_an_up_axis():
    cloud = PointCloud(VILLAGE, units=GEOCENTRIC)
    with pytest.raises(FewpointError, match=r"scan.laz: .*geocentric.*`up='z'`"):
        resolve_frame(cloud, "scan.laz")
    assert resolve_frame(replace(cloud, up="z")) == CoordinateFrame("z", 1)


@pytest.mark.parametrize(
    ("cloud", "expected"),
    [
        (PointCloud(VILLAGE), "z"),
        (PointCloud(to_y_up(VILLAGE)), "y"),
        (PointCloud(to_y_up(scenes.make_tree())), "y"),
        (PointCloud(scenes.make_tree(), units=PROJECTED), "z"),
        (PointCloud(scenes.make_tree() + MAP_OFFSET), "z"),
        (PointCloud(scenes.make_tree(), up="z"), "z"),
        (PointCloud(to_y_up(scenes.make_bare_terrain()), units=PROJECTED), "y"),
    ],
)
def test_hint_yields_to_data_and_declarations(cloud, expected):
    assert resolve_frame(cloud, up_hint="y").up == expected


def test_y_up_las_is_detected():
    write("scan.laz", PointCloud(to_y_up(VILLAGE)))
    assert resolve_frame(read("scan.laz")).up == "y"


def test_withheld_points_are_ignored():
    xyz = np.vstack([np.tile(VILLAGE, (3, 1)), to_y_up(VILLAGE)])
    assert resolve_frame(PointCloud(xyz, attributes={"withheld": np.arange(len(xyz)) < 3 * len(VILLAGE)})).up == "y"


@pytest.mark.parametrize("point_count", [0, 1, 2, 20, 2000])
@pytest.mark.parametrize("units", [None, PROJECTED, GEOGRAPHIC])
def test_degenerate_clouds_have_a_frame(point_count, units):
    xyz = np.ones((point_count, 3))
    assert resolve_frame(PointCloud(xyz, units=units)).transform(xyz).shape == xyz.shape


@pytest.mark.parametrize("system", ["undeclared degrees", "undeclared geocentric", "y up"])
def test_labels_do_not_depend_on_the_system(model, truth, system):
    convert = {"undeclared degrees": to_degrees, "undeclared geocentric": to_geocentric, "y up": to_y_up}[system]
    assert np.mean(model.predict(replace(truth, xyz=convert(truth.xyz), up=None)) == model.predict(truth)) > 0.98
