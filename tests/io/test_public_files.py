"""Files written by other programs."""

import json
from copy import copy
from pathlib import Path

import laspy
import numpy as np
import pytest

import fewpoint

from support import SHARED_DATA, run_command

EXPECTED = json.loads((SHARED_DATA / "formats/expected.json").read_bytes()) if SHARED_DATA.is_dir() else {}
NONEMPTY_FILES = [name for name in EXPECTED if EXPECTED[name]["points"]]


@pytest.mark.parametrize("name", EXPECTED)
def test_info(shared_data, name):
    result = run_command("info --json", shared_data / "formats" / name)
    actual = json.loads(result.stdout)
    for key in ("points", "colour", "labels"):
        assert actual[key] == EXPECTED[name][key]
    for key in ("min", "max") if actual["points"] else ():
        np.testing.assert_allclose(actual[key], EXPECTED[name][key], rtol=1e-6, atol=1e-6)
    assert "reading all" not in result.stderr


@pytest.mark.parametrize("name", NONEMPTY_FILES)
def test_segment_adds_labels_and_keeps_the_points(shared_data, name, model, monkeypatch):
    model.save("village.model")
    monkeypatch.setattr("fewpoint.Segmenter.load", lambda _: copy(model))  # shares the heads that it refits
    path = shared_data / "formats" / name
    run_command("segment --model village.model --scale 1 --output-field guess --up z -o out/", path)
    (output_path,) = Path("out").iterdir()
    before, after = fewpoint.read(path), fewpoint.read(output_path)
    np.testing.assert_array_equal(after.xyz, before.xyz)
    np.testing.assert_array_equal(after.labels, before.labels)
    np.testing.assert_array_equal(after.faces, before.faces)
    assert np.isin(after.attributes["guess"][before.get_usable_mask()], model.classes_).all()
    assert before.rgb is None or np.allclose(before.rgb, after.rgb, atol=0.002)
    if output_path.suffix == path.suffix:
        for key, values in before.attributes.items():
            np.testing.assert_array_equal(after.attributes[key], values)


@pytest.mark.parametrize("extension", ["laz", "ply", "pcd", "npy"])
@pytest.mark.parametrize("name", NONEMPTY_FILES)
def test_conversion_keeps_positions_and_colors(shared_data, name, extension):
    before = fewpoint.read(shared_data / "formats" / name)
    fewpoint.write(f"out.{extension}", before.with_labels(np.full(len(before), 2)))
    after = fewpoint.read(f"out.{extension}")
    is_usable = before.get_usable_mask()
    np.testing.assert_array_equal(after.get_usable_mask(), is_usable)
    np.testing.assert_allclose(after.xyz[is_usable], before.xyz[is_usable], rtol=0, atol=5e-4)
    assert before.rgb is None or np.allclose(before.rgb, after.rgb, atol=0.002)
    assert (after.labels == 2).all()


def list_records(header):
    return [
        (record.user_id, record.record_id, record.record_data_bytes())
        for record in [*header.vlrs, *(header.evlrs or [])]
        if record.user_id not in ("copc", "laszip encoded")
    ]


@pytest.mark.parametrize("extension", ["las", "laz"])
@pytest.mark.parametrize("name", [name for name in NONEMPTY_FILES if name.startswith(("las/", "laz/"))])
def test_las_output_differs_only_in_its_classes(shared_data, name, extension):
    path = shared_data / "formats" / name
    output_path = Path(f"out.{extension}")
    cloud = fewpoint.read(path)
    labels = np.arange(len(cloud)) % 9 + 2
    fewpoint.write(output_path, cloud.with_labels(labels))
    before, after = (laspy.read(file, laz_backend=laspy.LazBackend.Laszip) for file in (path, output_path))
    before.classification = labels
    assert before.points.array.tobytes() == after.points.array.tobytes()
    assert list_records(before.header) == list_records(after.header)
    for unchanged_bytes in (slice(0, 96), slice(105, 227)):  # all but the data offset, VLR count and compression flag
        assert path.read_bytes()[unchanged_bytes] == output_path.read_bytes()[unchanged_bytes]


def test_new_field_keeps_existing_extra_bytes(shared_data):
    path = shared_data / "formats/las/extrabytes.las"
    cloud = fewpoint.read(path)[::2]
    fewpoint.write("out.laz", cloud.with_attribute("confidence", np.full(len(cloud), 0.5, np.float32)))
    before, after = laspy.read(path), laspy.read("out.laz")
    for name in before.point_format.dimension_names:
        np.testing.assert_array_equal(after[name], np.asarray(before[name])[::2])
    assert (after["confidence"] == 0.5).all()


@pytest.mark.parametrize(("name", "expected"), [("autzen.las", 0.3048), ("epsg_4326.las", "degrees")])
def test_declared_units(shared_data, name, expected):
    assert (
        json.loads(run_command("info --json", shared_data / "formats/las" / name).stdout)["metres_per_unit"] == expected
    )
