"""Generated shapes and shape data sets that tests share."""

from pathlib import Path

import numpy as np
from scipy.spatial import ConvexHull

import fewpoint
from fewpoint.classifiers.alignment import Landmarks
from fewpoint.datasets.synthetic import generate_stool

SOLID_NORM_ORDERS = {"ball": 2, "box": np.inf, "gem": 1}
# Around shapes of about unit size: far strays, and common nodata values.
STRAY_POSITIONS = [(8, 0, 0), (0, 0, -9999), (-3.4e38, -3.4e38, -3.4e38), (0, 1.7e308, 0)]
_CUBE_CORNERS = np.mgrid[:2, :2, :2].reshape(3, -1).T
DEGENERATE_SHAPES = {
    "one point": _CUBE_CORNERS[:1],
    "two points": _CUBE_CORNERS[:2],
    "eight points": _CUBE_CORNERS,
    "coincident points": _CUBE_CORNERS * 0,
    "line": np.linspace([0, 0, 0], [1, 0, 0], 500),
    "with NaN": np.vstack([_CUBE_CORNERS, [np.nan] * 3]),
}


def generate_solid(name, seed, point_count=600):
    """Return points on the unit sphere of a norm, with each axis scaled by up to 10 %."""
    rng = np.random.default_rng(seed)
    xyz = rng.normal(size=(point_count, 3))
    return xyz / np.linalg.norm(xyz, SOLID_NORM_ORDERS[name], axis=1, keepdims=True) * rng.uniform(0.9, 1.1, 3)


def generate_rotation(seed):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(3, 3))).Q


def label_halves(xyz):
    return 1 + (xyz[:, 2] > 0)


def write_convex_mesh(path, xyz):
    faces = ConvexHull(xyz).simplices
    lines = ["OFF", f"{len(xyz)} {len(faces)} 0"]
    lines += [" ".join(map(str, vertex)) for vertex in xyz]
    lines += [" ".join(map(str, [3, *face])) for face in faces]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(lines) + "\n")


def write_solid_classes(directory):
    """Write meshes in ModelNet's layout: 2 test and 3 training shapes of each solid."""
    for name in SOLID_NORM_ORDERS:
        for seed in range(5):
            split = "test" if seed < 2 else "train"
            write_convex_mesh(Path(directory, name, split, f"{seed}.off"), generate_solid(name, seed))


def write_part_categories(directory):
    """Write 12 labelled shapes for each of the categories stool and bench."""
    for name, x_scale in (("stool", 1), ("bench", 2)):
        Path(directory, name).mkdir(parents=True)
        for seed in range(12):
            stool = generate_stool(seed, 300)
            shape = fewpoint.PointCloud(stool.xyz * [x_scale, 1, 1], labels=stool.labels)
            fewpoint.write(Path(directory, name, f"{seed:02}.ply"), shape)


def generate_landmarks(rotation):
    """Return the same 100 landmarks of an asymmetric shape, under a rotation."""
    rng = np.random.default_rng(0)
    xyz = rng.exponential([1.0, 0.6, 0.3], (100, 3))
    xyz = ((xyz - xyz.mean(0)) @ rotation).astype(np.float32)
    distances = np.linalg.norm(xyz[:, None] - xyz, axis=2)
    descriptors = rng.random((len(xyz), 8), np.float32)
    return Landmarks(xyz, np.linalg.eigh(xyz.T @ xyz).eigenvectors, descriptors, distances / distances.mean())
