"""Labelling through the operations that the page calls."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from annotation.scenes import GROUND, ROOF, Client, generate_roof_scene
from scipy.spatial.distance import pdist

import fewpoint
from fewpoint import FewpointError
from fewpoint.datasets.synthetic import sample_clicks
from fewpoint.estimators.aerial import classify_aerial

from support import compute_miou, read_labels, strip_labels

VERSION_1 = Path(__file__).parents[1] / "stored" / "version_1"
ROOF_SCENE = generate_roof_scene()


def click_truth(client, truth, count):
    clicks = sample_clicks(truth.labels, count)
    client.click_points(np.flatnonzero(clicks >= 0), clicks[clicks >= 0])


def get_class_names(truth):
    return {code: f"class {code}" for code in np.unique(truth.labels).tolist()}


def test_export_equals_the_screen_with_supervoxels_and_a_preview(truth, open_client, monkeypatch):
    monkeypatch.setattr("fewpoint.methods.fused.supervoxels._choose_group_size", lambda *_: 3.0)
    monkeypatch.setattr("fewpoint.annotation.preview.PREVIEW_SUPERVOXEL_COUNT", 1000)
    client = open_client(replace(truth, xyz=truth.xyz + [5e5, 6e6, 0]), fresh=True, names=get_class_names(truth))
    click_truth(client, truth, 15)
    full_size = client.fetch_labels()
    error_index = np.flatnonzero(client.get_displayed_codes() != truth.labels)[:1]
    client.click_points(error_index, truth.labels[error_index])
    assert client.fetch_labels() < full_size / 10

    assert not client.export().is_error
    assert np.array_equal(read_labels("out.laz"), client.get_displayed_codes())
    assert compute_miou(read_labels("out.laz"), truth.labels) > 80
    assert fewpoint.load("out.laz.model").names[6] == "class 6"


def test_resumed_work_shows_the_same_result_without_its_options(truth, open_client):
    client = open_client(truth, fresh=True, names=get_class_names(truth))
    click_truth(client, truth, 3)
    expected_codes, expected_classes = client.get_displayed_codes(), client.session.state.classes
    client.session.close()
    resumed = open_client()
    assert resumed.session.state.classes == expected_classes
    assert np.array_equal(resumed.get_displayed_codes(), expected_codes)


def test_examples_in_one_tile_serve_all_tiles(truth, open_client):
    cloud = truth[np.argsort(truth.xyz[:, 0])]
    half_count = len(cloud) // 2
    Path("out").mkdir()
    fewpoint.write("a.laz", cloud.with_labels(sample_clicks(cloud.labels, 40))[:half_count])
    fewpoint.write("b.laz", strip_labels(cloud)[half_count:])
    client = open_client(outputs={Path(name): Path("out", name) for name in ("a.laz", "b.laz")})
    assert not client.export().is_error
    labels = np.append(read_labels("out/a.laz"), read_labels("out/b.laz"))
    assert np.array_equal(labels, client.get_displayed_codes())
    assert np.mean(labels[half_count:] == cloud.labels[half_count:]) > 0.85
    assert {path.name for path in Path("out").glob("[!.]*")} == {"a.laz", "b.laz", "survey.labelling", "survey.model"}

    fewpoint.write("b.laz", cloud[:10])
    assert "changed after it was read" in client.export().text


def test_streamed_file_has_the_checksum_and_export_of_a_whole_one(open_client, monkeypatch):
    monkeypatch.setattr("fewpoint.annotation.survey.CHECKSUM_SAMPLE_COUNT", 1000)
    client = open_client(ROOF_SCENE, fresh=True, names={GROUND: "ground", ROOF: "roof"})
    click_truth(client, ROOF_SCENE, 3)
    client.session.close()
    monkeypatch.setattr("fewpoint.io.cloud_file.MAX_IN_MEMORY_POINT_COUNT", 2000)
    monkeypatch.setattr("fewpoint.io.cloud_file.CHUNK_POINT_COUNT", 1500)
    streamed = open_client()
    assert not streamed.export().is_error
    assert np.array_equal(read_labels("out.laz"), streamed.get_displayed_codes())
    assert np.mean(read_labels("out.laz") == ROOF_SCENE.labels) > 0.97


def test_model_is_shown_as_it_predicts_and_other_codes_stay(truth, model, open_client):
    model.save("village.model")
    is_water = np.arange(len(truth)) < 50
    client = open_client(truth.with_labels(np.where(is_water, 9, 1)), model="village.model")
    expected = np.where(is_water, 9, model.predict(fewpoint.read("scan.laz")))
    assert np.array_equal(client.get_displayed_codes(), expected)


def test_points_of_a_removed_model_class_get_the_most_similar_class(example, truth, open_client):
    is_east_ground = (example.labels == GROUND) & (example.xyz[:, 0] > 24)
    fewpoint.Segmenter().fit(example.with_labels(np.where(is_east_ground, 30, example.labels))).save("a.model")
    client = open_client(strip_labels(truth), model="a.model")
    initial = client.get_displayed_codes()
    client.send_edit("remove_class", class_id=client.get_class_id(GROUND))
    result = client.get_displayed_codes()
    assert np.mean(result[initial == GROUND] == 30) > 0.8
    assert np.array_equal(result[initial != GROUND], initial[initial != GROUND])


def test_preset_is_shown_as_it_predicts(truth, open_client):
    client = open_client(strip_labels(truth), preset="aerial")
    assert np.array_equal(client.get_displayed_codes(), classify_aerial(fewpoint.read("scan.laz")))


def test_correction_changes_similar_points_and_leaves_the_rest(example, truth, open_client):
    """The model takes trees for buildings."""
    fewpoint.Segmenter().fit(example.with_labels(np.where(example.labels == 5, 6, example.labels))).save("a.model")
    client = open_client(strip_labels(truth), model="a.model", names={5: "tree"})
    initial = client.get_displayed_codes()
    rng = np.random.default_rng(0)
    client.click_points(rng.choice(np.flatnonzero((truth.labels == 5) & (initial == 6)), 15), 5)
    corrected = client.get_displayed_codes()
    assert np.mean(corrected[truth.labels == 5] == 5) > 0.75
    assert np.mean(corrected[truth.labels == 6] == initial[truth.labels == 6]) > 0.95
    assert np.array_equal(corrected[initial != 6], initial[initial != 6])


def test_locked_class_neither_gains_nor_loses_points(truth, open_client):
    client = open_client(truth.with_labels(sample_clicks(truth.labels, 3)))
    was_ground = client.get_displayed_codes() == GROUND
    client.send_edit("set_class_lock", class_id=client.get_class_id(GROUND), is_locked=True)
    client.click_points(np.flatnonzero(was_ground)[::500], ROOF)
    client.click_points(np.flatnonzero(~was_ground)[::100], ROOF)
    assert np.array_equal(client.get_displayed_codes() == GROUND, was_ground)
    with pytest.raises(FewpointError, match="locked"):
        client.click_points(np.flatnonzero(~was_ground)[:1], GROUND)
    client.session.close()
    assert np.array_equal(open_client().get_displayed_codes() == GROUND, was_ground)


def test_class_names_come_from_the_file_and_go_into_the_export(open_client):
    labels = np.where(ROOF_SCENE.xyz[:, 0] > 9, 25, ROOF_SCENE.labels)
    client = open_client(ROOF_SCENE.with_labels(labels))
    assert [entry.name for entry in client.session.state.classes.values()] == ["Ground", "Building", "Class 25"]
    client.send_edit("update_class", class_id=client.get_class_id(ROOF), name="Dächer")
    assert not client.export().is_error
    assert fewpoint.read("out.laz").names == {GROUND: "Ground", ROOF: "Dächer"}
    reopened = open_client(outputs={Path("out.laz"): Path("again.laz")}, names={25: "verge"})
    assert [entry.name for entry in reopened.session.state.classes.values()] == ["Ground", "Dächer", "verge"]


def test_new_classes_get_distinct_colors(open_session):
    client = Client(open_session(strip_labels(ROOF_SCENE), load=False))
    client.session.load_points()
    for name in ("ground", "vegetation", "facade", "vehicle", "pole", "wire", "sign", "kerb"):
        client.send_edit("add_class", name=name)
    colors = [list(bytes.fromhex(entry.colour[1:])) for entry in client.session.state.classes.values()]
    assert pdist(colors).min() >= 80


def test_edit_from_an_outdated_tab_is_refused(open_client):
    first = open_client(ROOF_SCENE)
    second = Client(first.session, "second")
    first.send_edit("add_class", name="car")
    with pytest.raises(FewpointError, match="another tab"):
        second.send_edit("undo", revision=0)
    first.send_edit("add_class", revision=0, name="van")
    assert len(first.session.state.classes) == 4


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"name": " ground "}, "another class has"),
        ({"name": " "}, "1 to 100"),
        ({"name": "car", "code": ROOF}, "belongs to Building"),
        ({"name": "car", "code": 2.5}, "integer"),
        ({"name": "car", "code": 300}, r"got 300\. Use another code"),
    ],
)
def test_invalid_class_is_refused(open_client, parameters, message):
    client = open_client(ROOF_SCENE)
    with pytest.raises(FewpointError, match=message):
        client.send_edit("add_class", **parameters)
    assert not Path("out.laz.labelling").exists()


@pytest.mark.parametrize("name", ["out.laz", "out.laz.model"])
def test_export_keeps_a_file_that_another_program_wrote(open_client, name):
    client = open_client(ROOF_SCENE, force=True)
    assert not client.export().is_error
    client.session.close()
    client = open_client()
    assert not client.export().is_error
    Path(name).write_bytes(b"other")
    assert "another program" in client.export().text
    assert Path(name).read_bytes() == b"other"
    assert not client.export(rename_protected=True).is_error
    assert [path.read_bytes() for path in Path().glob("*.kept-1.*")] == [b"other"]


def test_version_1_export_without_a_fingerprint_is_kept(open_client):
    for name in ("clicked.laz", "work.laz", "work.laz.labelling"):
        shutil.copy(VERSION_1 / name, name)
    client = open_client(outputs={Path("clicked.laz"): Path("work.laz")})
    assert client.export().is_error
    assert Path("work.laz").read_bytes() == (VERSION_1 / "work.laz").read_bytes()


def test_points_without_a_position_are_exported_unchanged(open_client):
    xyz = np.vstack([ROOF_SCENE.xyz, [[np.nan, 0, 0], [3e38, 0, 0]]])
    fewpoint.write("scan.ply", fewpoint.PointCloud(xyz, labels=np.append(sample_clicks(ROOF_SCENE.labels, 5), [6, 6])))
    client = open_client(outputs={Path("scan.ply"): Path("out.ply")}, up="z")
    assert not client.export().is_error
    assert np.mean(read_labels("out.ply")[:-2] == ROOF_SCENE.labels) > 0.95
    assert read_labels("out.ply")[-2:].tolist() == [6, 6]
