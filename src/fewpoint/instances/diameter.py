"""The diameter of a stem or a pole: a robust fit of a cylinder to the points around breast height."""

from typing import NamedTuple

import numpy as np

BREAST_HEIGHT = 1.3  # meters, as all lengths here
SLICE_HALF_HEIGHT = 0.3
MIN_POINT_COUNT = 12

_RADIUS_RANGE = (0.01, 1.5)
_TRIAL_COUNT = 128
_MAX_TRIAL_POINT_COUNT = 400
_MIN_TRIAL_SCORE = 0.2  # a point on the circle scores 1
_BASE_TOLERANCE, _RELATIVE_TOLERANCE = 0.008, 0.06  # range noise, and bark or an oval section
_ITERATION_COUNT = 12
_CONVERGED_STEP = 1e-4
_DIVERGED_RADIUS = 2 * _RADIUS_RANGE[1]  # as on a wall
_BIWEIGHT_WIDTH = 2.0  # tolerances
_MIN_INLIER_SHARE = 0.5
_MAX_INSIDE_SHARE = 0.1  # of the inliers: a stem hides its inside, and foliage does not
_MAX_CENTROID_OFFSET = 0.9  # radii from the axis: that of a quarter circle
_MAX_LEAN = 0.7
_DAMPING = 1e-9

# The parameters of a cylinder: its axis at breast height, that axis's change of x and y with z, and its radius.
_CENTER, _LEAN, _RADIUS = slice(0, 2), slice(2, 4), 4


class StemSection(NamedTuple):
    center: np.ndarray  # (2,) at breast height
    diameter: float  # perpendicular to the axis


def fit_stem_section(points: np.ndarray) -> StemSection | None:
    """Return the section of `points` (point_count, 3), whose z is 0 at breast height, or None if they show no stem."""
    if len(points) < MIN_POINT_COUNT:
        return None
    origin = np.append(np.median(points[:, :2], axis=0), 0)
    points = points - origin
    drift = np.linalg.lstsq(np.column_stack([points[:, 2], np.ones(len(points))]), points[:, :2])[0][0]
    trials = [_find_best_circle(points, lean) for lean in (np.zeros(2), drift.clip(-_MAX_LEAN, _MAX_LEAN))]
    score, cylinder = max(trials, key=lambda trial: trial[0])
    if score <= _MIN_TRIAL_SCORE:  # most objects have no stem, and the refinement takes most of the time
        return None
    cylinder = _refine_cylinder(points, cylinder)
    if not _is_stem(points, cylinder):
        return None
    return StemSection(origin[:2] + cylinder[_CENTER], float(2 * cylinder[_RADIUS]))


def _compute_tolerance(radius: np.ndarray) -> np.ndarray:
    return _BASE_TOLERANCE + _RELATIVE_TOLERANCE * radius


def _find_best_circle(points: np.ndarray, lean: np.ndarray) -> tuple[float, np.ndarray]:
    """RANSAC on the points projected along `lean`. Return the best cylinder's score per point and its parameters."""
    points = points[:: 1 + len(points) // _MAX_TRIAL_POINT_COUNT]
    plane = (points[:, :2] - points[:, 2:] * lean) @ [1, 1j]
    # One tolerance serves all circles, or else a large one would win by enclosing a thin stem in its own.
    tolerance = _compute_tolerance(np.median(np.abs(plane)))
    first, second, third = plane[np.random.default_rng(0).integers(len(plane), size=(3, _TRIAL_COUNT))]
    with np.errstate(divide="ignore", invalid="ignore"):  # collinear points have no circle
        ratio = (third - first) / (second - first)
        centers = first + (second - first) * (ratio - np.abs(ratio) ** 2) / (2j * ratio.imag)
        radii = np.abs(centers - first)
        errors = (np.abs(plane - centers[:, None]) - radii[:, None]) / tolerance
    scores = np.maximum(1 - errors**2, 0).sum(axis=1) - (errors < -_BIWEIGHT_WIDTH).sum(axis=1)
    scores = np.where((radii > _RADIUS_RANGE[0]) & (radii < _RADIUS_RANGE[1]), scores, 0)
    best = scores.argmax()
    return float(scores[best]) / len(plane), np.array([centers[best].real, centers[best].imag, *lean, radii[best]])


def _compute_radial_offsets(points: np.ndarray, cylinder: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's (3,) offset from the nearest point of the axis, and that point's z."""
    axis = np.append(cylinder[_LEAN], 1)
    offsets = points - np.append(cylinder[_CENTER], 0)
    axis_z = offsets @ axis / (axis @ axis)
    return offsets - axis_z[:, None] * axis, axis_z


def _refine_cylinder(points: np.ndarray, cylinder: np.ndarray) -> np.ndarray:
    """Gauss-Newton steps on the distances from the surface, with Tukey's biweight."""
    for _ in range(_ITERATION_COUNT):
        offsets, axis_z = _compute_radial_offsets(points, cylinder)
        distances = np.maximum(np.linalg.norm(offsets, axis=1), _DAMPING)
        errors = distances - cylinder[_RADIUS]
        weights = np.maximum(1 - (errors / (_BIWEIGHT_WIDTH * _compute_tolerance(cylinder[_RADIUS]))) ** 2, 0) ** 2
        directions = offsets[:, :2] / distances[:, None]
        jacobian = np.column_stack([directions, directions * axis_z[:, None], np.ones(len(points))])
        weighted = jacobian.T * weights
        step = np.linalg.lstsq(weighted @ jacobian, weighted @ errors, rcond=_DAMPING)[0]
        cylinder = cylinder + step
        if np.abs(step).max() < _CONVERGED_STEP or abs(cylinder[_RADIUS]) > _DIVERGED_RADIUS:
            break
    return cylinder


def _is_stem(points: np.ndarray, cylinder: np.ndarray) -> bool:
    """Return whether most points lie on the cylinder, few inside it, and on an arc that determines its radius."""
    radius = cylinder[_RADIUS]
    if not _RADIUS_RANGE[0] < radius < _RADIUS_RANGE[1] or np.linalg.norm(cylinder[_LEAN]) > _MAX_LEAN:
        return False
    offsets, axis_z = _compute_radial_offsets(points, cylinder)
    errors = (np.linalg.norm(offsets, axis=1) - radius) / _compute_tolerance(radius)
    is_inlier = np.abs(errors) < 1
    inlier_count = is_inlier.sum()
    return bool(
        inlier_count >= max(MIN_POINT_COUNT, _MIN_INLIER_SHARE * len(points))
        and (errors < -_BIWEIGHT_WIDTH).sum() <= _MAX_INSIDE_SHARE * inlier_count
        and np.linalg.norm(offsets[is_inlier].mean(axis=0)) < _MAX_CENTROID_OFFSET * radius
        and axis_z[is_inlier].min() < 0 < axis_z[is_inlier].max()
    )
