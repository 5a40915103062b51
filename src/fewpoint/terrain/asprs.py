"""The class codes of the ASPRS LAS specification that need no examples."""

import numpy as np

from fewpoint.terrain.model import Outlier, Terrain

UNCLASSIFIED, GROUND, LOW_VEGETATION, MEDIUM_VEGETATION, HIGH_VEGETATION, BUILDING, LOW_NOISE = range(1, 8)
HIGH_NOISE = 18
CLASS_NAMES = {
    UNCLASSIFIED: "unclassified",
    GROUND: "ground",
    LOW_VEGETATION: "low vegetation",
    MEDIUM_VEGETATION: "medium vegetation",
    HIGH_VEGETATION: "high vegetation",
    BUILDING: "building",
    LOW_NOISE: "low noise",
    HIGH_NOISE: "high noise",
}
VEGETATION_CODES = (LOW_VEGETATION, MEDIUM_VEGETATION, HIGH_VEGETATION)
GROUND_FILTER_CODES = (UNCLASSIFIED, GROUND, LOW_NOISE, HIGH_NOISE)


def classify_ground(terrain: Terrain, xyz: np.ndarray, height: np.ndarray) -> np.ndarray:
    """Return one of `GROUND_FILTER_CODES` for each of the (n, 3) points, given their (n,) heights."""
    codes = np.where(terrain.find_ground(xyz, height), np.uint8(GROUND), np.uint8(UNCLASSIFIED))
    outliers = terrain.find_outliers(xyz, height)
    codes[outliers == Outlier.LOW] = LOW_NOISE
    codes[outliers == Outlier.HIGH] = HIGH_NOISE
    return codes
