"""Colors for class codes and for scalar values."""

import colorsys

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.instances.identifiers import is_instance_field
from fewpoint.rendering.object_colors import get_object_colors

Color = tuple[int, ...]  # red, green and blue, in 0..255

UNLABELLED_COLOR: Color = (190, 190, 190)
LOW_COLOR: Color = (68, 1, 84)
HIGH_COLOR: Color = (253, 231, 37)
COLORMAP_PERCENTILES = (1, 99)

# By class code. ASPRS ground (2) is tan, vegetation (3 and 5) is green, and buildings (6) are red.
_PALETTE_HEX = """
    17becf 7f7f5f c8a165 98df8a 9467bd 2ca02c d62728 e377c2 1f77b4 ff7f0e bcbd22 8c564b 393b79 ffbb78 00796b f7b6d2
    aec7e8 7b4173 ffd700 c5b0d5 4e79a7 f28e2b b07aa1 59a14f e15759 edc948 76b7b2 ff9da7 9c755f 2f4b7c a0e65c d037b5
"""
_PALETTE = [tuple(bytes.fromhex(color)) for color in _PALETTE_HEX.split()]
_HUE_STEP = 0.618034  # the golden ratio, which keeps the hues of nearby codes far apart
_VIRIDIS_STOPS = np.array([LOW_COLOR, (59, 82, 139), (33, 145, 140), (94, 201, 98), HIGH_COLOR])
_COLORMAP = np.column_stack(
    [np.interp(np.arange(256), np.linspace(0, 255, len(channel)), channel) for channel in _VIRIDIS_STOPS.T]
).astype(np.uint8)
_PERCENTILE_SAMPLE_SIZE = 50_000


def get_class_color(code: int) -> Color:
    """Return a color that depends only on the code."""
    if code < 0:
        return UNLABELLED_COLOR
    if code < len(_PALETTE):
        return _PALETTE[code]
    hue = code * _HUE_STEP % 1
    saturation = 0.45 + code % 3 * 0.2
    brightness = 0.9 - code % 2 * 0.25
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, saturation, brightness))


def get_class_colors(labels: np.ndarray) -> np.ndarray:
    """Return (point_count, 3) uint8 colors for (point_count,) class codes."""
    codes, code_indices = np.unique(labels, return_inverse=True)
    return np.array([get_class_color(code) for code in codes.tolist()], np.uint8).reshape(-1, 3)[code_indices]


def apply_colormap(values: np.ndarray) -> np.ndarray:
    """Return (count, 3) uint8 colors that span COLORMAP_PERCENTILES of the finite values. NaN gets LOW_COLOR."""
    values = values.astype(np.float64)  # float32 cannot resolve GPS times, nor a range that includes a nodata value
    sample = values[:: 1 + len(values) // _PERCENTILE_SAMPLE_SIZE]
    sample = sample[np.isfinite(sample)]
    low, high = np.percentile(sample, COLORMAP_PERCENTILES, method="nearest") if len(sample) else (0, 0)
    levels = (np.fmax(values, low).clip(max=high) - low) * (255 / (high - low or 1))
    return _COLORMAP[levels.astype(np.uint8)]


def compute_point_colors(cloud: PointCloud, colour_by: str) -> np.ndarray:
    """Return (point_count, 3) uint8 colors from "labels", "colour", "intensity", "height", or a numeric attribute."""
    fields = {"labels": cloud.labels, "colour": cloud.rgb, "intensity": cloud.intensity, "height": cloud.xyz[:, 2]}
    values = fields[colour_by] if colour_by in fields else cloud.get_attribute(colour_by)
    if values is None:
        raise FewpointError(f"expected a field for `colour_by={colour_by!r}`, but the points have no {colour_by}.")
    if colour_by == "colour":
        return (np.nan_to_num(values).clip(0, 1) * 255).astype(np.uint8)
    if values.ndim > 1 or values.dtype.kind not in "iufb":
        raise FewpointError(
            f"expected one number per point for `colour_by={colour_by!r}`, got {values.dtype} of shape {values.shape}."
        )
    if is_instance_field(colour_by):
        return get_object_colors(values)
    return get_class_colors(values) if colour_by == "labels" else apply_colormap(values)
