"""The scales and offsets with which LAS stores float64 coordinates as 32-bit integers."""

from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import PointCloud, compute_bounds

MAX_RAW_COORDINATE = 2e9  # slightly below 2**31
MIN_REACH = 1e-3
EXACT_STEP_FRACTION = 1e-3  # a coordinate this close to a grid node lies on the grid

MAX_PLAUSIBLE_COORDINATE = 1e15
MAX_PLAUSIBLE_DISTANCE = 2e6  # from the median; beyond it, steps would be coarser than 0.001
NODATA_SENTINELS = (-9999, -32767, -32768, -99999, -999999)
MIN_SENTINEL_DEVIATIONS = 100  # in median absolute deviations
MIN_STRAY_DEVIATIONS = 1000
MAX_SAMPLE_COUNT = 100_000


class Quantization(NamedTuple):
    """coordinate = raw * scale + offset, with (3,) scales and offsets."""

    scales: np.ndarray
    offsets: np.ndarray

    def quantize(self, xyz: np.ndarray) -> np.ndarray:
        return np.round((xyz - self.offsets) / self.scales)

    def is_exact_for(self, xyz: np.ndarray) -> bool:
        raw = (xyz - self.offsets) / self.scales
        return bool(((np.abs(raw) < MAX_RAW_COORDINATE) & (np.abs(raw - np.round(raw)) < EXACT_STEP_FRACTION)).all())


def find_positioned_points(cloud: PointCloud) -> np.ndarray:
    """Return a (point_count,) mask that is False for non-finite and nodata coordinates.

    One nodata value, such as -3.4e38, would otherwise coarsen the scale of all the other points.
    """
    is_positioned = np.ones(len(cloud), bool)
    for column in cloud.xyz.T:
        is_positioned &= np.abs(column) < MAX_PLAUSIBLE_COORDINATE
    indices = np.flatnonzero(is_positioned)
    if not len(indices):
        return is_positioned
    for column in cloud.xyz.T:
        sample = column[indices[:: max(1, len(indices) // MAX_SAMPLE_COUNT)]]
        median = np.median(sample)
        typical_deviation = np.median(np.abs(sample - median))
        distances = np.abs(column - median)
        is_positioned &= distances <= max(MAX_PLAUSIBLE_DISTANCE, MIN_STRAY_DEVIATIONS * typical_deviation)
        distant = np.flatnonzero(distances > MIN_SENTINEL_DEVIATIONS * typical_deviation)
        is_positioned[distant[np.isin(column[distant], NODATA_SENTINELS)]] = False
    return is_positioned


def choose_quantization(xyz: np.ndarray) -> Quantization:
    """Return the finest decimal scales at which the finite (point_count, 3) coordinates fit in 32 bits."""
    bounds = compute_bounds(xyz) if len(xyz) else np.zeros((2, 3))
    offsets = np.round(bounds.mean(axis=0))
    reaches = np.maximum(np.abs(bounds - offsets).max(axis=0), MIN_REACH)
    horizontal_reach = reaches[:2].max()  # heights in meters must not coarsen longitudes and latitudes
    shared_reaches = np.array([horizontal_reach, horizontal_reach, reaches.max()])
    return Quantization(10 ** np.ceil(np.log10(shared_reaches / MAX_RAW_COORDINATE)), offsets)
