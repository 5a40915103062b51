"""The drawable form of a scan: vertices about a local origin, in an octree, and what the page needs to frame them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fewpoint.annotation.octree import NODE_POINT_COUNT, VERTEX, Octree
from fewpoint.core.cloud import compute_bounds
from fewpoint.geometry.spacing import estimate_point_spacing
from fewpoint.rendering.cutaway import detect_ceiling_height
from fewpoint.scans.chunk import COLOR, INTENSITY, Chunk

MAX_COORDINATE = 1e9  # about the origin; farther points are nodata values, which would overflow float32
SAMPLE_POINT_COUNT = 50_000
SPACING_POINT_COUNT = 1_000_000
BODY_PERCENTILES = (0.05, 99.95)
INTENSITY_PERCENTILES = (1, 99)
OVERVIEW_POINT_COUNT = 400_000  # in all root nodes together, which the page draws whatever its point budget
MIN_ROOT_POINT_COUNT = 64

ROOM_CUT_FRACTION = 0.75  # of the height from floor to ceiling
ROOM_GRID_SIZE = 16
MIN_ROOM_COLUMN_SHARE = 0.5
CEILING_TOLERANCE = 0.04  # of the room's height
CEILING_THICKNESS = 0.01  # of the room's height
MIN_CEILING_SHARE = 0.4  # of the points within the tolerance, those within the thickness; a canopy has a quarter


@dataclass(frozen=True)
class ScanSummary:
    """Lengths are in the scan's unit, relative to the scene's origin."""

    point_count: int
    spacing: float
    bounds: list[list[float]]  # (2, 3), without stray points
    origin_height: float
    room_cut_height: float | None
    has_colour: bool
    intensity_range: list[float] | None


def find_room_cut_height(positions: np.ndarray) -> float | None:
    """Return a height below the ceiling, if most of the footprint has one level top with points far below it.

    Level roofs or an even canopy can pass for a ceiling, but roofs have no floor under them, and a canopy is thick.
    """
    ceiling_height = detect_ceiling_height(positions)
    if ceiling_height is None:
        return None
    low, high = np.percentile(positions, BODY_PERCENTILES, axis=0)
    cells = ((positions - low) / (high - low) * ROOM_GRID_SIZE).clip(0, ROOM_GRID_SIZE - 1).astype(int)
    columns = cells[:, 0] * ROOM_GRID_SIZE + cells[:, 1]
    heights = positions[:, 2]
    level = np.median(heights[heights > ceiling_height])
    room_height = level - low[2]
    is_near_level = np.abs(heights - level) < CEILING_TOLERANCE * room_height
    is_at_level = np.abs(heights - level) < CEILING_THICKNESS * room_height
    covered_columns = np.intersect1d(columns[is_near_level], columns[heights < low[2] + room_height / 2])
    is_thin = is_at_level.sum() > MIN_CEILING_SHARE * is_near_level.sum()
    is_room = is_thin and len(covered_columns) > MIN_ROOM_COLUMN_SHARE * len(np.unique(columns))
    return float(low[2] + ROOM_CUT_FRACTION * (ceiling_height - low[2])) if is_room else None


class Scene:
    """Grows chunk by chunk. The first chunk sets the origin and the intensity range."""

    def __init__(self, scratch_directory: Path) -> None:
        self.octree = Octree(scratch_directory)
        self.summary: ScanSummary | None = None
        self.origin = np.zeros(3)
        self.object_colors: np.ndarray | None = None  # (point_count,) uint8, with 0 for no object
        self._sample = np.empty((0, 3), np.float32)

    def add_chunk(self, chunk: Chunk, share: float) -> None:
        """Add the points of `chunk`, which holds about `share` of the whole scan."""
        attributes = chunk.get_attributes()
        sample_step = 1 + len(chunk) // SAMPLE_POINT_COUNT
        summary = self.summary or self._start_summary(chunk, sample_step)

        vertices = np.zeros(len(chunk), VERTEX)
        for axis in range(3):
            vertices["position"][:, axis] = (chunk.xyz[:, axis] - self.origin[axis]).clip(
                -MAX_COORDINATE, MAX_COORDINATE
            )
        if COLOR in attributes:
            vertices["color"] = attributes[COLOR].clip(0, 1) * 255
        if INTENSITY in attributes and summary.intensity_range:
            vertices["intensity"] = np.interp(attributes[INTENSITY], summary.intensity_range, (0, 255))
        root_point_count = np.clip(share * OVERVIEW_POINT_COUNT, MIN_ROOT_POINT_COUNT, NODE_POINT_COUNT)
        self.octree.add_chunk(vertices, chunk.get_point_indices(), int(root_point_count))

        sample = vertices[::sample_step]
        self._sample = np.concatenate([self._sample, sample["position"][:: max(1, round(1 / share))]])
        corners = np.percentile(sample["position"], BODY_PERCENTILES, axis=0)
        self.summary = replace(
            summary,
            point_count=summary.point_count + len(chunk.cloud),
            bounds=compute_bounds(np.vstack([corners, *summary.bounds])).tolist(),
            has_colour=summary.has_colour or bool(np.ptp(sample["color"], axis=0).any()),
        )

    def finish_loading(self) -> None:
        assert self.summary is not None
        self.summary = replace(self.summary, room_cut_height=find_room_cut_height(self._sample))

    def set_spacing(self, spacing: float) -> None:
        """Replace the first chunk's spacing, which is too large if the file's points are in random order."""
        assert self.summary is not None
        self.summary = replace(self.summary, spacing=spacing or self.summary.spacing)

    def _start_summary(self, chunk: Chunk, sample_step: int) -> ScanSummary:
        self.origin = np.median(chunk.xyz[::sample_step], axis=0)
        offsets = (chunk.xyz[:SPACING_POINT_COUNT] - self.origin).clip(-MAX_COORDINATE, MAX_COORDINATE)
        intensities = chunk.get_attributes().get(INTENSITY, np.zeros(1))
        low, high = np.percentile(intensities[::sample_step], INTENSITY_PERCENTILES).tolist()
        return ScanSummary(
            point_count=0,
            spacing=estimate_point_spacing(offsets)[0] or 1.0,
            bounds=[],
            origin_height=float(self.origin[2]),
            room_cut_height=None,
            has_colour=False,
            intensity_range=[low, high] if low < high else None,
        )
