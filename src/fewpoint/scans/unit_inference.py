"""Meters or feet: the unit of a cloud that declares none, from a comparison with one that does.

Spacing alone cannot decide, because a sparser scan looks like one in a smaller unit. Object height alone cannot,
because scenes differ. Map coordinates decide by their location, and otherwise both lengths must agree.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewpoint.core.units import METERS_PER_FOOT

# Distances between map coordinates, as a fraction of their distance from the origin
SAME_UNIT_DISTANCE = 0.1
OTHER_UNIT_DISTANCE = 0.02

# A "shift" is the logarithm of a ratio of lengths, scaled to be 0 if the units are equal and 1 if they are not.
NEUTRAL_SHIFT = 0.5
SPACING_TOLERANCE = 0.25
HEIGHT_TOLERANCE = 0.15
SAME_HEIGHT_SHIFT = 0.25
ROOM_HEIGHT_TOLERANCE = 0.08

# Object heights in meters
ROOM_HEIGHTS = (2.0, 4.5)
COMMON_OUTDOOR_HEIGHTS = (12.0, 30.0)
MAX_COMMON_HEIGHT = 40.0


class Measurements(NamedTuple):
    """Lengths in a cloud's own unit. Unknown lengths are 0."""

    spacing: float
    object_height: float
    map_position: Sequence[float] | None  # easting and northing, if the cloud is in map coordinates


def get_other_unit(meters_per_unit: float) -> float:
    """Return the unit that is confused with this one: feet for meters, and meters for any other."""
    return METERS_PER_FOOT if math.isclose(meters_per_unit, 1) else 1.0


def infer_meters_per_unit(cloud: Measurements, reference: Measurements, reference_unit: float) -> float | None:
    """Return the unit of `cloud`, given a `reference` in `reference_unit` meters. Return None if it is ambiguous."""
    other_unit = get_other_unit(reference_unit)
    ratio = reference_unit / other_unit  # of the cloud's numbers to the reference's, if it has the other unit
    if not cloud.spacing or not reference.spacing:
        return reference_unit
    spacing_shift = math.log(cloud.spacing / reference.spacing, ratio)
    height_shift = None
    if cloud.object_height and reference.object_height:
        height_shift = math.log(cloud.object_height / reference.object_height, ratio)

    is_other = _compare_map_positions(cloud, reference, ratio)
    if is_other is None and other_unit == METERS_PER_FOOT:
        is_other = _is_in_feet(cloud, reference, spacing_shift, height_shift)
    elif is_other is None:
        is_other = _is_in_meters(spacing_shift, height_shift)
    if is_other is None:
        return None
    return other_unit if is_other else reference_unit


def _compare_map_positions(cloud: Measurements, reference: Measurements, ratio: float) -> bool | None:
    """Return whether the cloud lies near the reference only after conversion, or None if it does in neither unit."""
    if cloud.map_position is None or reference.map_position is None:
        return None
    position, expected = np.array(cloud.map_position), np.array(reference.map_position)
    if np.linalg.norm(position - expected) < SAME_UNIT_DISTANCE * np.linalg.norm(expected):
        return False
    return (
        True if np.linalg.norm(position / ratio - expected) < OTHER_UNIT_DISTANCE * np.linalg.norm(expected) else None
    )


def _is_in_feet(
    cloud: Measurements, reference: Measurements, spacing_shift: float, height_shift: float | None
) -> bool | None:
    """Decide beside a reference in meters. Meters are far more common, so feet need positive evidence."""
    has_spacing_of_feet = abs(spacing_shift - 1) < SPACING_TOLERANCE
    is_too_tall = cloud.object_height > MAX_COMMON_HEIGHT
    if height_shift is None:
        return None if has_spacing_of_feet and is_too_tall else False
    has_height_of_feet = abs(height_shift - 1) < HEIGHT_TOLERANCE
    if has_spacing_of_feet and (has_height_of_feet or (is_too_tall and height_shift > NEUTRAL_SHIFT)):
        return True
    if spacing_shift < NEUTRAL_SHIFT:
        is_room = ROOM_HEIGHTS[0] < reference.object_height < ROOM_HEIGHTS[1]
        return None if is_room and abs(height_shift - 1) < ROOM_HEIGHT_TOLERANCE else False
    is_common = COMMON_OUTDOOR_HEIGHTS[0] < cloud.object_height < COMMON_OUTDOOR_HEIGHTS[1]
    if is_common and not has_height_of_feet:
        return False
    max_height_shift = SAME_HEIGHT_SHIFT if has_spacing_of_feet else NEUTRAL_SHIFT
    return False if height_shift < max_height_shift and not is_too_tall else None


def _is_in_meters(spacing_shift: float, height_shift: float | None) -> bool | None:
    """Decide beside a reference in feet or another unit. Both answers are likely, so both need evidence."""
    height_shift = spacing_shift if height_shift is None else height_shift
    if abs(spacing_shift) < SPACING_TOLERANCE and height_shift < NEUTRAL_SHIFT:
        return False
    if abs(spacing_shift - 1) < SPACING_TOLERANCE and height_shift > NEUTRAL_SHIFT:
        return True
    return False if spacing_shift < NEUTRAL_SHIFT and height_shift < HEIGHT_TOLERANCE else None
