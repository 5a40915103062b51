"""What all estimators promise, and their model files."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import fewpoint
from fewpoint import FewpointError, PartSegmenter, Segmenter, ShapeClassifier
from fewpoint.datasets.synthetic import generate_stool, sample_clicks
from fewpoint.io.archive import load_archive, save_archive

VERSION_1 = Path(__file__).parents[1] / "stored" / "version_1"
ESTIMATOR_TYPES = [Segmenter, PartSegmenter, ShapeClassifier]
STOOLS = [generate_stool(0, 400), generate_stool(1, 400)]
SEATS = [stool[stool.labels == 1] for stool in STOOLS]
QUERY = generate_stool(2, 300)


def fit_to_stools(estimator):
    if isinstance(estimator, ShapeClassifier):
        return estimator.fit(STOOLS + SEATS, ["stool", "stool", "seat", "seat"])
    return estimator.fit(STOOLS)


@pytest.mark.parametrize("method", ["fused", "seg-nn", "point-nn"])
@pytest.mark.parametrize("estimator_type", ESTIMATOR_TYPES)
def test_loaded_model_predicts_the_same(estimator_type, method):
    model = estimator_type(method, names={1: "seat"})
    with pytest.raises(FewpointError, match="not fitted"):
        model.predict(QUERY)
    assert fit_to_stools(model) is model
    model.save("a.model")
    loaded, probabilities = fewpoint.load("a.model"), model.predict_proba(QUERY)
    assert (type(loaded), loaded.method, loaded.names) == (estimator_type, method, {1: "seat"})
    assert np.array_equal(loaded.predict_proba(QUERY), probabilities)
    assert np.array_equal(loaded.predict(QUERY), model.classes_[probabilities.argmax(-1)])
    np.testing.assert_allclose(probabilities.sum(-1), 1, atol=1e-4)


@pytest.mark.parametrize("estimator_type", ESTIMATOR_TYPES)
def test_failed_fit_leaves_the_earlier_model(estimator_type):
    model = fit_to_stools(estimator_type())
    model.save("before.model")
    model.method, model.device = "seg-nn", "cuda:99"
    with pytest.raises(FewpointError):
        fit_to_stools(model)
    model.save("after.model")
    assert Path("after.model").read_bytes() == Path("before.model").read_bytes()


def test_predicting_changes_nothing_and_is_thread_safe(example, truth):
    model = Segmenter().fit(example)
    state = pickle.dumps(model)
    scans = [truth, truth.xyz] * 3  # a scan without color needs another head
    with ThreadPoolExecutor(len(scans)) as pool:
        actual = list(pool.map(model.predict, scans))
    assert pickle.dumps(model) == state
    expected = [pickle.loads(state).predict(scan) for scan in scans[:2]] * 3
    assert all(map(np.array_equal, actual, expected))


def test_loaded_model_fills_without_its_weights_file(truth):
    scan = truth[(truth.xyz[:, :2] < 16).all(1)]
    clicked = scan.with_labels(sample_clicks(scan.labels, 10))
    expected = Segmenter("seg-pn", weights=VERSION_1 / "correction.weights").fill(clicked)
    assert np.array_equal(fewpoint.load(VERSION_1 / "scans-seg-pn.model").fill(clicked), expected)


def test_version_1_model_is_saved_with_its_feature_schema():
    fewpoint.load(VERSION_1 / "scans-fused.model").save("a.model")
    (schema,) = load_archive("a.model", Segmenter.kind).metadata["features"]
    assert (schema["extractor"], schema["version"], len(schema["columns"])) == ("multiscale", 1, 170)


@pytest.mark.parametrize("change", [{"extractor": "spectral"}, {"version": 99}, {"columns": ["one"]}])
def test_model_with_unknown_features_asks_for_an_upgrade(model, change):
    model.save("a.model")
    metadata, arrays = load_archive("a.model", Segmenter.kind)
    metadata["features"][0] |= change
    save_archive("a.model", Segmenter.kind, metadata, arrays)
    with pytest.raises(FewpointError, match=r"a\.model: expected features.*Upgrade"):
        fewpoint.load("a.model")


@given(st.floats(0, 0.999), st.booleans())
def test_damaged_model_is_refused(tmp_path_factory, relative_offset, is_truncated):
    content = bytearray((VERSION_1 / "classes-fused.model").read_bytes())
    offset = int(relative_offset**4 * len(content))
    content[offset] ^= 0x55
    path = tmp_path_factory.mktemp("model") / "a.model"
    path.write_bytes(content[:offset] if is_truncated else content)
    with pytest.raises(FewpointError, match=r"a\.model: expected"):
        fewpoint.load(path)


def test_newer_format_asks_for_an_upgrade():
    safetensors.numpy.save_file({}, "new.model", {"fewpoint": json.dumps({"version": 99})})
    with pytest.raises(FewpointError, match=r"version 99.*Upgrade"):
        fewpoint.load("new.model")


def test_model_of_another_kind_is_named():
    with pytest.raises(FewpointError, match="got a model for parts"):
        Segmenter.load(VERSION_1 / "parts-fused.model")
