"""The voxel size: chosen from the examples, and converted to each scan's unit."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.geometry.spacing import MIN_POINT_COUNT
from fewpoint.scans.coordinate_frame import MIN_MAP_COORDINATE
from fewpoint.scans.object_height import estimate_object_height
from fewpoint.scans.scan import Scan
from fewpoint.scans.unit_inference import Measurements, get_other_unit, infer_meters_per_unit

log = logging.getLogger(__name__)

MAX_SPACING_RATIO = 30  # a larger ratio between undeclared spacings is taken as a unit mismatch
MAX_DECLARED_SIZE_RATIO = 100  # a larger ratio of both spacings and heights contradicts the declared units
VOXELS_PER_HEIGHT = 192  # in a very dense scan, voxels grow until objects are about this many tall
MAX_SPACINGS_PER_VOXEL = 4
MAX_HEIGHT_RATIO = 1.5
SIZE_STEPS_PER_OCTAVE = 6
MAX_MEASURED_EXAMPLE_COUNT = 5
MAP_POSITION_DECIMALS = -3


class ExampleScale(NamedTuple):
    """Lengths in the examples' unit.

    A model stores each field as JSON, under its name plus an underscore. A new field needs a default.
    """

    resolution: float  # the voxel size
    spacing: float  # 0 if the examples have too few points
    unit: float | None  # meters per unit, if it is known
    object_height: float = 0.0  # 0 if it is unknown
    map_position: Sequence[float] | None = None  # easting and northing, if the examples are in map coordinates


def choose_resolution(scans: list[Scan], resolution: float | None) -> ExampleScale:
    """Measure the examples. Their unit is the first that one declares. `resolution` overrides the voxel size."""
    if resolution is not None and not 0 < resolution < np.inf:
        raise FewpointError(f"expected a positive length for `resolution=`, got {resolution}.")
    unit = next((scan.frame.meters_per_unit for scan in scans if scan.frame.meters_per_unit), None)
    dense_scans = [scan for scan in scans if _has_reliable_spacing(scan)]
    measurable = dense_scans or [scan for scan in scans if scan.statistics.spacing]
    if not measurable:
        return ExampleScale(resolution or 1.0, 0.0, unit)

    reference = _measure_examples([scan for scan in measurable if scan.frame.meters_per_unit] or measurable, unit)
    has_declared_reference = any(scan.frame.meters_per_unit for scan in measurable)
    factors = np.array(
        [_get_example_factor(scan, reference, unit) if has_declared_reference else 1.0 for scan in measurable]
    )
    spacings = factors * [scan.statistics.spacing for scan in measurable]
    for scan, spacing in zip(measurable, spacings, strict=True):
        if not scan.frame.meters_per_unit:
            _check_spacing_ratio(scan, spacing, spacings[0], "convert the examples to one unit")
    sizes = np.sort(factors * [_choose_voxel_size(scan) for scan in measurable])
    return ExampleScale(
        resolution=resolution or float(sizes[len(sizes) // 2]),
        spacing=float(np.median(spacings)) if dense_scans else 0.0,
        unit=unit,
        object_height=reference.object_height,
        map_position=reference.map_position,
    )


def compute_voxel_size(scan: Scan, examples: ExampleScale, scale: float | None = None) -> float:
    """Return the voxel size in the scan's unit. `scale` is the factor that converts the scan to the examples' unit."""
    if scale is not None:
        if not 0 < scale < np.inf:
            raise FewpointError(f"expected a positive factor for `scale=`, got {scale}.")
        return examples.resolution / scale
    scan_unit = scan.frame.meters_per_unit
    if scan_unit and examples.unit:
        _check_declared_units(scan, examples, scan_unit / examples.unit)
        return examples.resolution * examples.unit / scan_unit
    if not examples.spacing or not _has_reliable_spacing(scan):
        return examples.resolution
    scale = _infer_scale(scan, examples)
    remedy = "pass the factor that converts the scan to the examples' unit, such as `scale=0.001` or `scale=1`"
    _check_spacing_ratio(scan, scan.statistics.spacing * scale, examples.spacing, remedy)
    return examples.resolution / scale


def _has_reliable_spacing(scan: Scan) -> bool:
    return scan.statistics.distinct_count >= MIN_POINT_COUNT


def _choose_voxel_size(scan: Scan) -> float:
    """Return the voxel size that suits this scan alone, in its own unit."""
    statistics = scan.statistics
    max_size = MAX_SPACINGS_PER_VOXEL * statistics.spacing
    # Noise above or below the scan inflates the first height, and barely the second.
    height = min(statistics.height, MAX_HEIGHT_RATIO * estimate_object_height(statistics.sample) or np.inf)
    size = float(np.clip(height / VOXELS_PER_HEIGHT, statistics.spacing, max_size))
    # Snapping to a fraction of the diagonal keeps the grid fixed when coordinates are rounded differently.
    diagonal = float(np.linalg.norm(np.ptp(statistics.bounds, axis=0)))
    return diagonal * 2 ** (round(SIZE_STEPS_PER_OCTAVE * np.log2(size / diagonal)) / SIZE_STEPS_PER_OCTAVE)


def _measure_scan(scan: Scan, factor: float = 1.0) -> Measurements:
    """Return the scan's lengths multiplied by `factor`."""
    statistics = scan.statistics
    center = statistics.body_bounds[:, :2].mean(axis=0)
    has_map_position = scan.frame.projection is None and np.abs(center).min() > MIN_MAP_COORDINATE
    return Measurements(
        spacing=factor * statistics.spacing,
        object_height=factor * estimate_object_height(statistics.sample),
        map_position=np.round(factor * center, MAP_POSITION_DECIMALS).tolist() if has_map_position else None,
    )


