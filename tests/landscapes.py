"""Generated aerial surveys with a known ground surface and ASPRS codes. Lengths are in meters."""

from dataclasses import dataclass, replace

import numpy as np

OTHER, GROUND, HIGH_VEGETATION, BUILDING, LOW_NOISE, WIRE, POLE, BRIDGE, HIGH_NOISE = 1, 2, 5, 6, 7, 14, 15, 17, 18
RANGE_NOISE = 0.03


@dataclass(frozen=True)
class Landscape:
    xyz: np.ndarray
    codes: np.ndarray
    elevation: np.ndarray  # of the true ground under each point

    def select(self, mask):
        return Landscape(self.xyz[mask], self.codes[mask], self.elevation[mask])

    def raise_points(self, mask, z, code):
        xyz = self.xyz.copy()
        xyz[mask, 2] += (z - self.elevation)[mask]
        return replace(self, xyz=xyz, codes=np.where(mask, code, self.codes))

    def add_points(self, base_indices, offsets, code):
        """Add points at `offsets` from the ground under existing points."""
        elevation = self.elevation[base_indices]
        xyz = np.column_stack([self.xyz[base_indices, :2], elevation]) + offsets
        return Landscape(
            np.vstack([self.xyz, xyz]), np.r_[self.codes, np.full(len(xyz), code)], np.r_[self.elevation, elevation]
        )


def make_ground(get_elevation, size=(120, 120), density=4.0, seed=0):
    rng = np.random.default_rng(seed)
    x, y = (rng.random((int(size[0] * size[1] * density), 2)) * size).T
    elevation = get_elevation(x, y) + np.zeros(len(x))
    return Landscape(
        np.column_stack([x, y, elevation + rng.normal(0, RANGE_NOISE, len(x))]), np.full(len(x), GROUND), elevation
    )


def add_trees(scene, count, penetration=0.2, seed=1):
    """Add crowns that let the fraction `penetration` of the pulses through to the ground."""
    rng = np.random.default_rng(seed)
    xy = scene.xyz[:, :2]
    tops = np.zeros(len(xy))
    for center in rng.choice(xy[scene.codes == GROUND], count):
        radius, height = rng.uniform(2.5, 5), rng.uniform(9, 24)
        squared = ((xy[:, 0] - center[0]) ** 2 + (xy[:, 1] - center[1]) ** 2) / radius**2
        tops = np.maximum(tops, np.where(squared < 1, height * (1 - 0.35 * squared), 0))
    is_hit = (tops > 0) & (scene.codes == GROUND) & (rng.random(len(xy)) > penetration)
    return scene.raise_points(is_hit, scene.elevation + tops * (1 - 0.6 * rng.random(len(xy)) ** 2), HIGH_VEGETATION)


def add_building(scene, center, size, height, pitch=0.0, angle=0.3):
    offsets = scene.xyz[:, :2] - center
    along, across = offsets @ [np.cos(angle), np.sin(angle)], offsets @ [-np.sin(angle), np.cos(angle)]
    is_inside = (np.abs(along) < size[0] / 2) & (np.abs(across) < size[1] / 2)
    roof = scene.elevation[is_inside].max() + height + pitch * (size[1] / 2 - np.abs(across))
    return scene.raise_points(is_inside, roof, BUILDING)


