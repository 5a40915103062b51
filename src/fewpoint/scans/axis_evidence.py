"""Comparisons of a candidate up axis with a default one.

A wall with shelves resembles a floor with objects, and a facade resembles flat terrain, so each rule needs both support
for the candidate and a lack of support for the default.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fewpoint.scans.axes import get_axis_index, negate_axis, rotate_to_z_up
from fewpoint.scans.sampling import LARGE_SAMPLE_SIZE, draw_sample
from fewpoint.scans.support_surface import SupportEvidence, SurfaceSample, measure_support, sample_surfaces

# Limits of ground coverage
NO_GROUND_COVERAGE = 0.35  # below it, nothing supports the scan
PARTIAL_GROUND_COVERAGE = 0.45
OPEN_GROUND_COVERAGE = 0.55
FULL_GROUND_COVERAGE = 0.75
OPPOSITE_COVERAGE_RATIO = 1.5  # the ground's coverage over that of the top surface, where it decides the sign

# Open scenes
MIN_CELL_COUNT = 50
MAX_NO_FLOOR_SCORE = 0.008
MAX_OPEN_ASPECT_RATIO = 4
MIN_VEGETATION_FRACTION = 0.12
MIN_FOREST_VEGETATION_FRACTION = 0.55
FOREST_COVERAGE_RATIO = 3.5  # of the ground to the top and the sides, where the canopy hides part of it
MIN_OBJECT_FRACTION = 0.05
MIN_CROWDED_OBJECT_FRACTION = 0.25
MIN_WIDE_FLOOR_SCORE = 0.1
MAX_OPPOSITE_FLOOR_RATIO = 0.2
MAX_SHEET_ASPECT_RATIO = 0.3
MIN_PLANE_FRACTION = 0.5
MIN_WALL_FRACTION = 0.4
MAX_LEDGE_FRACTION = 0.04  # surfaces that are level under the default axis: on a sheet, they are balconies and sills
MAX_SHEET_VEGETATION_FRACTION = 0.78  # more is a hedge or a row of trees

# Bare ground differs from a facade only in size. This limit is in coordinate units, so it never rotates a scan.
MAX_FACADE_HEIGHT = 40

# Rooms
MIN_ROOM_FLOOR_SCORE = 0.03
MIN_ROOM_OBJECT_FRACTION = 0.45
MAX_ROOM_ASPECT_RATIO = 2.2
MAX_ROOM_OPEN_COVERAGE = 0.25
MIN_ENCLOSED_OBJECT_FRACTION = 0.8
MIN_OBLIQUE_WALL_COVERAGE = 0.15
CERTAIN_FLOOR_RATIO = 1.5  # the candidate's floor score over the default's


class AxisComparison(NamedTuple):
    """The evidence for a candidate up axis, for its opposite, and for the default axis."""

    candidate: SupportEvidence
    opposite: SupportEvidence
    default: SupportEvidence
    vegetation_fraction: float

    @property
    def is_sheet(self) -> bool:
        """Whether the scan is thin along the candidate axis."""
        return self.candidate.aspect_ratio < MAX_SHEET_ASPECT_RATIO

    @property
    def is_one_sided(self) -> bool:
        """Whether the candidate's ground is plainly more complete than the top surface."""
        return self.candidate.ground_coverage > OPPOSITE_COVERAGE_RATIO * self.opposite.ground_coverage

    @property
    def has_unique_floor(self) -> bool:
        """Whether the candidate has a floor and its opposite has none."""
        min_score = max(MAX_NO_FLOOR_SCORE, self.opposite.floor_score / MAX_OPPOSITE_FLOOR_RATIO)
        return self.candidate.floor_score > min_score

    @property
    def has_only_ground(self) -> bool:
        """Whether there is ground under the candidate axis, and none under the default."""
        min_coverage = OPEN_GROUND_COVERAGE if self.candidate.aspect_ratio < 1 else FULL_GROUND_COVERAGE
        # Seen edge-on, a sheet has a footprint of few cells, which objects cover by chance.
        return (
            self.candidate.ground_coverage >= min_coverage
            and self.candidate.cell_count >= MIN_CELL_COUNT
            and self.candidate.aspect_ratio < MAX_OPEN_ASPECT_RATIO
            and self.default.ground_coverage < (PARTIAL_GROUND_COVERAGE if self.is_sheet else NO_GROUND_COVERAGE)
            and self.default.floor_score < MAX_NO_FLOOR_SCORE
        )

    @property
    def is_open_scene(self) -> bool:
        """Whether vegetation or many objects stand on the candidate's ground."""
        candidate, opposite = self.candidate, self.opposite
        is_plane = (
            candidate.level_fraction > MIN_PLANE_FRACTION and candidate.object_fraction < MIN_CROWDED_OBJECT_FRACTION
        )
        has_ledges = candidate.level_fraction > MIN_WALL_FRACTION and self.default.level_fraction > MAX_LEDGE_FRACTION
        is_facade = self.is_sheet and (is_plane or has_ledges)
        is_hedge = self.is_sheet and self.vegetation_fraction > MAX_SHEET_VEGETATION_FRACTION
        is_cabinet = opposite.floor_score >= MIN_WIDE_FLOOR_SCORE
        has_vegetation = (
            self.vegetation_fraction >= MIN_VEGETATION_FRACTION and candidate.object_fraction >= MIN_OBJECT_FRACTION
        )
        is_crowded = (
            candidate.object_fraction >= MIN_CROWDED_OBJECT_FRACTION
            and candidate.floor_score >= MIN_WIDE_FLOOR_SCORE
            and self.has_unique_floor
        )
        return self.has_only_ground and (has_vegetation or is_crowded) and not (is_facade or is_hedge or is_cabinet)

    @property
    def is_forest(self) -> bool:
        """Whether dense vegetation stands on the candidate's ground."""
        if self.vegetation_fraction < MIN_FOREST_VEGETATION_FRACTION or not self.is_one_sided:
            return False
        rival_coverage = max(self.opposite.ground_coverage, self.default.ground_coverage)
        has_occluded_ground = (
            self.candidate.ground_coverage >= max(NO_GROUND_COVERAGE, FOREST_COVERAGE_RATIO * rival_coverage)
            and self.candidate.cell_count >= 2 * MIN_CELL_COUNT
            and not self.is_sheet
        )
        return self.is_open_scene or has_occluded_ground

    @property
    def is_plainly_better(self) -> bool:
        """Whether the scan rests on the candidate axis, as an open scene or as a room."""
        return self.is_open_scene or self.floor_ratio > CERTAIN_FLOOR_RATIO

    @property
    def floor_ratio(self) -> float:
        """The candidate's floor score over the default's if the scan is a room, and otherwise 0."""
        # The walls of a street or a quarry can outscore its ground, above all where that slopes.
        is_open_air = (
            self.default.ground_coverage >= FULL_GROUND_COVERAGE
            and self.default.open_coverage >= MAX_ROOM_OPEN_COVERAGE
        )
        is_enclosed = self.candidate.object_fraction >= MIN_ENCLOSED_OBJECT_FRACTION
        min_wall_coverage = MIN_OBLIQUE_WALL_COVERAGE if is_enclosed else NO_GROUND_COVERAGE
        is_room = (
            self.candidate.floor_score >= (MAX_NO_FLOOR_SCORE if self.is_one_sided else MIN_ROOM_FLOOR_SCORE)
            and self.candidate.ground_coverage >= PARTIAL_GROUND_COVERAGE
            and self.candidate.object_fraction >= MIN_ROOM_OBJECT_FRACTION
            and self.candidate.aspect_ratio < MAX_ROOM_ASPECT_RATIO
            and self.default.ground_coverage >= min_wall_coverage
            and not is_open_air
        )
        return self.candidate.floor_score / max(self.default.floor_score, MAX_NO_FLOOR_SCORE) if is_room else 0.0


