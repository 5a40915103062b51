"""Files that a released version wrote give the results that they gave then. See stored/README.md."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import fewpoint
from fewpoint.annotation.edit_log import EditLog, ScanIdentity
from fewpoint.annotation.label_state import LabelState
from fewpoint.annotation.survey import update_checksum
from fewpoint.datasets.synthetic import generate_stool, generate_village

from support import compute_miou, run_command

STORED = Path(__file__).with_name("stored")
VERSION_1 = STORED / "version_1"
EXPECTED = dict(np.load(VERSION_1 / "expected.npz"))
MODEL_NAMES = sorted(path.stem for path in VERSION_1.glob("*.model"))


def assert_same_probabilities(actual, expected):
    """Another processor rounds differently, which can move a few points across a tree's threshold."""
    assert actual.shape == expected.shape
    assert np.mean(actual.argmax(-1) == expected.argmax(-1)) >= 0.99
    assert np.abs(actual - expected).mean() < 0.003


def read_query(model_name):
    if model_name.startswith("scans"):
        return fewpoint.read(VERSION_1 / "scan.laz")
    shape = fewpoint.read(VERSION_1 / "shape.ply")
    return shape if model_name.startswith("parts") else [shape, shape[shape.labels == 1]]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_predicts_as_released(name):
    model = fewpoint.load(VERSION_1 / f"{name}.model")
    assert_same_probabilities(model.predict_proba(read_query(name)), EXPECTED[name])
    model.save("saved_again.model")
    assert_same_probabilities(fewpoint.load("saved_again.model").predict_proba(read_query(name)), EXPECTED[name])


@pytest.mark.parametrize("name", [name for name in MODEL_NAMES if name.startswith("scans")])
def test_scan_model_refits_without_attributes_as_released(name):
    scan = fewpoint.PointCloud(read_query(name).xyz, up="z")
    actual = fewpoint.load(VERSION_1 / f"{name}.model").predict_proba(scan)
    assert_same_probabilities(actual, EXPECTED[f"{name} without attributes"])


def test_model_keeps_its_settings():
    assert fewpoint.load(VERSION_1 / "scans-fused.model").names[6] == "building"
    assert fewpoint.load(VERSION_1 / "scans-seg-nn.model").seed == 3
    assert fewpoint.load(VERSION_1 / "classes-fused.model").classes_.tolist() == ["seat", "stool"]


@pytest.mark.parametrize("name", ["correction.weights", "quest.weights", "meta-3dseg.weights"])
def test_weights_predict_as_released(name):
    shape = fewpoint.read(VERSION_1 / "shape.ply")
    estimator, method = (fewpoint.PartSegmenter, "meta-3dseg") if "meta" in name else (fewpoint.Segmenter, "seg-pn")
    actual = estimator(method, weights=VERSION_1 / name).fit(shape).predict_proba(shape)
    assert_same_probabilities(actual, EXPECTED[name])


@pytest.mark.parametrize(
    ("name", "arguments", "data_directory"),
    [
        ("correction", "seg-pn --dataset s3dis --fold 0 --min-points 5 --min-share 0", "blocks"),
        ("meta-3dseg", "meta-3dseg --preset small --shots 2", "shapes"),
    ],
)
def test_checkpoint_resumes_to_the_released_weights(name, arguments, data_directory):
    shutil.copy(VERSION_1 / f"interrupted-{name}.weights.checkpoint", "out.weights.checkpoint")
    assert (
        "from step 5" in run_command(f"train {arguments} --steps 10 -o out.weights", VERSION_1 / data_directory).stderr
    )
    actual, expected = map(safetensors.numpy.load_file, ("out.weights", VERSION_1 / f"{name}.weights"))
    assert actual.keys() == expected.keys()
    assert np.concatenate([np.abs(actual[key] - expected[key]).ravel() for key in expected]).mean() < 1e-4


def test_labelling_work_opens_whole():
    path = Path(shutil.copy(VERSION_1 / "work.laz.labelling", "."))
    cloud = fewpoint.read(VERSION_1 / "clicked.laz")
    state = LabelState(cloud.labels, {})
    EditLog(path).replay_edits(ScanIdentity(len(cloud), update_checksum(0, cloud, 0, len(cloud))), state)
    expected_classes = json.loads((VERSION_1 / "work-classes.json").read_bytes())
    assert np.array_equal(state.get_labels(), EXPECTED["work labels"])
    assert [(entry.code, entry.name, entry.colour) for entry in state.classes.values()] == [
        (entry["code"], entry["name"], entry["colour"]) for entry in expected_classes
    ]


def test_models_without_stored_predictions_are_accurate():
    scan, shape = generate_village(2, size=32, density=4), generate_stool(5)
    model = fewpoint.load(STORED / "scans-1.model")
    assert compute_miou(model.predict(scan), scan.labels) > 80
    assert compute_miou(model.predict(scan.xyz), scan.labels) > 75
    assert compute_miou(fewpoint.load(STORED / "parts-1.model").predict(shape), shape.labels) > 80
    classifier = fewpoint.load(STORED / "classes-1.model")
    assert classifier.predict([shape, shape[shape.labels == 1]]).tolist() == ["stool", "seat"]
