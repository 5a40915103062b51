"""Selection of points at full resolution, by a region drawn on the screen."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from fewpoint.annotation.octree import Octree
from fewpoint.annotation.visibility import DepthBuffer, estimate_surface_spacing
from fewpoint.core.errors import FewpointError

MAX_VIEWPORT_SIZE = 16_384  # pixels
OCCLUDER_MARGIN = 8  # point spacings around a region, in which points can occlude those inside it
_BOX_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))

PointFilter = Callable[[np.ndarray], np.ndarray]  # from (n,) point indices to an (n,) mask


@dataclass(frozen=True)
class Viewport:
    """An orthographic view."""

    matrix: np.ndarray  # (3, 4): from a position to x, y and depth, all in CSS pixels; depth grows away from the eye
    width: int
    height: int

    def __post_init__(self) -> None:
        if not (0 < self.width <= MAX_VIEWPORT_SIZE and 0 < self.height <= MAX_VIEWPORT_SIZE):
            raise FewpointError(
                f"expected a viewport of 1 to {MAX_VIEWPORT_SIZE} pixels, got {self.width, self.height}."
            )

    @property
    def pixels_per_unit(self) -> float:
        return float(np.linalg.norm(self.matrix[0, :3]))

    def project_positions(self, positions: np.ndarray) -> np.ndarray:
        """Return the (3, n) x, y and depth of the (n, 3) `positions`."""
        return self.matrix[:, :3] @ positions.T + self.matrix[:, 3:]


class ProjectedPoints(NamedTuple):
    point_indices: np.ndarray  # (n,)
    coordinates: np.ndarray  # (3, n) float32 x, y and depth in pixels


def compute_unclipped_mask(positions: np.ndarray, clip_planes: np.ndarray) -> np.ndarray:
    """Return an (n,) mask of the `positions` with ax + by + cz + d >= 0 for each row of the (m, 4) `clip_planes`."""
    return (clip_planes[:, :3] @ positions.T + clip_planes[:, 3:] >= 0).all(axis=0)


def rasterize_region(viewport: Viewport, path: np.ndarray, radius: float | None) -> np.ndarray:
    """Return the (height, width) mask of a stroke of `radius` along the (n, 2) `path`, or else of that polygon."""
    image = Image.new("1", (viewport.width, viewport.height))
    canvas = ImageDraw.Draw(image)
    vertices = [(x, y) for x, y in path.clip(-MAX_VIEWPORT_SIZE, 2 * MAX_VIEWPORT_SIZE).tolist()]
    if radius is not None:
        canvas.line(vertices, fill=1, width=round(2 * radius))
        for x, y in vertices:
            canvas.ellipse((x - radius, y - radius, x + radius, y + radius), fill=1)
    elif len(vertices) > 2:
        canvas.polygon(vertices, fill=1)
    return np.asarray(image)


@dataclass(frozen=True)
class RegionSelector:
    """Selects among the points that are displayed: those inside `clip_planes` that `is_displayed` accepts."""

    octree: Octree
    viewport: Viewport
    clip_planes: np.ndarray
    is_displayed: PointFilter
    spacing: float  # typical distance between neighboring points, in the scan's unit

    def select_points(self, region: np.ndarray, include_occluded: bool) -> np.ndarray:
        """Return the ascending indices of the points inside the (height, width) mask `region`."""
        rows, columns = np.nonzero(region)
        if not len(rows):
            return np.empty(0, np.uint32)
        pixel_spacing = self.spacing * self.viewport.pixels_per_unit
        margin = 0 if include_occluded else OCCLUDER_MARGIN * max(pixel_spacing, 2)
        window = np.array([[columns.min(), rows.min()], [columns.max() + 1, rows.max() + 1]]) + [[-margin], [margin]]
        batches = self._project_window(window)
        if not batches:
            return np.empty(0, np.uint32)

        depth_buffer = None
        if not include_occluded:
            coordinates = [batch.coordinates for batch in batches]
            depth_buffer = DepthBuffer(
                coordinates, window, estimate_surface_spacing(coordinates, window, pixel_spacing)
            )
        padded_region = np.pad(region, 1)  # points beyond the viewport are clamped onto this empty border
        selected = []
        for batch in batches:
            x, y = np.floor(batch.coordinates[:2]).astype(np.intp) + 1
            is_selected = padded_region[y.clip(0, self.viewport.height + 1), x.clip(0, self.viewport.width + 1)]
            if depth_buffer is not None:
                is_selected &= depth_buffer.compute_visible_mask(batch.coordinates)
            selected.append(batch.point_indices[is_selected])
        return np.sort(np.concatenate(selected))

    def _project_window(self, window: np.ndarray) -> list[ProjectedPoints]:
        """Return the displayed points between the (2, 2) corners `window`, in one batch per octree node."""
        nodes = self.octree.nodes
        corners = np.array([node.bounds for node in nodes])[:, _BOX_CORNERS, np.arange(3)]
        projected_corners = self.viewport.project_positions(corners.reshape(-1, 3))[:2].T.reshape(len(nodes), -1, 2)
        overlaps = ((projected_corners.max(1) >= window[0]) & (projected_corners.min(1) <= window[1])).all(axis=1)
        (left, top), (right, bottom) = window
        batches = []
        for node in itertools.compress(nodes, overlaps):
            positions = self.octree.read_vertices(node)["position"].astype(np.float64)
            coordinates = self.viewport.project_positions(positions).astype(np.float32)
            x, y, _ = coordinates
            rows = np.flatnonzero((x >= left) & (x < right) & (y >= top) & (y < bottom))
            rows = rows[compute_unclipped_mask(positions[rows], self.clip_planes)]
            rows = rows[self.is_displayed(node.point_indices[rows])]
            if len(rows):
                batches.append(ProjectedPoints(node.point_indices[rows], coordinates[:, rows]))
        return batches
