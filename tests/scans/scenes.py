"""Generated scenes that are easily mistaken for one another, and conversions between coordinate systems."""

import numpy as np
import pyproj

from fewpoint.datasets.synthetic import generate_room, generate_village


def to_y_up(xyz):
    return xyz[:, [0, 2, 1]] * [1, 1, -1]


def to_degrees(xyz, longitude=8.0, latitude=50.0):
    projection = pyproj.Proj(proj="tmerc", lon_0=longitude, lat_0=latitude, ellps="WGS84")
    return np.column_stack([*projection(xyz[:, 0], xyz[:, 1], inverse=True), xyz[:, 2]])


def to_geocentric(xyz, longitude=8.0, latitude=50.0):
    transformer = pyproj.Transformer.from_crs(4979, 4978, always_xy=True)
    return np.column_stack(transformer.transform(*to_degrees(xyz, longitude, latitude).T))


def sample_rectangles(rectangles, density=40):
    """Each rectangle is a corner and two edges."""
    rng = np.random.default_rng(0)
    parts = []
    for corner, *edges in rectangles:
        point_count = int(density * np.linalg.norm(np.cross(*edges)))
        parts.append(corner + rng.random((point_count, 2)) @ np.array(edges))
    xyz = rng.permutation(np.vstack(parts))
    return xyz + rng.normal(0, 0.01, xyz.shape)


def make_village():
    return generate_village(3, size=60, density=6).xyz


def make_room():
    return generate_room(1, density=300).xyz


def make_bare_terrain(width=200):
    x, y = np.random.default_rng(0).uniform(0, width, (2, 20_000))
    return np.column_stack([x, y, 3 * np.sin(x / width * 7) + 2 * np.cos(y / width * 5)])


def make_facade(width=30, height=15):
    """A wall across y with balconies, and no ground."""
    rectangles = [([0, 0, 0], [width, 0, 0], [0, 0, height])]
    for x in range(1, width - 4, 6):
        for z in range(3, height - 2, 3):
            rectangles += [([x, 0, z], [3, 0, 0], [0, 1.5, 0]), ([x, 1.5, z], [3, 0, 0], [0, 0, 1])]
    return sample_rectangles(rectangles)


def make_sloping_street():
    ground = ([0, 0, 0], [30, 0, 4], [0, 12, 0])
    return sample_rectangles([ground, ([0, 0, 0], [30, 0, 4], [0, 0, 15]), ([0, 12, 0], [30, 0, 4], [0, 0, 10])])


def make_walls():
    corners_and_edges = [([0, 0, 0], [6, 0, 0]), ([0, 3, 0], [6, 0, 0]), ([0, 0, 0], [0, 3, 0]), ([6, 0, 0], [0, 3, 0])]
    return sample_rectangles([(corner, edge, [0, 0, 3]) for corner, edge in corners_and_edges], 400)


def make_pole(radius=0.05, height=12):
    angle, z = np.random.default_rng(0).uniform(0, [[2 * np.pi], [height]], (2, 5000))
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), z])


def make_tree():
    crown = np.random.default_rng(0).normal([0, 0, 9], [1.5, 1.5, 2], (15_000, 3))
    return np.vstack([make_pole(0.2, 9), crown])
