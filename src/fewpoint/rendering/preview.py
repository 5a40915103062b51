"""A figure of a point cloud file of any size."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from PIL import Image

from fewpoint.core.cloud import PointCloud, concatenate_clouds, count_codes
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.geometry.surface_sampling import is_mesh
from fewpoint.instances.identifiers import is_instance_field
from fewpoint.io import CloudFile
from fewpoint.io.class_names import find_class_names
from fewpoint.rendering.colors import HIGH_COLOR, LOW_COLOR, compute_point_colors
from fewpoint.rendering.figure import LegendEntry, Panel, compose_panels, make_class_legend
from fewpoint.rendering.image import draw_points
from fewpoint.scans.coordinate_frame import CoordinateFrame, resolve_frame
from fewpoint.scans.inliers import find_inliers

log = logging.getLogger(__name__)

MAX_DRAWN_POINT_COUNT = 2_000_000


def render_file(
    file: CloudFile, views: Iterable[str], colour_by: str | None, names: Mapping[int, str], width: int
) -> Image.Image:
    """Return a panel of `width` pixels for each view. Without `colour_by`, show labels, else color, else height."""
    with error_context(file.path):
        cloud = _read_drawable_points(file, [colour_by] if colour_by else [], names)
        colour_by = colour_by or _choose_color_source(cloud)
        colors = compute_point_colors(cloud, colour_by)
    panels = [Panel(f"{file.path.name}, {view}", draw_points(cloud.xyz, colors, view, width)) for view in views]
    return compose_panels(panels, _make_legend(cloud, colour_by, cloud.names or {}))


def _read_drawable_points(file: CloudFile, attribute_names: list[str], names: Mapping[int, str]) -> PointCloud:
    """Return a bounded subsample without strays, in Cartesian coordinates with z up, and with all known names."""
    stride = 1 + len(file) // MAX_DRAWN_POINT_COUNT
    frame = CoordinateFrame()
    has_faces = False
    subsamples: list[PointCloud] = []
    for chunk in file.iter_chunks():
        if not subsamples:
            frame = resolve_frame(chunk)
            has_faces = is_mesh(chunk)
            names = find_class_names(chunk, names)
        # Indexing would unpack every attribute, so the unused ones are dropped first.
        attributes = {name: values for name in attribute_names if (values := chunk.get_attribute(name)) is not None}
        subsamples.append(replace(chunk, attributes=attributes)[np.flatnonzero(chunk.get_finite_mask())[::stride]])
    cloud = concatenate_clouds(subsamples, attribute_names)
    is_inlier = find_inliers(cloud.xyz, has_faces)
    if not is_inlier.any():
        raise FewpointError(f"expected at least 1 point with valid coordinates, got 0 of {len(file):,}.")
    if not is_inlier.all():
        log.info("%s: Leaving %d far stray points out of the picture.", file.path, np.count_nonzero(~is_inlier))
        cloud = cloud[is_inlier]
    return replace(cloud, xyz=frame.transform(cloud.xyz), names=names)


def _choose_color_source(cloud: PointCloud) -> str:
    if cloud.labels is not None and cloud.labels.max() >= 0:
        return "labels"
    return "colour" if cloud.rgb is not None and np.ptp(cloud.rgb) > 0 else "height"


def _make_legend(cloud: PointCloud, colour_by: str, names: Mapping[int, str]) -> list[LegendEntry]:
    if colour_by == "colour" or is_instance_field(colour_by):
        return []
    if colour_by == "labels" and cloud.labels is not None:
        return make_class_legend(count_codes(cloud.labels), names)
    return [LegendEntry(f"low {colour_by}", LOW_COLOR), LegendEntry(f"high {colour_by}", HIGH_COLOR)]
