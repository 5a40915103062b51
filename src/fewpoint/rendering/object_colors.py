"""Colors for object identifiers."""

import numpy as np

from fewpoint.geometry.hashing import hash_positions
from fewpoint.instances.identifiers import NO_OBJECT, to_identifiers

NO_OBJECT_COLOR = (190, 190, 190)
_HUE_STEP = 0.618034  # the golden ratio, which keeps the hues of consecutive identifiers far apart
_CHANNEL_HUES = np.array([0, 2, 1]) / 3
_SATURATIONS, _BRIGHTNESSES = np.array([0.55, 0.75, 0.95]), np.array([0.6, 0.8, 0.95])


def get_object_colors(values: np.ndarray) -> np.ndarray:
    """Return (point_count, 3) uint8 colors that depend only on the identifiers. Points of no object are gray."""
    identifiers, indices = np.unique(to_identifiers(values, len(values)), return_inverse=True)
    shades = hash_positions(identifiers[:, None])[:, None]
    hues = (identifiers[:, None] % 2**24 * _HUE_STEP + _CHANNEL_HUES) % 1
    pure = (np.abs(6 * hues - 3) - 1).clip(0, 1)
    colors = np.round(255 * _BRIGHTNESSES[shades // 3 % 3] * (1 - _SATURATIONS[shades % 3] * (1 - pure)))
    colors[identifiers == NO_OBJECT] = NO_OBJECT_COLOR
    return colors.astype(np.uint8)[indices]