def _measure_examples(scans: list[Scan], unit: float | None) -> Measurements:
    """Return the typical lengths of the first few examples, in `unit`."""
    measurements = [
        _measure_scan(scan, scan.frame.meters_per_unit / unit if scan.frame.meters_per_unit and unit else 1.0)
        for scan in scans[:MAX_MEASURED_EXAMPLE_COUNT]
    ]
    heights = [measured.object_height for measured in measurements if measured.object_height]
    return Measurements(
        spacing=float(np.median([measured.spacing for measured in measurements])),
        object_height=float(np.median(heights)) if heights else 0.0,
        map_position=measurements[0].map_position,
    )


def _get_example_factor(scan: Scan, reference: Measurements, unit: float | None) -> float:
    """Return the factor that converts one example to `unit`, in which `reference` measures the declared ones."""
    if unit is None or not (scan.frame.meters_per_unit or _has_reliable_spacing(scan)):
        return 1.0
    scan_unit = scan.frame.meters_per_unit or infer_meters_per_unit(_measure_scan(scan), reference, unit)
    if scan_unit is None:
        raise FewpointError(
            f"{scan.name or 'example'}: expected a declared unit, as in the other examples, got none, and sizes that "
            "fit both meters and feet; save the examples with their coordinate systems, or all without and in one unit."
        )
    return scan_unit / unit


def _infer_scale(scan: Scan, examples: ExampleScale) -> float:
    """Return the factor that converts the scan to the examples' unit, where at most one of them declares a unit."""
    scan_unit = scan.frame.meters_per_unit
    declared_unit = scan_unit or examples.unit
    if declared_unit is None:
        return 1.0
    scan_lengths = _measure_scan(scan)
    example_lengths = Measurements(examples.spacing, examples.object_height, examples.map_position)
    undeclared, declared = (example_lengths, scan_lengths) if scan_unit else (scan_lengths, example_lengths)
    inferred_unit = infer_meters_per_unit(undeclared, declared, declared_unit)
    name, subject = scan.name or "scan", "examples" if scan_unit else "scan"
    if inferred_unit is None:
        factor = get_other_unit(declared_unit) / declared_unit
        raise FewpointError(
            f"{name}: expected a declared unit in the {subject}, or sizes that decide it, got a point spacing of "
            f"{scan_lengths.spacing:.3g} against the examples' {examples.spacing:.3g}; pass `scale=1` if the units are "
            f"equal, or the factor that converts the scan, such as `scale={1 / factor if scan_unit else factor:.5g}`."
        )
    if inferred_unit != declared_unit:
        log.warning("%s: The unit of the %s is taken as %g m; pass `scale=1` if not.", name, subject, inferred_unit)
    return declared_unit / inferred_unit if scan_unit else inferred_unit / declared_unit


def _check_spacing_ratio(scan: Scan, spacing: float, example_spacing: float, remedy: str) -> None:
    if _has_reliable_spacing(scan) and not 1 / MAX_SPACING_RATIO <= spacing / example_spacing <= MAX_SPACING_RATIO:
        raise FewpointError(
            f"{scan.name or 'scan'}: expected a point spacing within {MAX_SPACING_RATIO} times the examples' "
            f"{example_spacing:.3g}, got {spacing:.3g}, so the units may differ; {remedy}."
        )


def _check_declared_units(scan: Scan, examples: ExampleScale, factor: float) -> None:
    """Raise if the scan, converted by `factor`, is so unlike the examples in size that a declaration must be wrong."""
    if not (examples.spacing and examples.object_height and _has_reliable_spacing(scan)):
        return
    spacing_ratio = factor * scan.statistics.spacing / examples.spacing
    if 1 / MAX_DECLARED_SIZE_RATIO <= spacing_ratio <= MAX_DECLARED_SIZE_RATIO:
        return
    height_ratio = _measure_scan(scan, factor).object_height / examples.object_height
    if height_ratio > MAX_DECLARED_SIZE_RATIO or 0 < height_ratio < 1 / MAX_DECLARED_SIZE_RATIO:
        raise FewpointError(
            f"{scan.name or 'scan'}: expected sizes within {MAX_DECLARED_SIZE_RATIO} times the examples' in the "
            f"declared units, got {spacing_ratio:.3g} times their spacing and {height_ratio:.3g} times their height; "
            "pass the factor that converts the scan to the examples' unit, such as `scale=0.001`."
        )
