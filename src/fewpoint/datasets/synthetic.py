"""Synthetic scenes and shapes, for the demo, the tests and timings.

Stored test fixtures depend on the exact points, and so on the order in which random numbers are drawn.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.geometry.rotation import make_z_rotation


class _VillageClass(IntEnum):
    GROUND = 2
    HEDGE = 3
    TREE = 5
    BUILDING = 6
    CAR = 8


class _RoomClass(IntEnum):
    FLOOR = 2
    CEILING = 3
    WALL = 4
    TABLE = 5
    CHAIR = 6
    CABINET = 7


VILLAGE_CLASS_NAMES = {member.value: member.name.lower() for member in _VillageClass}

_PLOT_WIDTH = 16  # meters, approximately
_ROOF_COLORS = ((0.62, 0.3, 0.24), (0.42, 0.42, 0.45))
_TREE_COLOR = (0.24, 0.42, 0.2)
_HEDGE_COLOR = (0.27, 0.44, 0.2)
_GRASS_COLOR = (0.4, 0.48, 0.28)
_PAVEMENT_COLOR = (0.5, 0.48, 0.44)
_ROOM_COLORS = {
    _RoomClass.FLOOR: (0.5, 0.42, 0.34),
    _RoomClass.CEILING: (0.8, 0.8, 0.78),
    _RoomClass.WALL: (0.76, 0.74, 0.68),
    _RoomClass.TABLE: (0.6, 0.45, 0.28),
    _RoomClass.CHAIR: (0.2, 0.25, 0.4),
    _RoomClass.CABINET: (0.55, 0.5, 0.42),
}


class _SceneObject(NamedTuple):
    xyz: np.ndarray  # (point_count, 3), about the center of its plot
    code: int
    color: Sequence[float]


class _SceneBuilder:
    """Samples surfaces at one density, in points per square meter, and collects them with a class and a color."""

    def __init__(self, seed: int, density: float) -> None:
        self.rng = np.random.default_rng(seed)
        self.density = density
        self._xyz: list[np.ndarray] = []
        self._rgb: list[np.ndarray] = []
        self._labels: list[np.ndarray] = []

    def add_object(self, xyz: np.ndarray, code: int, color: Sequence[float]) -> None:
        rgb = np.array(color) * self.rng.uniform(0.85, 1.15) + self.rng.normal(0, 0.04, (len(xyz), 3))
        self._xyz.append(xyz)
        self._rgb.append(rgb.clip(0, 1))
        self._labels.append(np.full(len(xyz), int(code)))

    def sample_rectangle(
        self, corner: ArrayLike, first_edge: ArrayLike, second_edge: ArrayLike, density_factor: float = 1.0
    ) -> np.ndarray:
        edges = np.array([first_edge, second_edge], float)
        point_count = self.rng.poisson(density_factor * self.density * np.linalg.norm(np.cross(*edges)))
        return np.asarray(corner) + self.rng.random((point_count, 2)) @ edges

    def sample_box(
        self, size: tuple[float, float, float], base_height: float = 0.0, side_density_factor: float = 1.0
    ) -> np.ndarray:
        """Sample the top and the sides of a box that is centered on the z axis."""
        x_edge, y_edge, z_edge = np.diag(size)
        corner = np.array([0, 0, base_height]) - (x_edge + y_edge) / 2
        sides = [
            self.sample_rectangle(corner + offset, edge, z_edge, side_density_factor)
            for offset, edge in _list_sides(x_edge, y_edge)
        ]
        return np.concatenate([self.sample_rectangle(corner + z_edge, x_edge, y_edge), *sides])

    def build_cloud(self, noise_deviation: float) -> PointCloud:
        xyz = np.concatenate(self._xyz)
        rgb = np.round(np.concatenate(self._rgb) * 255).astype(np.uint8)
        return PointCloud(xyz + self.rng.normal(0, noise_deviation, xyz.shape), rgb, np.concatenate(self._labels))


def _list_sides(x_edge: np.ndarray, y_edge: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the start and the edge vector of each side of a rectangle with a corner at the origin."""
    origin = np.zeros(3)
    return [(origin, x_edge), (y_edge, x_edge), (origin, y_edge), (x_edge, y_edge)]


