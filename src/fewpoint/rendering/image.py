"""Orthographic rasterization of points with NumPy, which needs neither a display nor a GPU."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fewpoint.geometry.rotation import make_z_rotation
from fewpoint.rendering.cutaway import detect_ceiling_height, find_near_walls, subsample_rows


class Camera(NamedTuple):
    azimuth: float  # degrees counterclockwise about z; at 0 the camera looks along +y
    elevation: float  # degrees above the horizon

    def compute_axes(self) -> np.ndarray:
        """Return (3, 3) rows: rightward in the image, downward in the image, and toward the camera."""
        right, forward, up = make_z_rotation(np.radians(self.azimuth))
        elevation = np.radians(self.elevation)
        toward_camera = up * np.sin(elevation) - forward * np.cos(elevation)
        return np.array([right, -np.cross(toward_camera, right), toward_camera])


CAMERAS = {"top": Camera(0, 90), "oblique": Camera(-32, 38)}

MARKER_POINT_COUNT = 60
_CIRCLE_RADIUS, _NUMBER_FONT_SIZE = 14, 20  # pixels
_FRAMING_PERCENTILES = (0.05, 99.95)
_MARGIN_FRACTION = 0.06  # of the width, for both sides together
_EXTRA_HEIGHT = 8  # pixels
_MAX_ASPECT_RATIO = 0.9  # height to width of the framed points
_BACKGROUND_COLOR = (255, 255, 255)
_BACKGROUND_DEPTH = -1e9
_EMPTY = -1  # in the rank buffer; as an index, it selects the background, which is appended after the points

_COVERAGE_CELL_WIDTH = 12  # pixels
_SPLAT_SPACING_FACTOR = 1.7  # the width of a splat, in mean point spacings
_MAX_DILATION_COUNT = 9

# Eye-dome lighting darkens a pixel whose neighbors are nearer to the camera. Depths are in pixels.
_SHADING_RADIUS = 2
_MAX_DEPTH_STEP = 14
_SHADING_DEPTH_SCALE = 60


def draw_points(
    xyz: np.ndarray,
    colors: np.ndarray,
    view: str = "oblique",
    width: int = 900,
    cut_away_rooms: bool = True,
    numbered_xyz: np.ndarray | None = None,
) -> Image.Image:
    """Draw finite (point_count, 3) points with z up and uint8 `colors`, from one of CAMERAS, `width` pixels wide.

    numbered_xyz: (count, 3) positions to circle, and to number from 1.
    """
    camera = CAMERAS[view]
    center = np.median(subsample_rows(xyz), 0)
    if cut_away_rooms and (ceiling_height := detect_ceiling_height(xyz)) is not None:
        is_visible = xyz[:, 2] < ceiling_height
        if camera.elevation < 90:
            _, forward, _ = make_z_rotation(np.radians(camera.azimuth))
            is_visible &= ~find_near_walls(xyz, ceiling_height, -forward[:2])
        xyz, colors = xyz[is_visible], colors[is_visible]
    camera_xyz = (xyz - center) @ camera.compute_axes().T

    low, high = np.percentile(subsample_rows(camera_xyz)[:, :2], _FRAMING_PERCENTILES, axis=0)
    extent = high - low
    pixels_per_unit = (1 - _MARGIN_FRACTION) * width / (max(extent[0], extent[1] / _MAX_ASPECT_RATIO) or 1)
    height = int(extent[1] * pixels_per_unit + _MARGIN_FRACTION * width) + _EXTRA_HEIGHT
    positions = (camera_xyz[:, :2] - (low + high) / 2) * pixels_per_unit + [width / 2, height / 2]
    pixels = positions.clip(-1, max(width, height)).astype(np.int64)
    in_frame = np.flatnonzero((pixels >= 0).all(1) & (pixels < [width, height]).all(1))

    # Each pixel holds the depth rank of its nearest point, so that a maximum resolves occlusion.
    far_to_near = in_frame[np.argsort(camera_xyz[in_frame, 2])]
    ranks = np.full((height, width), _EMPTY)
    np.maximum.at(ranks, (pixels[far_to_near, 1], pixels[far_to_near, 0]), np.arange(len(far_to_near)))
    ranks = _dilate_points(ranks)
    depths = np.append(camera_xyz[far_to_near, 2] * pixels_per_unit, _BACKGROUND_DEPTH)[ranks]
    brightness = np.where(ranks == _EMPTY, 1, _compute_eye_dome_lighting(depths))
    rgb = np.append(colors[far_to_near], [_BACKGROUND_COLOR], 0)[ranks] * brightness[..., None]
    image = Image.fromarray(rgb.astype(np.uint8))
    if numbered_xyz is not None:
        offsets = ((numbered_xyz - center) @ camera.compute_axes().T)[:, :2] - (low + high) / 2
        _draw_numbers(image, (offsets * pixels_per_unit + [width / 2, height / 2]).clip(0, [width, height]))
    return image


def _draw_numbers(image: Image.Image, positions: np.ndarray) -> None:
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(_NUMBER_FONT_SIZE)
    for number, (x, y) in enumerate(positions.tolist(), 1):
        radius = _CIRCLE_RADIUS
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), outline="black", width=2)
        side = radius if x < image.width / 2 else -radius  # toward the middle, so that the number stays in the image
        draw.text((x + 2 * side, y), str(number), "black", font, "mm", stroke_width=3, stroke_fill="white")


def add_markers(
    xyz: np.ndarray, colors: np.ndarray, centers: np.ndarray, marker_colors: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `xyz` and `colors` with a sphere of points appended for each of (marker_count, 3) `centers`."""
    directions = np.random.default_rng(0).normal(size=(MARKER_POINT_COUNT, 3))
    spheres = centers[:, None] + radius * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    sphere_colors = marker_colors.astype(np.uint8).repeat(MARKER_POINT_COUNT, 0)
    return np.concatenate([xyz, spheres.reshape(-1, 3)]), np.concatenate([colors, sphere_colors])


def _dilate_points(ranks: np.ndarray) -> np.ndarray:
    """Grow each point of a (height, width) rank buffer into a square, until the squares cover the surface."""
    is_drawn = ranks != _EMPTY
    row_starts, column_starts = (np.arange(0, length, _COVERAGE_CELL_WIDTH) for length in ranks.shape)
    is_cell_covered = np.logical_or.reduceat(np.logical_or.reduceat(is_drawn, row_starts), column_starts, 1)
    spacing = np.sqrt(_COVERAGE_CELL_WIDTH**2 * is_cell_covered.sum() / max(is_drawn.sum(), 1))
    for step in range(int(np.clip(_SPLAT_SPACING_FACTOR * spacing - 1, 1, _MAX_DILATION_COUNT))):
        shift = 1 if step % 2 else -1  # alternating keeps the squares centered
        for axis in (0, 1):
            ranks = np.maximum(ranks, np.roll(ranks, shift, axis))
    return ranks


def _compute_eye_dome_lighting(depths: np.ndarray) -> np.ndarray:
    """Return the (height, width) brightness in 0..1, which shows shape without normals."""
    occlusion = np.zeros_like(depths)
    for shift in (-_SHADING_RADIUS, _SHADING_RADIUS):
        for axis in (0, 1):
            occlusion += (np.roll(depths, shift, axis) - depths).clip(0, _MAX_DEPTH_STEP)
    return np.exp(-occlusion / _SHADING_DEPTH_SCALE)
