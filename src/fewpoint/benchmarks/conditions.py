"""Changes to a real outdoor scan, or to its example, that the other does not show. Lengths are in meters."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud

SLOPE_DEGREES = 25
HILL_HEIGHT, HILL_SCALES = 5, (14, 19)
TERRACE_WIDTH = 10  # buildings stay level within a terrace
NOISE_SHARE, NOISE_CLUMP_SIZE, NOISE_CLUMP_RADIUS = 0.005, 20, 0.3
ROOF_PLOT_WIDTH, ROOF_SIZE, ROOF_HEIGHT, ROOF_ROUGHNESS = 170, (120, 90), 9, 0.02
SPARSE_SHARE = 0.15
STRAY_COUNT, STRAY_OFFSET = 200, (-7e5, -6e6, 0)

CodesByName = Mapping[str, int]


class Condition(NamedTuple):
    transform: Callable[[PointCloud, CodesByName, np.random.Generator], PointCloud]
    changes_example: bool = False
    required_classes: tuple[str, ...] = ("ground",)


def _add_relief(cloud: PointCloud, codes: CodesByName, get_height: Callable[[np.ndarray], np.ndarray]) -> PointCloud:
    xy = cloud.xyz[:, :2] - cloud.xyz[:, :2].mean(axis=0)
    terraces = np.floor(xy / TERRACE_WIDTH)
    levels = np.max([get_height((terraces + corner) * TERRACE_WIDTH) for corner in np.ndindex(2, 2)], axis=0)
    heights = np.where(cloud.labels == codes.get("building", np.inf), levels, get_height(xy))
    return replace(cloud, xyz=cloud.xyz + np.outer(heights, [0, 0, 1]))


def _add_slope(cloud: PointCloud, codes: CodesByName, rng: np.random.Generator) -> PointCloud:
    azimuth = rng.uniform(0, 2 * np.pi)
    gradient = np.tan(np.radians(SLOPE_DEGREES)) * np.array([np.cos(azimuth), np.sin(azimuth)])
    return _add_relief(cloud, codes, lambda xy: xy @ gradient)


def _add_hills(cloud: PointCloud, codes: CodesByName, rng: np.random.Generator) -> PointCloud:
    phases = rng.uniform(0, 2 * np.pi, 2)
    return _add_relief(cloud, codes, lambda xy: HILL_HEIGHT * np.sin(xy / HILL_SCALES + phases).sum(axis=1))


def _append_points(cloud: PointCloud, xyz: np.ndarray, sources: np.ndarray, keeps_labels: bool) -> PointCloud:
    """Add points at `xyz` with the attributes of the points at the indices `sources`."""
    result = cloud[np.append(np.arange(len(cloud)), sources)]
    result.xyz[len(cloud) :] = xyz
    if not keeps_labels and result.labels is not None:
        result.labels[len(cloud) :] = UNLABELLED
    return result


def _add_noise(
    height_range: tuple[float, float], cloud: PointCloud, codes: CodesByName, rng: np.random.Generator
) -> PointCloud:
    """Half of the noise is scattered, and half is in clumps."""
    clump_count = int(NOISE_SHARE * len(cloud) / 2 / NOISE_CLUMP_SIZE)
    scattered_count = clump_count * NOISE_CLUMP_SIZE
    centers = rng.choice(cloud.xyz[cloud.labels == codes["ground"]], scattered_count + clump_count)
    centers[:, 2] += rng.uniform(*height_range, len(centers))
    clumps = rng.normal(centers[scattered_count:].repeat(NOISE_CLUMP_SIZE, axis=0), NOISE_CLUMP_RADIUS)
    xyz = np.vstack([centers[:scattered_count], clumps])
    return _append_points(cloud, xyz, rng.integers(len(cloud), size=len(xyz)), keeps_labels=False)


def _add_large_roof(cloud: PointCloud, codes: CodesByName, rng: np.random.Generator) -> PointCloud:
    """Beside the scan, add level ground at its density, with one flat roof."""
    ground_xyz = cloud.xyz[cloud.labels == codes["ground"]]
    density = np.median(np.unique(np.floor(ground_xyz[:, :2] / 2), axis=0, return_counts=True)[1]) / 4
    xy = rng.uniform(0, ROOF_PLOT_WIDTH, (int(ROOF_PLOT_WIDTH**2 * density), 2))
    is_roof = (np.abs(2 * xy - ROOF_PLOT_WIDTH) < ROOF_SIZE).all(axis=1)
    z = rng.normal(np.median(ground_xyz[:, 2]) + ROOF_HEIGHT * is_roof, ROOF_ROUGHNESS)
    return_counts = cloud.get_attribute("number_of_returns")
    is_single_return = True if return_counts is None else return_counts <= 1
    roof_sources, ground_sources = (
        rng.choice(np.flatnonzero((cloud.labels == codes[name]) & is_single_return), len(xy))
        for name in ("building", "ground")
    )
    xyz = np.column_stack([xy + [cloud.xyz[:, 0].max(), cloud.xyz[:, 1].min()], z])
    return _append_points(cloud, xyz, np.where(is_roof, roof_sources, ground_sources), keeps_labels=True)


def _thin_points(cloud: PointCloud, _: CodesByName, rng: np.random.Generator) -> PointCloud:
    return cloud[rng.random(len(cloud)) < SPARSE_SHARE]


def _add_strays(cloud: PointCloud, _: CodesByName, rng: np.random.Generator) -> PointCloud:
    xyz = np.tile(cloud.xyz.min(axis=0) + STRAY_OFFSET, (STRAY_COUNT, 1))
    return _append_points(cloud, xyz, rng.integers(len(cloud), size=STRAY_COUNT), keeps_labels=False)


CONDITIONS = {
    "slope": Condition(_add_slope),
    "hills": Condition(_add_hills),
    "low noise": Condition(partial(_add_noise, (-20, -2))),
    "high noise": Condition(partial(_add_noise, (40, 150))),
    "large roof": Condition(_add_large_roof, required_classes=("ground", "building")),
    "sparse scan": Condition(_thin_points),
    "sparse example": Condition(_thin_points, changes_example=True),
    "stray example": Condition(_add_strays, changes_example=True),
}