def add_noise(scene, low, high, code, seed=2):
    """Add 0.5 % more points between two heights, half scattered and half in clumps of 20."""
    rng = np.random.default_rng(seed)
    clump_count = max(1, len(scene.xyz) // 8000)
    sizes = np.r_[np.ones(20 * clump_count, int), np.full(clump_count, 20)]
    bases = np.repeat(rng.choice(np.flatnonzero(scene.codes == GROUND), len(sizes)), sizes)
    offsets = np.outer(np.repeat(rng.uniform(low, high, len(sizes)), sizes), [0, 0, 1])
    return scene.add_points(bases, offsets + rng.normal(0, 0.3, offsets.shape), code)


def get_hill_elevation(x, y):
    return 5 * np.sin(x / 14) + 5 * np.sin(y / 19 + 1)


def make_village(get_elevation=get_hill_elevation, density=4.0):
    scene = make_ground(get_elevation, density=density)
    for center, size, pitch in [
        ((25, 30), (16, 10), 0.7),
        ((70, 25), (24, 14), 0),
        ((90, 80), (12, 9), 1),
        ((35, 85), (30, 12), 0.4),
    ]:
        scene = add_building(scene, center, size, 4, pitch)
    return add_trees(scene, 25)


def make_steep_forest(density=6.0):
    scene = make_ground(lambda x, y: 0.7 * x + 8 * np.sin(y / 15) + np.sin(x / 5), density=density)
    return add_trees(scene, 700, penetration=0.1)


def make_ridge():
    return add_trees(make_ground(lambda x, y: -0.7 * np.hypot(x - 0.3 * y - 40, 3)), 150)


def make_terraces():
    return add_trees(make_ground(lambda x, y: 2.5 * np.floor((x + 6 * np.sin(y / 20)) / 12)), 30)


def make_cliff():
    return add_trees(make_ground(lambda x, y: 25.0 * (x + 10 * np.sin(y / 15) > 70) + 0.03 * y), 30)


def make_bridge():
    scene = make_ground(lambda x, y: np.clip(np.abs(x - 60) - 25, 0, 7) - 7)
    x, y = scene.xyz[:, :2].T
    return scene.raise_points((np.abs(y - 0.3 * x - 40) < 6) & (np.abs(x - 60) < 29), 0, BRIDGE)


def make_lake():
    """A lake with no returns, around an island."""
    scene = add_trees(make_ground(lambda x, y: 0.15 * np.abs(np.hypot(x - 90, y - 90) - 45), (180, 180), 2), 60)
    return scene.select(np.abs(np.hypot(*(scene.xyz[:, :2] - 90).T) - 45) > 25)


def make_warehouse(center=(130, 110)):
    scene = add_building(make_ground(lambda x, y: 0.01 * x, (260, 220), 1.5), center, (180, 130), 6, pitch=0.03)
    return add_trees(scene, 60)


def make_parking_deck():
    """A flat roof that a ramp joins to the ground."""
    scene = add_building(make_ground(lambda x, y: 0.0, (220, 170), 1.5), (125, 85), (150, 110), 8, angle=0)
    x, y = scene.xyz[:, :2].T
    return scene.raise_points((np.abs(y - 85) < 4) & (x > 10) & (x < 50), (x - 10) / 5, BUILDING)


def make_power_line(wire_spacing=1.5):
    scene = add_trees(make_ground(lambda x, y: 0.0, (200, 60)), 20)
    base = np.linalg.norm(scene.xyz[:, :2] - [0, 30], axis=1).argmin()
    x = np.arange(0, 200, wire_spacing)
    for y in (-5, 5):
        offsets = np.column_stack([x, np.full(len(x), y), 32 + 8 * ((x - 100) / 100) ** 2])
        scene = scene.add_points(np.full(len(x), base), offsets, WIRE)
    pole = np.column_stack([np.full(15, 60), np.full(15, 22), np.linspace(2, 30, 15)])
    return scene.add_points(np.full(len(pole), base), pole, POLE)


LANDSCAPES = {
    "hills": make_village,
    "slope": lambda: make_village(lambda x, y: 0.4 * x + 0.25 * y),
    "sparse": lambda: make_village(density=0.2),
    "dense": lambda: add_trees(add_building(make_ground(get_hill_elevation, (24, 24), 500), (12, 12), (9, 7), 3), 2),
    "steep forest": make_steep_forest,
    "sparse steep forest": lambda: make_steep_forest(density=1.0),
    "ridge": make_ridge,
    "terraces": make_terraces,
    "cliff": make_cliff,
    "bridge": make_bridge,
    "lake": make_lake,
    "warehouse": make_warehouse,
    "warehouse at the border": lambda: make_warehouse((215, 110)),
    "warehouse in a corner": lambda: make_warehouse((215, 190)),
    "parking deck": make_parking_deck,
    "power line": make_power_line,
    "low noise": lambda: add_noise(make_village(), -20, -2, LOW_NOISE),
    "low noise in forest": lambda: add_noise(make_steep_forest(), -20, -3, LOW_NOISE),
    "high noise": lambda: add_noise(make_village(density=12), 40, 150, HIGH_NOISE),
}
