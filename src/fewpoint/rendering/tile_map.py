"""An SVG map of the footprints of scans."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewpoint.rendering.markup import Markup, make_element

MAP_SIZE = 600  # of the longer side, in the SVG's units
MIN_COVERAGE, MAX_COVERAGE = 0.002, 1.5  # of the map's area by the footprints; beyond these, scans share no survey
MAX_NUMBERED_COUNT = 50
_MIN_SIDE = 3
_MAX_FONT_SIZE = 22


class MapTile(NamedTuple):
    name: str
    bounds: np.ndarray  # (2, 3)
    color: str
    link: str | None


def draw_tile_map(tiles: Sequence[MapTile]) -> Markup | None:
    """Number the tiles in their order, with y up. Return None if they lie on top of each other, or far apart."""
    numbered = [(number, tile) for number, tile in enumerate(tiles, 1) if np.isfinite(tile.bounds).all()]
    if len(numbered) < 2:  # a scan without usable points has no bounds
        return None
    corners = np.array([tile.bounds[:, :2] for _, tile in numbered]) * [1, -1]
    lows, sizes = corners.min(axis=1), np.ptp(corners, axis=1)
    extent = np.ptp(corners, axis=(0, 1))
    if not extent.all() or not MIN_COVERAGE <= sizes.prod(axis=1).sum() / extent.prod() <= MAX_COVERAGE:
        return None
    scale = MAP_SIZE / extent.max()
    boxes = np.column_stack([(lows - lows.min(axis=0)) * scale, np.maximum(sizes * scale, _MIN_SIDE)]).round(1)
    elements = []
    for (number, tile), (x, y, width, height) in zip(numbered, boxes.tolist(), strict=True):
        parts = [
            make_element("title", f"{number}. {tile.name}"),
            make_element("rect", x=x, y=y, width=width, height=height, fill=tile.color),
        ]
        if number <= MAX_NUMBERED_COUNT:
            font_size = min(_MAX_FONT_SIZE, 0.6 * min(width, height))
            parts.append(make_element("text", str(number), x=x + width / 2, y=y + height / 2, font_size=font_size))
        elements.append(make_element("a", *parts, href=tile.link) if tile.link else make_element("g", *parts))
    view_width, view_height = (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    return make_element("svg", *reversed(elements), viewBox=f"0 0 {view_width:.1f} {view_height:.1f}", role="img")