def generate_village(seed: int = 0, size: float = 80.0, density: float = 10.0) -> PointCloud:
    """Return an aerial scan of terrain with houses, trees, hedges and cars: `size` meters wide, `density` points/m²."""
    scene = _SceneBuilder(seed, density)
    plots_per_side = max(2, round(size / _PLOT_WIDTH))
    plot_width = size / plots_per_side
    phases = scene.rng.uniform(0, 6, 2)

    def compute_terrain_height(xyz: np.ndarray) -> np.ndarray:
        return 1.2 * np.sin(xyz[..., 0] / 23 + phases[0]) + 0.9 * np.cos(xyz[..., 1] / 17 + phases[1])

    plot_types = scene.rng.permutation(np.resize(["house", "trees", "yard", "house", "trees"], plots_per_side**2))
    for index, plot_type in enumerate(plot_types):
        row, column = divmod(index, plots_per_side)
        center = np.array([row + 0.5, column + 0.5, 0]) * plot_width
        rotation = make_z_rotation(scene.rng.uniform(0, np.pi))
        ground = scene.sample_rectangle([-plot_width / 2, -plot_width / 2, 0], [plot_width, 0, 0], [0, plot_width, 0])
        if plot_type == "house":
            house, footprint = _generate_house(scene)
            objects = [house]
            ground = ground[(np.abs(ground @ rotation.T)[:, :2] > footprint / 2).any(1)]
        elif plot_type == "trees":
            objects = [_generate_tree(scene, x) for x in (-3.6, 3.6)]
        else:
            objects = [_generate_hedge(scene), *(_generate_car(scene, x) for x in (-3.4, 0, 3.4))]
        for xyz, code, color in objects:
            scene.add_object(xyz @ rotation + center + [0, 0, compute_terrain_height(center)], code, color)
        ground += center
        ground[:, 2] = compute_terrain_height(ground)
        scene.add_object(ground, _VillageClass.GROUND, _PAVEMENT_COLOR if plot_type == "yard" else _GRASS_COLOR)
    return scene.build_cloud(noise_deviation=0.03)


def _generate_house(scene: _SceneBuilder) -> tuple[_SceneObject, np.ndarray]:
    """Return a house with a gable roof, and its length and width."""
    length, width, eaves_height = scene.rng.uniform([8, 6, 3], [11, 8, 7])
    xyz = scene.sample_box((length, width, eaves_height), side_density_factor=0.3)
    roof_slope = scene.rng.uniform(0, 0.9)
    is_roof = xyz[:, 2] >= eaves_height
    xyz[is_roof, 2] += roof_slope * (width / 2 - np.abs(xyz[is_roof, 1]))
    color = _ROOF_COLORS[scene.rng.integers(len(_ROOF_COLORS))]
    return _SceneObject(xyz, _VillageClass.BUILDING, color), np.array([length, width])


def _generate_tree(scene: _SceneBuilder, x: float) -> _SceneObject:
    crown_radius, crown_height = scene.rng.uniform([2.2, 5], [3.8, 10])
    directions = scene.rng.normal(size=(int(7 * scene.density * crown_radius**2), 3))
    radii = crown_radius * scene.rng.uniform(0.3, 1, (len(directions), 1)) ** 0.4
    crown = directions * (radii / np.linalg.norm(directions, axis=1, keepdims=True)) + [0, 0, crown_height]
    trunk = scene.sample_box((0.4, 0.4, crown_height - crown_radius), side_density_factor=0.6)
    xyz = np.concatenate([crown, trunk]) + [x, scene.rng.uniform(-2, 2), 0]
    return _SceneObject(xyz, _VillageClass.TREE, _TREE_COLOR)


def _generate_hedge(scene: _SceneBuilder) -> _SceneObject:
    xyz = scene.sample_box((11, 1.4, 1.5)) + [0, 4, 0]
    return _SceneObject(xyz + scene.rng.normal(0, 0.13, xyz.shape), _VillageClass.HEDGE, _HEDGE_COLOR)


def _generate_car(scene: _SceneBuilder, x: float) -> _SceneObject:
    body = scene.sample_box((1.8, 4.3, 0.7), base_height=0.25)
    cabin = scene.sample_box((1.6, 2.2, 0.5), base_height=0.95)
    color = scene.rng.uniform(0.15, 0.85, 3).tolist()
    return _SceneObject(np.concatenate([body, cabin]) + [x, -2, 0], _VillageClass.CAR, color)


