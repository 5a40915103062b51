from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import fewpoint
from fewpoint.datasets.synthetic import generate_room, sample_clicks
from fewpoint.io.asprs import ASPRS_NAMES
from fewpoint.io.class_names import find_class_names, find_codes_by_name
from fewpoint.io.output_schema import plan_output

from io_samples import make_cloud, make_las

NAMES = {2: "sol", 3: 'a "long" name,\nend_header\n', 4: "végétation", 5: "建物", 6: "x y z"}
EXTENSIONS = ["las", "laz", "copc.laz", "ply", "pcd", "txt"]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_names_survive_rewriting_subsets_and_conversion(extension):
    fewpoint.write(f"a.{extension}", replace(make_cloud(), names=NAMES))
    cloud = fewpoint.read(f"a.{extension}")
    assert cloud.names == NAMES and len(cloud) == 40
    fewpoint.write(f"b.{extension}", cloud)
    assert Path(f"a.{extension}").read_bytes() == Path(f"b.{extension}").read_bytes()
    for name in (f"c.{extension}", "c.ply", "c.laz"):
        fewpoint.write(name, cloud[:9])
        assert fewpoint.read(name).names == NAMES
    fewpoint.write(f"d.{extension}", cloud.with_labels(cloud.labels, {}))
    assert fewpoint.read(f"d.{extension}").names is None


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.dictionaries(st.integers(0, 300), st.text(min_size=1), min_size=1), st.sampled_from(["las", "ply", "pcd"]))
def test_any_text_is_a_name(names, extension):
    fewpoint.write(f"a.{extension}", replace(make_cloud(), names=names))
    assert fewpoint.read(f"a.{extension}").names == names


@pytest.mark.parametrize("extension", ["laz", "ply", "pcd", "txt"])
def test_a_new_field_has_its_own_names(extension):
    cloud = replace(make_cloud(), names={2: "old"})
    schema = plan_output(cloud, f"a.{extension}", class_codes=[300], output_field="guess", names={300: "new"})
    schema.write([cloud.with_attribute("guess", np.full(40, 300, np.int32))])
    fewpoint.write("b.ply", fewpoint.read(f"a.{extension}"))
    for name in (f"a.{extension}", "b.ply"):
        assert fewpoint.read(name).names == {2: "old"}
        assert fewpoint.read(name, label_field="guess").names[300] == "new"


@pytest.mark.parametrize("extension", ["csv", "npy"])
def test_a_format_without_comments_names_the_loss(extension, caplog):
    fewpoint.write(f"a.{extension}", replace(make_cloud(), names=NAMES))
    assert "class names" in caplog.text and b"class_name" not in Path(f"a.{extension}").read_bytes()


def test_the_lookup_record_is_standard_and_another_program_may_edit_it():
    fewpoint.write("a.las", replace(make_cloud(), names=NAMES | {7: "low-point"}))
    las = laspy.read("a.las")
    (lookup,) = las.vlrs.get("ClassificationLookupVlr")
    assert len(lookup.lookups) == 256 and (lookup[2], lookup[4]) == ("sol", "vegetation")
    lookup[2] = "soil"
    las.write("b.las")
    assert fewpoint.read("b.las").names == NAMES | {2: "soil", 7: "low-point"}


def test_standard_names_add_no_record_to_a_las_file():
    make_las().write("a.las")
    cloud = fewpoint.read("a.las")
    plan_output(cloud, "b.las", class_codes=[2], names={2: ASPRS_NAMES[2]}).write([cloud])
    assert Path("a.las").read_bytes() == Path("b.las").read_bytes()


def write_and_find_names(cloud, name="a.las", given_names=None):
    fewpoint.write(name, cloud)
    return find_class_names(fewpoint.read(name), given_names)


def test_standard_names_need_las_and_plausible_heights(truth):
    assert write_and_find_names(truth) == ASPRS_NAMES
    assert write_and_find_names(truth, given_names={5: "tree"}) == ASPRS_NAMES | {5: "tree"}
    assert write_and_find_names(truth, given_names={5: "chair"}) == {5: "chair"}
    assert not write_and_find_names(truth, "a.ply")
    assert not write_and_find_names(truth.with_labels(np.choose(truth.labels == 2, [2, 5])))
    assert not write_and_find_names(generate_room(0, 100))


def test_sites_with_private_codes_get_no_standard_names(shared_data):
    """The exception has ground as 2, and otherwise only codes whose height the standard leaves open."""
    first_scans = [min(site.parent.glob("*.laz")) for site in shared_data.glob("*/*/site.json")]
    misnamed_sites = [path.parent.name for path in first_scans if find_class_names(fewpoint.read(path))]
    assert misnamed_sites == ["synthetic-photogrammetry"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("Low_Vegetation", [3]), ("vegetation", [5, 3, 4]), ("roofs", [6]), ("noise", [7, 18]), ("car", [])],
)
def test_standard_codes_answer_to_synonyms(name, expected):
    assert find_codes_by_name(name, ASPRS_NAMES) == expected
    assert find_codes_by_name(name, {3: "wall", 6: "table"}) == []


@pytest.mark.parametrize("seed", range(4))
def test_a_few_clicks_in_a_large_room_get_no_standard_names(seed):
    room = generate_room(seed, 2000)
    fewpoint.write("clicked.las", room.with_labels(sample_clicks(room.labels, 3, seed)))
    assert find_class_names(fewpoint.read("clicked.las")) == {}
