"""The up axis from geometry: a default axis is kept unless the scan plainly rests on another."""

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.scans.axis_evidence import (
    CERTAIN_FLOOR_RATIO,
    FULL_GROUND_COVERAGE,
    MAX_NO_FLOOR_SCORE,
    NO_GROUND_COVERAGE,
    PARTIAL_GROUND_COVERAGE,
    AxisEvidence,
)
from fewpoint.scans.sampling import SMALL_SAMPLE_SIZE

LIKELY_COVERAGE_RATIO = 1.15
MIN_RARE_AXIS_VEGETATION_FRACTION = 0.2
MIN_FACADE_HEIGHT_IN_MILLIMETERS = 2000
LIKELY_FLOOR_RATIO = 1.15  # the candidate's floor score over the default's


def detect_up_axis(xyz: np.ndarray, is_z_conventional: bool = False, fallback: str | None = None) -> str:
    """Return the up axis of finite (point_count, 3) points. If it is ambiguous, return `fallback` or raise.

    `is_z_conventional` is for formats that specify z, such as LAS: they need stronger evidence for another axis.
    """
    coarse = AxisEvidence.from_points(xyz, SMALL_SAMPLE_SIZE)
    if coarse is None or _is_plainly_upright(coarse, is_z_conventional):
        return "z"
    if coarse.compare_axes("y", "z").is_forest:  # sparse ground is continuous only in large voxels
        return "y"
    evidence = AxisEvidence.from_points(xyz) or coarse
    y_up = evidence.compare_axes("y", "z")
    # Upside down, roofs and crowns can pass for ground, but cover less of the footprint than the true ground.
    may_be_y_down = y_up.opposite.ground_coverage > LIKELY_COVERAGE_RATIO * y_up.candidate.ground_coverage
    if y_up.is_open_scene and not may_be_y_down:
        return "y"
    if not is_z_conventional and (rare_axis := _find_rare_axis(evidence)):
        return rare_axis
    if y_up.floor_ratio > (CERTAIN_FLOOR_RATIO if is_z_conventional else LIKELY_FLOOR_RATIO):
        return "y"
    is_wide_ground = any(evidence.is_wide_ground(axis, "z") for axis in ("y", "-y"))
    if not (y_up.is_open_scene or is_wide_ground or y_up.floor_ratio > LIKELY_FLOOR_RATIO):
        return "z"
    if fallback is None:
        raise FewpointError(
            "expected one plausible up axis, got a surface across y that could be the ground or a wall; "
            "pass `up='y'` or `up='-y'` if it is the ground, or else pass `up='z'`."
        )
    return fallback


def _is_plainly_upright(evidence: AxisEvidence, is_z_conventional: bool) -> bool:
    """Return whether a small sample already rules out the other axes, as it does for most scans."""
    z_up = evidence.measure_axis("z")
    if not is_z_conventional and z_up.ground_coverage < NO_GROUND_COVERAGE:
        return False
    return all(
        rival.ground_coverage < NO_GROUND_COVERAGE
        or z_up.floor_score > CERTAIN_FLOOR_RATIO * max(rival.floor_score, MAX_NO_FLOOR_SCORE)
        for rival in map(evidence.measure_axis, ("y", "-y"))
    )


def _find_rare_axis(evidence: AxisEvidence) -> str | None:
    """Return -y, x or -x if the scan plainly rests on that axis. Cameras and photogrammetry write y down."""
    if evidence.vegetation_fraction >= MIN_RARE_AXIS_VEGETATION_FRACTION:
        for axis in ("-y", "x", "-x"):
            comparison = evidence.compare_axes(axis, "z")
            if comparison.is_open_scene and comparison.is_one_sided and comparison.candidate.aspect_ratio < 1:
                return axis
    y_up, y_down = evidence.compare_axes("y", "z"), evidence.compare_axes("-y", "z")
    # A room with a floor and no ceiling under z is upright, whatever its walls score.
    is_upright = evidence.compare_axes("z", "y").has_unique_floor
    is_y_down = y_down.floor_ratio > CERTAIN_FLOOR_RATIO * max(1, y_up.floor_ratio)
    return "-y" if is_y_down and not is_upright else None


def verify_up_hint(xyz: np.ndarray, up_hint: str) -> str:
    """Return `up_hint`, unless the finite (point_count, 3) points plainly rest on z."""
    coarse = None if up_hint == "z" else AxisEvidence.from_points(xyz, SMALL_SAMPLE_SIZE)
    if coarse is not None and coarse.compare_axes("z", up_hint).is_forest:
        return "z"
    evidence = coarse and AxisEvidence.from_points(xyz)
    if evidence is None:
        return up_hint
    z_up = evidence.compare_axes("z", up_hint)
    if up_hint == "-z":
        return "z" if z_up.is_one_sided and z_up.candidate.ground_coverage >= PARTIAL_GROUND_COVERAGE else up_hint
    is_terrain = evidence.is_wide_ground("z", up_hint) and evidence.extent.max() < MIN_FACADE_HEIGHT_IN_MILLIMETERS
    is_upright = is_terrain or z_up.is_open_scene or z_up.floor_ratio > LIKELY_FLOOR_RATIO
    return "z" if is_upright else up_hint


def verify_depth_axis(xyz: np.ndarray, fallback: str | None = None) -> str:
    """Return the up axis of finite (point_count, 3) points whose z is declared as a depth.

    Bathymetric files often name a depth datum and yet store elevations. If it is ambiguous, return `fallback` or raise.
    """
    evidence = AxisEvidence.from_points(xyz)
    if evidence is None:
        return "-z"
    z_up = evidence.compare_axes("z", "-z")
    if z_up.is_one_sided and z_up.candidate.ground_coverage >= FULL_GROUND_COVERAGE:
        return "z"
    is_depth_likely = z_up.opposite.ground_coverage > LIKELY_COVERAGE_RATIO * z_up.candidate.ground_coverage
    median_depth = np.median(xyz[:, 2])
    if median_depth < 0 and not is_depth_likely:
        if fallback in ("z", "-z"):
            return str(fallback)
        raise FewpointError(
            f"expected positive z, which is declared as a depth, got a median of {median_depth:.3g}; "
            "pass `up='z'` if z is an elevation, or else pass `up='-z'`."
        )
    return "-z"
