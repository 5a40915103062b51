import numpy as np
import pytest

import fewpoint
from fewpoint.datasets.synthetic import sample_clicks
from fewpoint.methods.fused.config import FusedConfig
from fewpoint.methods.fused.patches import ExampleRole, get_example_roles, prioritize_key_examples

from support import compute_miou


def test_clicks_and_one_voxel_of_each_patch_are_key_examples():
    patch = np.mgrid[:20, :20, :1].reshape(3, -1).T
    xyz = np.vstack([[[100, 0, 0], [104, 0, 0], [10, 10, 3]], patch, patch[:5] + [0, 200, 0]]).astype(np.float32)
    classes = np.append([0, 0, 1], np.zeros(len(xyz) - 3, int))
    priorities = np.random.default_rng(0).integers(2**32, size=len(xyz), dtype=np.uint32)
    features = xyz.astype(np.uint8)
    roles = get_example_roles(prioritize_key_examples(xyz, classes, priorities, features.__getitem__, FusedConfig()))
    assert roles[:3].tolist() == [ExampleRole.CLICK, ExampleRole.CLICK, ExampleRole.KEY]
    large_patch_key, small_patch_key = xyz[3:][roles[3:] != ExampleRole.REDUNDANT]
    assert np.abs(large_patch_key[:2] - 9.5).max() < 4
    assert small_patch_key.tolist() == [0, 202, 0]


def add_patch(labels, scan, code, center_index, radius):
    distances = np.linalg.norm(scan.xyz - scan.xyz[center_index], axis=1)
    return np.where((scan.labels == code) & (distances < radius), code, labels)


@pytest.mark.parametrize("code", [2, 5, 6])
def test_correct_patch_beside_clicks_costs_little(truth, code):
    clicks = sample_clicks(truth.labels, 5)
    painted = add_patch(clicks, truth, code, np.flatnonzero(truth.labels == code)[0], radius=4)
    before, after = (fewpoint.Segmenter().fill(truth.with_labels(labels)) for labels in (clicks, painted))
    assert compute_miou(after, truth.labels) > compute_miou(before, truth.labels) - 2


@pytest.mark.parametrize("seed", range(3))
def test_stroke_on_a_real_roof_keeps_the_other_buildings(shared_data, seed):
    scan, building, rng = fewpoint.read(shared_data / "sites/delft/tile_2.laz"), 4, np.random.default_rng(seed)
    clicks = np.full(len(scan), -1)
    for code in (2, 3, building):
        clicks[rng.choice(np.flatnonzero(scan.labels == code), 5)] = code
    painted = add_patch(clicks, scan, building, rng.choice(np.flatnonzero(scan.labels == building)), radius=5)
    before, after = (fewpoint.Segmenter().fill(scan.with_labels(labels)) for labels in (clicks, painted))
    assert compute_miou(after, scan.labels) > compute_miou(before, scan.labels) - 2