class AxisEvidence:
    """Compares the axes of one sample, and measures each axis at most once."""

    def __init__(self, xyz: np.ndarray, surfaces: SurfaceSample) -> None:
        self.extent = np.ptp(np.percentile(xyz, [1, 99], axis=0), axis=0)
        self.vegetation_fraction = surfaces.scattered_fraction

        @cache
        def measure_axis(up: str) -> SupportEvidence:
            positions, normals = rotate_to_z_up(surfaces.positions, up), rotate_to_z_up(surfaces.normals, up)
            return measure_support(SurfaceSample(positions, normals, surfaces.scatter))

        self.measure_axis = measure_axis

    @classmethod
    def from_points(cls, xyz: np.ndarray, sample_size: int = LARGE_SAMPLE_SIZE) -> "AxisEvidence | None":
        """Return the evidence in a sample of finite (point_count, 3) points, or None if there are too few."""
        sample = draw_sample(xyz, sample_size)
        surfaces = sample_surfaces(sample)
        return None if surfaces is None else cls(sample, surfaces)

    def compare_axes(self, candidate: str, default: str) -> AxisComparison:
        """Return the evidence for `candidate` against `default`."""
        return AxisComparison(
            candidate=self.measure_axis(candidate),
            opposite=self.measure_axis(negate_axis(candidate)),
            default=self.measure_axis(default),
            vegetation_fraction=self.vegetation_fraction,
        )

    def is_wide_ground(self, candidate: str, default: str) -> bool:
        """Return whether the scan is ground under `candidate`, or else a wall taller than nearly any facade."""
        is_wide = self.extent[get_axis_index(default)] > MAX_FACADE_HEIGHT
        comparison = self.compare_axes(candidate, default)
        return is_wide and comparison.has_only_ground and comparison.candidate.ground_coverage >= FULL_GROUND_COVERAGE
