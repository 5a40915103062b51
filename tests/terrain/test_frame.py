"""The default method under conditions that its examples do not show."""

from dataclasses import replace

import numpy as np
import pytest

import fewpoint
from fewpoint.datasets.synthetic import generate_room, generate_stool, generate_village
from fewpoint.scans.resolution import choose_resolution
from fewpoint.scans.scan import Scan
from fewpoint.terrain.frame import estimate_terrain_frame

import landscapes
from support import compute_miou

SCORED_CODES = [landscapes.GROUND, landscapes.HIGH_VEGETATION, landscapes.BUILDING]


def to_cloud(landscape):
    labels = np.where(np.isin(landscape.codes, SCORED_CODES), landscape.codes, -1)
    return fewpoint.PointCloud(landscape.xyz, labels=labels, up="z")


def make_level_village(density=4.0):
    return landscapes.make_village(lambda x, y: 0 * x, density)


@pytest.fixture(scope="module")
def level_model():
    return fewpoint.Segmenter().fit(to_cloud(make_level_village()))


CONDITIONS = {
    "a slope of 25 degrees": lambda: landscapes.make_village(lambda x, y: 0.47 * x),
    "hills": landscapes.make_village,
    "low noise": lambda: landscapes.add_noise(make_level_village(), -20, -2, landscapes.LOW_NOISE),
    "high noise": lambda: landscapes.add_noise(make_level_village(), 40, 150, landscapes.HIGH_NOISE),
    "a large roof": landscapes.make_warehouse,
    "ten times the density": lambda: make_level_village(40),
    "a tenth of the density": lambda: make_level_village(0.4),
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_level_example_labels_other_conditions(level_model, condition):
    scan = to_cloud(CONDITIONS[condition]())
    assert compute_miou(level_model.predict(scan), scan.labels) > 88


def test_high_noise_in_a_dense_example_does_not_coarsen_the_voxels():
    room = generate_room(0, density=2000)
    noise = room.xyz[::300] + [0, 0, 1] * np.random.default_rng(0).uniform(3, 9, (len(room.xyz[::300]), 1))
    noisy = Scan(fewpoint.PointCloud(np.concatenate([room.xyz, noise]), up="z"))
    expected = choose_resolution([Scan(room)], None).resolution
    assert choose_resolution([noisy], None).resolution == pytest.approx(expected, rel=0.13)


def make_facade():
    xyz = np.random.default_rng(0).random((20_000, 3)) * [20, 0.05, 10]
    return fewpoint.PointCloud(xyz)


def make_crown():
    rng = np.random.default_rng(0)
    xyz = rng.uniform(-1, 1, (60_000, 3))
    return fewpoint.PointCloud(xyz[np.linalg.norm(xyz, axis=1) < 1] * [4, 4, 5])


def make_tall_stand():
    rng = np.random.default_rng(0)
    ground = rng.random((8000, 3)) * [12, 30, 0.02]
    stems = np.repeat(rng.random((20, 3)) * [12, 30, 0], 2000, 0) + rng.random((40_000, 3)) * [0.2, 0.2, 25]
    return fewpoint.PointCloud(np.concatenate([ground, stems]))


@pytest.mark.parametrize(
    ("make_cloud", "has_ground"),
    [
        (generate_village, True),
        (generate_room, True),
        (make_tall_stand, True),
        (make_facade, False),
        (make_crown, False),
        (lambda: generate_stool(0, 5000), False),
    ],
)
def test_only_a_scan_with_ground_gets_a_frame(make_cloud, has_ground):
    scan = Scan(replace(make_cloud(), up="z"))
    scale = choose_resolution([scan], None)
    assert (estimate_terrain_frame(scan, scale.resolution, scale) is not None) == has_ground
