import itertools
from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fewpoint
from fewpoint import FewpointError
from fewpoint.io import CloudFile, ReadOptions
from fewpoint.io.output_schema import plan_output

from io_samples import assert_same_points, make_cloud, make_las

EXTENSIONS = ["laz", "ply", "pcd", "npy", "csv"]
for_each_conversion = pytest.mark.parametrize(
    ("extension", "output_extension"), list(itertools.product(EXTENSIONS, repeat=2))
)


@pytest.mark.parametrize("extension", EXTENSIONS)
@pytest.mark.parametrize(
    "name", ["z", "X", "scalar_Z", "Red", "rgb", "INTENSITY", "scalar_Classification", "GpsTime", "nx", "Moisture", ""]
)
def test_output_field_must_be_new(extension, name):
    cloud = make_cloud().with_attribute("moisture", np.ones(40))
    with pytest.raises(FewpointError, match="`output_field=`"):
        plan_output(cloud, f"out.{extension}", class_codes=[2], output_field=name)


@for_each_conversion
def test_new_fields_leave_existing_ones_alone(extension, output_extension):
    original = make_cloud().with_attribute("Confidence", np.full(40, 0.125))
    fewpoint.write(f"scan.{extension}", original.with_attribute("fewpoint_confidence", np.full(40, 0.25)))
    file = CloudFile(f"scan.{extension}")
    output_path = f"out.{output_extension}"
    schema = plan_output(file, output_path, class_codes=[0, 300], output_field="guess", new_fields=["confidence"])
    assert schema.new_fields == {"confidence": "fewpoint_confidence_2"}
    cloud = file.read_all().with_attribute(schema.output_field, np.full(40, 300))
    schema.write([cloud.with_attribute(schema.new_fields["confidence"], np.full(40, 0.5))])
    actual = fewpoint.read(output_path)
    assert_same_points(actual, original)
    expected = {"Confidence": 0.125, "fewpoint_confidence": 0.25, "fewpoint_confidence_2": 0.5, "guess": 300}
    assert {name: actual.attributes[name][0] for name in expected} == expected


AWKWARD_NAMES = [
    "z",
    "Z (m)",
    "red",
    "rgb",
    "rgba",
    "intensity",
    "classification",
    "label",
    "a b",
    "a_b",
    "a_b_0",
    "Höhe",
]


@pytest.mark.parametrize("extension", EXTENSIONS)
@settings(max_examples=25)
@given(st.lists(st.sampled_from([*AWKWARD_NAMES, "user_data", "n" * 40, "n" * 41]), unique=True), st.booleans())
def test_no_attribute_overwrites_another_field(tmp_path_factory, extension, names, has_vector):
    expected = make_cloud(4)
    expected.intensity = np.arange(4, dtype=np.uint16)
    for index, name in enumerate(names):
        expected = expected.with_attribute(name, np.full(4, index + 0.5))
    if has_vector:
        expected = expected.with_attribute("a_b", np.full((4, 2), [100.5, 101.5]))
    schema = plan_output(expected, tmp_path_factory.mktemp("names") / f"out.{extension}")
    schema.write([expected])
    actual = fewpoint.read(schema.path, label_field=schema.label_field)
    assert_same_points(actual, expected)
    np.testing.assert_array_equal(actual.intensity, expected.intensity)
    for name, field_names in schema.attribute_fields.items():
        stored = np.column_stack([actual.attributes[field_name] for field_name in field_names])
        np.testing.assert_array_equal(stored, expected.attributes[name].reshape(4, -1))


@pytest.mark.parametrize("output_extension", EXTENSIONS)
def test_labels_in_another_field_do_not_replace_the_classification(output_extension):
    Path("scan.csv").write_text("x,y,z,classification,kind\n0,0,0,2,11\n1,1,1,6,12\n")
    fewpoint.write(f"out.{output_extension}", fewpoint.read("scan.csv", label_field="kind"))
    assert fewpoint.read(f"out.{output_extension}").labels.tolist() == [2, 6]
    assert fewpoint.read(f"out.{output_extension}", label_field="kind").labels.tolist() == [11, 12]


@pytest.mark.parametrize(
    ("point_format", "label_field", "code", "message"),
    [(3, None, 32, "1..31"), (7, None, 256, "1..255"), (7, None, 0, "means unlabelled"), (7, "kind", 128, "0..127")],
)
def test_code_that_the_field_cannot_store_is_refused(point_format, label_field, code, message):
    make_las(point_format=point_format, extra_fields=[laspy.ExtraBytesParams("kind", "i1")]).write("scan.laz")
    file = CloudFile("scan.laz", ReadOptions(label_field))
    with pytest.raises(FewpointError, match=message):
        plan_output(file, "out.laz", class_codes=[2, code])
    with pytest.raises(FewpointError, match=message):
        fewpoint.write("out.laz", file.read_all().with_labels(np.full(40, code)))
    assert plan_output(file, "out.ply", class_codes=[2, code]).label_field == (label_field or "classification")


def test_losses_are_named_when_the_output_is_planned(caplog):
    make_las().write("scan.laz")
    assert plan_output(CloudFile("scan.laz"), "out.las").losses == ()
    assert not caplog.messages
    assert plan_output(CloudFile("scan.laz"), "out.ply").losses == ("the coordinate system", "the LAS header records")
    assert "out.ply: the PLY format cannot store: the coordinate system" in caplog.text
    assert "float32" in plan_output(CloudFile("scan.laz"), "out.pcd").losses[-1]


def test_text_and_faces_are_named_as_losses():
    cloud = fewpoint.PointCloud(np.eye(3), attributes={"note": np.array(list("abc"))}, faces=[0, 1, 2])
    assert plan_output(cloud, "out.laz").losses == ("faces", "the text field 'note'")
    assert plan_output(cloud, "out.ply").losses == ("the text field 'note'",)
    assert plan_output(cloud, "out.csv").losses == ("faces",)
