from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint.estimators.field_scalings import fit_field_scalings
from fewpoint.scans.scan import Scan

from support import compute_miou, read_labels, run_command, run_failing_command


def make_meadow(seed, wet_share=0.5):
    """Return flat ground whose two classes differ only in a noisy field."""
    rng = np.random.default_rng(seed)
    xyz = np.round(rng.random((6000, 3)) * [40, 40, 0.1], 3)
    is_wet = rng.permutation(16).reshape(4, 4)[tuple((xyz[:, :2] / 10.001).astype(int).T)] < 16 * wet_share
    ndvi = np.where(is_wet, 0.6, 0.3) + rng.normal(0, 0.1, len(xyz))
    return fewpoint.PointCloud(xyz, labels=np.where(is_wet, 9, 2), attributes={"NDVI": ndvi.astype("f4")}, up="z")


@pytest.fixture(scope="module")
def meadow_model():
    return fewpoint.Segmenter(features=["ndvi"]).fit(make_meadow(0))


@pytest.mark.parametrize("wet_share", [0.125, 0.875])
def test_a_field_means_the_same_whatever_a_scan_contains(meadow_model, wet_share):
    scan = make_meadow(1, wet_share)
    assert compute_miou(meadow_model.predict(scan), scan.labels) > 85


def test_streamed_and_adjoining_files_get_the_labels_of_the_whole_cloud(meadow_model, monkeypatch):
    meadow_model.save("meadow.model")
    assert fewpoint.load("meadow.model").features == ["ndvi"] and "ndvi" in run_command("info meadow.model").stdout
    scan = make_meadow(1)
    scan, expected = scan.with_labels(np.full(len(scan), -1)), meadow_model.predict(scan)
    Path("tiles").mkdir()
    is_left = scan.xyz[:, 0] < 17
    for name, rows in {"tiles/a.laz": is_left, "tiles/b.laz": ~is_left, "whole.laz": slice(None)}.items():
        fewpoint.write(name, scan[rows])
    run_command("segment tiles --model meadow.model --adjoining -o out")
    assert np.mean(read_labels("out/a.laz") == expected[is_left]) > 0.99
    monkeypatch.setattr("fewpoint.io.cloud_file.MAX_IN_MEMORY_POINT_COUNT", 1000)
    monkeypatch.setattr("fewpoint.io.cloud_file.CHUNK_POINT_COUNT", 2500)
    meadow_model.predict_file("whole.laz", "whole_out.laz")
    assert np.mean(read_labels("whole_out.laz") == expected) > 0.99


def test_a_fill_in_uses_the_field():
    truth = make_meadow(0)
    fewpoint.write("clicked.laz", truth.with_labels(np.where(np.arange(len(truth)) < 30, truth.labels, -1)))
    run_command("segment clicked.laz --features ndvi -o out.laz")
    assert compute_miou(read_labels("out.laz"), truth.labels) > 85
    assert "'moisture' for --features" in run_failing_command("segment clicked.laz --features moisture -o other.laz")


@pytest.mark.parametrize("factor", [0, 1 / 256, 256, np.nan])
def test_an_empty_field_or_another_unit_is_refused(meadow_model, factor):
    scan = make_meadow(1)
    with pytest.raises(fewpoint.FewpointError, match="values of 'ndvi' like the examples'"):
        meadow_model.predict(scan.with_attribute("NDVI", scan.attributes["NDVI"] * factor))


def test_nodata_values_do_not_change_the_scaling():
    cloud = make_meadow(0)
    values = cloud.attributes["NDVI"].copy()
    values[:600] = np.resize([np.nan, -9999, -3.4e38, np.inf], 600)
    (scaling,) = fit_field_scalings([Scan(cloud.with_attribute("NDVI", values))], ["ndvi"])
    assert -0.1 < scaling.values[0] < scaling.values[-1] < 1 and (np.diff(scaling.levels) > 0).all()


@pytest.mark.parametrize(("method", "message"), [("fused", "to vary in the examples, got only 1"), ("seg-nn", "fused")])
def test_unusable_settings_are_refused(method, message):
    with pytest.raises(fewpoint.FewpointError, match=message):
        fewpoint.Segmenter(method, features="one").fit(make_meadow(0).with_attribute("one", np.ones(6000)))
