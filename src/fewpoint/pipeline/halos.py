"""Give adjoining tiles one coordinate frame, voxel grid and intensity scale, and a halo of their neighbors' points."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.core.progress import track_progress
from fewpoint.io import CloudFile
from fewpoint.scans.chunk import ECHO_FIELDS, INTENSITY, Chunk
from fewpoint.scans.coordinate_frame import CoordinateFrame
from fewpoint.scans.scan import Scan, SurveyContext
from fewpoint.scans.statistics import INTENSITY_SAMPLE_COUNT, IntensityDistribution, ScanStatistics
from fewpoint.scans.strays import is_in_box
from fewpoint.scans.user_fields import find_field

POINTS_PER_INTENSITY_SAMPLE = 100  # the same for every tile, so that tiles count by their size
_ATTRIBUTE_PREFIX = "attribute."

GetHaloWidth = Callable[[Scan], float]  # in the unit of the scan's frame


@dataclass(frozen=True)
class SurveyTile:
    """What one tile shares with the others. It holds the halo's file names, and no points."""

    frame: CoordinateFrame
    context: SurveyContext

    def attach_to(self, scan: Scan) -> Scan:
        return replace(scan, given_frame=self.frame, survey=self.context)


class _SurveyStatistics(NamedTuple):
    frame: CoordinateFrame
    bounds: dict[Path, np.ndarray]  # (2, 3) of each readable tile, in `frame`
    halo_width: float
    intensities: IntensityDistribution


def prepare_survey_tiles(
    paths: Sequence[Path],
    pending_paths: Collection[Path],
    open_scan: Callable[[Path], Scan],
    get_halo_width: GetHaloWidth,
    halo_directory: Path,
) -> dict[Path, SurveyTile]:
    """Read the tiles of one survey twice: for their statistics, and to store the halo of each of `pending_paths`."""
    statistics = _compute_survey_statistics(paths, open_scan, get_halo_width)
    if statistics is None:
        return {}
    targets = [path for path in statistics.bounds if path in pending_paths]
    padding = np.array([[-statistics.halo_width], [statistics.halo_width]])
    halo_boxes = np.array([statistics.bounds[path][:, :2] + padding for path in targets]).reshape(-1, 2, 2)
    halo_loaders: dict[Path, list[Callable[[], PointCloud]]] = {path: [] for path in targets}
    for file_index, (path, bounds) in enumerate(track_progress(statistics.bounds.items(), "Halos")):
        intersects = ((halo_boxes[:, 0] <= bounds[1, :2]) & (halo_boxes[:, 1] >= bounds[0, :2])).all(axis=1)
        target_indices = [index for index in np.flatnonzero(intersects) if targets[index] != path]
        if not target_indices:
            continue
        scan = open_scan(path)
        field_names = scan.source.read_options.feature_fields if isinstance(scan.source, CloudFile) else ()
        for chunk in _iter_chunks_in_frame(scan, statistics.frame):
            for index in target_indices:
                halo = chunk.select(is_in_box(chunk.xyz, halo_boxes[index]))
                if len(halo):
                    halo_path = halo_directory / f"{file_index}-{chunk.start}-{index}.npz"
                    _save_halo(halo_path, halo, field_names)
                    halo_loaders[targets[index]].append(partial(_load_halo, halo_path))
    grid_origin = np.min([bounds[0] for bounds in statistics.bounds.values()], axis=0)
    return {
        path: SurveyTile(statistics.frame, SurveyContext(grid_origin, statistics.intensities, tuple(loaders)))
        for path, loaders in halo_loaders.items()
    }


def _iter_chunks_in_frame(scan: Scan, frame: CoordinateFrame) -> Iterator[Chunk]:
    return replace(scan, given_frame=frame).iter_chunks()


def _compute_survey_statistics(
    paths: Sequence[Path], open_scan: Callable[[Path], Scan], get_halo_width: GetHaloWidth
) -> _SurveyStatistics | None:
    """The first readable tile decides the frame. Return None if no tile is readable."""
    frame = None
    bounds = {}
    halo_width = 0.0
    intensity_samples = [np.empty(0)]
    for path in track_progress(paths, "Survey statistics"):
        try:
            scan = replace(open_scan(path), given_frame=frame)
            if not scan.statistics.point_count:
                continue
            halo_width = max(halo_width, get_halo_width(scan))
        except FewpointError:
            continue  # the file's own job reports it
        frame = scan.frame
        bounds[path] = scan.statistics.bounds
        if INTENSITY in scan.statistics.attribute_groups:
            intensity_samples.append(_sample_intensities(scan.statistics))
    if frame is None:
        return None
    intensities = np.sort(np.concatenate(intensity_samples))
    sample = intensities[:: 1 + len(intensities) // INTENSITY_SAMPLE_COUNT] if len(intensities) else np.zeros(1)
    return _SurveyStatistics(frame, bounds, halo_width, IntensityDistribution(sample))


def _sample_intensities(statistics: ScanStatistics) -> np.ndarray:
    sample = np.sort(statistics.intensities.sample)
    step = min(max(1, len(sample) * POINTS_PER_INTENSITY_SAMPLE // statistics.point_count), len(sample))
    return sample[step // 2 :: step].copy()


def _save_halo(path: Path, halo: Chunk, field_names: Sequence[str]) -> None:
    """Store the points in file coordinates, with the attributes that features use."""
    cloud = halo.cloud
    arrays = {"xyz": cloud.xyz, "rgb": cloud.rgb, "intensity": cloud.intensity}
    attributes = {name: cloud.get_attribute(name) for name in ECHO_FIELDS}
    for name in field_names:  # a tile that lacks one fails in its own job, and must not fail its neighbors
        values = find_field(cloud, name)
        attributes[name] = np.full(len(cloud), np.nan) if values is None else values
    arrays |= {_ATTRIBUTE_PREFIX + name: values for name, values in attributes.items()}
    rows = slice(None) if halo.mask is None else np.flatnonzero(halo.mask)
    selected = {name: values[rows] for name, values in arrays.items() if values is not None}
    with error_context(f"scratch directory {path.parent}"):
        np.savez(path, allow_pickle=False, **selected)


def _load_halo(path: Path) -> PointCloud:
    with np.load(path) as arrays:
        keys = (key for key in arrays if key.startswith(_ATTRIBUTE_PREFIX))
        attributes = {key.removeprefix(_ATTRIBUTE_PREFIX): arrays[key] for key in keys}
        return PointCloud(arrays["xyz"], arrays.get("rgb"), intensity=arrays.get("intensity"), attributes=attributes)
