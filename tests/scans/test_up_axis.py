import numpy as np
import pytest
from scans import scenes
from scans.scenes import to_y_up

from fewpoint import FewpointError, read
from fewpoint.core.cloud import UP_AXES
from fewpoint.scans.axes import get_axis_index, rotate_to_z_up
from fewpoint.scans.up_axis import detect_up_axis, verify_depth_axis, verify_up_hint

SUPPORTED_SCENES = [scenes.make_village, scenes.make_room]
DECEPTIVE_SCENES = [
    scenes.make_facade,
    scenes.make_sloping_street,
    scenes.make_walls,
    scenes.make_pole,
    scenes.make_tree,
    scenes.make_bare_terrain,
]


@pytest.mark.parametrize("up", UP_AXES)
def test_rotation_maps_the_up_axis_to_z_without_reflection(up):
    matrix = rotate_to_z_up(np.eye(3), up)
    assert np.linalg.det(matrix) == pytest.approx(1)
    assert matrix[get_axis_index(up), 2] == (-1 if up.startswith("-") else 1)


@pytest.mark.parametrize("is_z_conventional", [False, True])
@pytest.mark.parametrize("make_scene", SUPPORTED_SCENES + DECEPTIVE_SCENES)
def test_upright_scene_is_not_rotated(make_scene, is_z_conventional):
    xyz = make_scene()
    assert detect_up_axis(xyz, is_z_conventional) == "z"
    assert detect_up_axis(xyz[:, [1, 0, 2]], is_z_conventional) == "z"


@pytest.mark.parametrize("unit", [1, 0.001])
@pytest.mark.parametrize("is_z_conventional", [False, True])
@pytest.mark.parametrize("make_scene", SUPPORTED_SCENES)
def test_y_up_scene_is_detected(make_scene, is_z_conventional, unit):
    assert detect_up_axis(to_y_up(make_scene()) / unit, is_z_conventional) == "y"


def test_y_down_terrain_is_not_taken_as_y_up():
    xyz = to_y_up(scenes.make_village()) * [-1, -1, 1]
    assert detect_up_axis(xyz, fallback="-y") == "-y"


def test_wide_bare_surface_across_y_is_ambiguous():
    xyz = to_y_up(scenes.make_bare_terrain())
    with pytest.raises(FewpointError, match=r"`up='y'`.*`up='z'`"):
        detect_up_axis(xyz)
    assert detect_up_axis(xyz, fallback="y") == "y"


@pytest.mark.parametrize("make_scene", [*SUPPORTED_SCENES, scenes.make_bare_terrain])
def test_hint_does_not_rotate_a_plainly_upright_scene(make_scene):
    assert verify_up_hint(make_scene(), "y") == "z"


@pytest.mark.parametrize("make_scene", SUPPORTED_SCENES + DECEPTIVE_SCENES)
def test_hint_applies_to_a_scene_that_lies_as_hinted(make_scene):
    assert verify_up_hint(to_y_up(make_scene()), "y") == "y"


def test_declared_depth_is_checked_against_the_data():
    seabed = scenes.make_bare_terrain() - [0, 0, 30]
    assert verify_depth_axis(seabed * [1, 1, -1]) == "-z"
    assert verify_depth_axis(scenes.make_village() * [1, 1, -1]) == "-z"
    with pytest.raises(FewpointError, match="`up='-z'`"):
        verify_depth_axis(seabed)
    assert verify_depth_axis(seabed, fallback="z") == "z"


@pytest.mark.parametrize(
    "name", ["offices/office_5", "flats/scene0006_00", "street/ah", "delft/tile_2", "town/tile_77060_627760"]
)
def test_up_axis_of_real_scans(shared_data, name):
    xyz = read(shared_data / "sites" / f"{name}.laz").xyz
    assert detect_up_axis(xyz) == "z"
    assert detect_up_axis(to_y_up(xyz)) == "y"


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_real_facades_across_y_are_not_rotated(shared_data, number):
    xyz = read(shared_data / "sites" / "facades" / f"building_{number}.laz").xyz[:, [1, 0, 2]]
    assert detect_up_axis(xyz) == detect_up_axis(xyz * [1, -1, 1]) == "z"