def generate_room(seed: int = 0, density: float = 500.0) -> PointCloud:
    """Return a room in meters, at `density` points/m², with the codes of `_RoomClass`."""
    scene = _SceneBuilder(seed, density)
    rng = scene.rng

    def add_object(xyz: np.ndarray, code: _RoomClass) -> None:
        scene.add_object(xyz, code, _ROOM_COLORS[code])

    x_edge, y_edge, z_edge = np.diag(rng.uniform([5.5, 4, 2.6], [7, 5, 3]))
    add_object(scene.sample_rectangle(0, x_edge, y_edge), _RoomClass.FLOOR)
    add_object(scene.sample_rectangle(z_edge, x_edge, y_edge), _RoomClass.CEILING)
    for corner, edge in _list_sides(x_edge, y_edge):
        add_object(scene.sample_rectangle(corner, edge, z_edge), _RoomClass.WALL)
    for x_fraction in (0.28, 0.72):
        center = x_fraction * x_edge + rng.uniform(0.4, 0.5) * y_edge
        rotation = make_z_rotation(rng.uniform(-0.4, 0.4))
        add_object(_generate_table(scene) @ rotation + center, _RoomClass.TABLE)
        for side in (-1, 1):
            add_object(_generate_chair(scene, side) @ rotation + center, _RoomClass.CHAIR)
        cabinet = scene.sample_box((1.0, 0.45, rng.uniform(1.2, 2)))
        add_object(cabinet + x_fraction * x_edge + y_edge - [0, 0.3, 0], _RoomClass.CABINET)
    return scene.build_cloud(noise_deviation=0.003)


def _generate_table(scene: _SceneBuilder) -> np.ndarray:
    legs = [scene.sample_box((0.06, 0.06, 0.7)) + [x, y, 0] for x in (-0.7, 0.7) for y in (-0.35, 0.35)]
    return np.concatenate([scene.sample_box((1.6, 0.9, 0.05), base_height=0.7), *legs])


def _generate_chair(scene: _SceneBuilder, side: int) -> np.ndarray:
    """Return a chair that faces a table at the origin, from the `side` (−1 or 1) of the y axis."""
    seat = scene.sample_box((0.45, 0.45, 0.08), base_height=0.4)
    back = scene.sample_box((0.45, 0.05, 0.45), base_height=0.48) + [0, 0.2 * side, 0]
    column = scene.sample_box((0.08, 0.08, 0.4))
    return np.concatenate([seat, back, column]) + [scene.rng.uniform(-0.3, 0.3), 0.8 * side, 0]


def generate_stool(seed: int = 0, count: int = 1200, random_pose: bool = False) -> PointCloud:
    """Return `count` points on a round seat (1), four legs (2) and a back (3), with random proportions."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(1, 4, count)
    radius, seat_height, back_height = rng.uniform([0.4, 0.8, 0.6], [0.6, 1.1, 0.9])
    # Each point has two surface parameters and a leg. Its label selects one of the three surfaces.
    angles = rng.uniform(0, 7, count)
    fractions = rng.random(count)
    leg_angles = rng.integers(4, size=count) * np.pi / 2
    seat_radii = radius * fractions**0.5
    seat = [seat_radii * np.cos(angles), seat_radii * np.sin(angles), np.full(count, seat_height)]
    legs = [
        0.8 * radius * np.cos(leg_angles) + 0.03 * np.cos(angles),
        0.8 * radius * np.sin(leg_angles),
        seat_height * fractions,
    ]
    back = [radius * np.cos(angles / 4), radius * np.sin(angles / 4), seat_height + back_height * fractions]
    xyz = np.choose(labels - 1, np.array([seat, legs, back])).T + rng.normal(0, 0.003, (count, 3))
    if random_pose:
        rotation = np.linalg.qr(rng.normal(size=(3, 3))).Q
        xyz = xyz @ rotation * rng.uniform(0.1, 50) + 100
    return PointCloud(xyz, labels=labels)


def sample_clicks(labels: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Return labels in which `count` random points of each class keep their code, and the others are unlabelled."""
    rng = np.random.default_rng(seed)
    clicks = np.full(len(labels), UNLABELLED, np.int32)
    for code in np.unique(labels[labels >= 0]):
        clicks[rng.permutation(np.flatnonzero(labels == code))[:count]] = code
    return clicks
