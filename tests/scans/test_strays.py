"""Nodata values and far strays influence no other point."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewpoint import PointCloud, Segmenter
from fewpoint.datasets.synthetic import sample_clicks
from fewpoint.scans.strays import estimate_inlier_box, is_in_box

LOWEST_FLOAT32 = float(np.finfo(np.float32).min)
STRAYS = {
    "lowest float32 as z": lambda xyz: [[*xyz[0, :2], LOWEST_FLOAT32]],
    "largest float64": lambda xyz: [[1.7e308] * 3],
    "a tenth with z of -9999": lambda xyz: xyz[::10] * [1, 1, 0] - [0, 0, 9999],
    "missing returns at one far position": lambda xyz: np.tile([-7e5, -6e6, 0], (len(xyz), 1)),
}


def append_strays(cloud, name):
    strays = np.array(STRAYS[name](cloud.xyz), float)
    rgb = np.concatenate([cloud.rgb, np.zeros_like(strays, np.float32)])
    return PointCloud(np.concatenate([cloud.xyz, strays]), rgb, np.append(cloud.labels, [-1] * len(strays)), up="z")


@pytest.mark.parametrize("name", STRAYS)
def test_strays_in_the_scan_change_no_other_label(model, truth, name):
    assert np.array_equal(model.predict(append_strays(truth, name))[: len(truth)], model.predict(truth))


@pytest.mark.parametrize("name", STRAYS)
def test_strays_in_the_example_change_no_label(model, example, truth, name):
    assert np.array_equal(Segmenter().fit(append_strays(example, name)).predict(truth), model.predict(truth))


@pytest.mark.parametrize("name", STRAYS)
def test_strays_change_no_other_label_of_a_fill_in(truth, name):
    clicked = truth.with_labels(sample_clicks(truth.labels, 10))
    assert np.array_equal(Segmenter().fill(append_strays(clicked, name))[: len(truth)], Segmenter().fill(clicked))


def test_a_small_distant_plot_is_labelled(model, truth):
    plot = truth[(truth.xyz[:, :2] < 18).all(1)]
    survey = replace(truth, xyz=np.concatenate([truth.xyz, plot.xyz + 5000]), rgb=None, labels=None)
    assert np.mean(model.predict(survey)[len(truth) :] == plot.labels) > 0.9


def test_a_nodata_position_stays_unlabelled(model, truth):
    assert model.predict(append_strays(truth, "lowest float32 as z"))[-1] == -1


@given(st.integers(0, 2**31), st.sampled_from([(1, 1, 1), (1000, 1, 0.1), (1, 1, 0)]))
def test_long_tails_and_corridors_have_no_strays(seed, extent):
    xyz = np.random.default_rng(seed).laplace(size=(3000, 3)) * extent
    assert is_in_box(xyz, estimate_inlier_box(xyz)).all()
