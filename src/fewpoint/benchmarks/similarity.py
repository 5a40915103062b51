"""Figure 6 of the Seg-NN paper: the similarity of one point's features to those of all others, at each layer."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from fewpoint.core.linalg import compute_row_norms
from fewpoint.datasets.episodes import EPISODE_POINT_COUNT
from fewpoint.datasets.rooms import LabelledBlock
from fewpoint.features.encoders.seg_nn import SegNNEncoder
from fewpoint.geometry.normalization import normalize_to_unit_box
from fewpoint.rendering.colors import HIGH_COLOR, LOW_COLOR, apply_colormap
from fewpoint.rendering.figure import LegendEntry, Panel, compose_panels
from fewpoint.rendering.image import add_markers, draw_points

_MARKER_COLOR = (255, 0, 0)
_MARKER_RADIUS = 0.015  # meters
_PANEL_WIDTH = 380  # pixels


def draw_feature_similarity(blocks: Sequence[LabelledBlock], code: int, device: str) -> Image.Image:
    """Draw the block with the most points of class `code`, colored by similarity to one of those points."""
    block = max(blocks, key=lambda block: np.count_nonzero(block.labels == code))
    xyz = block.xyz[:EPISODE_POINT_COUNT]
    rgb = None if block.rgb is None else block.rgb[:EPISODE_POINT_COUNT]
    reference_index = np.argmax(block.labels[:EPISODE_POINT_COUNT] == code)
    encoder = SegNNEncoder(device=device)
    layer_starts = encoder.width * (2 ** np.arange(1, encoder.stages + 1) - 1)  # each layer doubles the width
    panels = []
    for layer, features in enumerate(np.split(encoder.encode(normalize_to_unit_box(xyz), rgb), layer_starts, 1)):
        similarities = features @ features[reference_index] / compute_row_norms(features)[:, 0]
        points, colors = add_markers(
            xyz, apply_colormap(similarities), xyz[[reference_index]], np.array([_MARKER_COLOR]), _MARKER_RADIUS
        )
        panels.append(Panel(f"Layer {layer}", draw_points(points, colors, width=_PANEL_WIDTH, cut_away_rooms=False)))
    legend = [
        LegendEntry("reference point", _MARKER_COLOR),
        LegendEntry("low similarity", LOW_COLOR),
        LegendEntry("high similarity", HIGH_COLOR),
    ]
    return compose_panels(panels, legend)
