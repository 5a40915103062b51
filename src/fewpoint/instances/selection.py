"""Choose the method for a class: from the shape of its points, or by the panoptic quality on an example."""

from dataclasses import replace

import numpy as np

from fewpoint.geometry.division import compute_footprint_sizes
from fewpoint.geometry.edges import compute_local_axes, query_neighbors
from fewpoint.instances.config import CONFIG, MethodName, SplitSettings
from fewpoint.instances.identifiers import NO_OBJECT
from fewpoint.instances.methods import SplitPlan
from fewpoint.instances.panoptic import PanopticCounts, count_overlaps, match_objects
from fewpoint.instances.sampling import ClassSample
from fewpoint.instances.stems import NO_STEM, find_stems
from fewpoint.instances.voxels import Voxels

_PROBE_COUNT = 2000
_SUPPORT_PROBE_COUNT = 100
_SCATTER_NEIGHBOR_COUNT = 20
_SCATTER_PERCENTILE = 25
_SCATTER_VOXEL_RATIO = 0.25
_MIN_SCORED_POINT_COUNT = 10
_SIZE_PERCENTILES = (10, 50, 90)
_TREE_CANDIDATES: tuple[tuple[MethodName, float], ...] = (
    ("crowns", 1.0),
    ("crowns", 0.7),
    ("crowns", 1.5),
    ("crowns", 2.2),
    ("contact", 1.0),
    ("stems", 1.0),
)
_SOLID_CANDIDATES: tuple[tuple[MethodName, float], ...] = (
    ("contact", 1.0),
    ("convex", 1.0),
    ("leaves", 1.0),
    ("contact", 2.0),
    ("contact", 0.7),
    ("crowns", 1.5),
    ("crowns", 3.0),
)


def plan_split(sample: ClassSample, settings: SplitSettings) -> SplitPlan:
    return SplitPlan.from_sample(sample, settings.method or choose_method(sample), settings)


def choose_method(sample: ClassSample) -> MethodName:
    """Return the method that suits the points of a class, with no example."""
    if sample.top_height >= CONFIG.min_tree_meters:
        is_dense = sample.spacing <= CONFIG.max_stem_spacing_meters
        if is_dense and _compute_stem_coverage(sample) >= CONFIG.min_stem_coverage:
            return "stems"
        return "crowns" if _compute_scatter(sample) >= CONFIG.min_foliage_scatter else "contact"
    return "leaves" if _is_attached_to_stalks(sample) else "contact"


def _voxelize_for(sample: ClassSample, method: MethodName) -> tuple[Voxels, np.ndarray]:
    plan = SplitPlan.from_sample(sample, method, SplitSettings())
    return sample.voxelize(plan.voxel_size, plan.needs_support)


def _thin_evenly(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[:: 1 + len(rows) // count]


def _compute_stem_coverage(sample: ClassSample) -> float:
    """Return the share of the voxels that lie within a crown's reach of a stem."""
    voxels = _voxelize_for(sample, "stems")[0]
    stem_xy = voxels.xyz[find_stems(voxels) != NO_STEM, :2]
    distances = query_neighbors(stem_xy, _thin_evenly(voxels.xyz, _PROBE_COUNT)[:, :2], 1)[0] * voxels.size_meters
    return float(np.mean(distances < CONFIG.stem_reach_per_height * sample.top_height))


def _compute_scatter(sample: ClassSample) -> float:
    """Return about 0 for surfaces and lines, and up to 1 for points that fill a volume, as foliage does."""
    # In the voxels of a split, most neighborhoods of a small house would hold a ridge or an eave.
    voxel_size = SplitPlan.from_sample(sample, "contact", SplitSettings()).voxel_size * _SCATTER_VOXEL_RATIO
    xyz = sample.voxelize(voxel_size)[0].xyz
    deviations = compute_local_axes(xyz, _SCATTER_NEIGHBOR_COUNT, _thin_evenly(xyz, _PROBE_COUNT)).standard_deviations
    scatters = deviations[:, 2] / np.maximum(deviations[:, 0], np.finfo(np.float32).tiny)
    return float(np.percentile(scatters, _SCATTER_PERCENTILE))


def _is_attached_to_stalks(sample: ClassSample) -> bool:
    """Return whether the other classes are thin lines where they touch this one, unlike floors, tables and walls."""
    voxels = _voxelize_for(sample, "leaves")[0]
    support = voxels.support_xyz
    gaps = query_neighbors(voxels.xyz, support, 1, CONFIG.max_gap)[0][:, 0]
    contacts = _thin_evenly(support[np.isfinite(gaps)], _SUPPORT_PROBE_COUNT)
    if not len(contacts):
        return False
    first, second, _ = compute_local_axes(support, CONFIG.support_neighbor_count, contacts).standard_deviations.T
    return bool(np.mean(second < CONFIG.max_support_width_ratio * first) > 0.5)


def learn_settings(sample: ClassSample, method: MethodName | None = None) -> tuple[SplitSettings, PanopticCounts]:
    """Return the settings for objects like those of an example, and their score on it.

    Where no candidate is clearly better than the choice without an example, that choice is left to each scan.
    """
    sized = _measure_sizes(sample)
    default_method = method or choose_method(sample)
    best_settings, best_counts = replace(sized, method=method), _score_settings(sample, default_method, sized)
    margin = max(CONFIG.min_quality_gain, CONFIG.min_object_gain / max(best_counts.true_count, 1))
    required_quality = best_counts.quality + margin
    is_tree = default_method in ("stems", "crowns")
    candidates = [
        replace(sized, method=name, coarseness=coarseness)
        for name, coarseness in (_TREE_CANDIDATES if is_tree else _SOLID_CANDIDATES)
        if method in (None, name) and (name, coarseness) != (default_method, 1.0)
    ]
    for settings in candidates:
        if required_quality > CONFIG.sufficient_quality:
            break
        assert settings.method is not None
        counts = _score_settings(sample, settings.method, settings)
        if counts.quality > required_quality:
            best_settings, best_counts, required_quality = settings, counts, counts.quality + margin / 2
    return best_settings, best_counts


def _measure_sizes(sample: ClassSample) -> SplitSettings:
    """Return the area under which a part is a fragment and, if the objects have one size, their footprint's area."""
    voxels, voxel_index = _voxelize_for(sample, "contact")
    identifiers = np.zeros(len(voxels), np.int64)
    np.maximum.at(identifiers, voxel_index, sample.instances)
    is_object = identifiers > NO_OBJECT
    labels = np.unique(identifiers[is_object], return_inverse=True)[1]
    voxel_area = voxels.size_meters**2
    small_area = np.percentile(np.bincount(labels), _SIZE_PERCENTILES[0]) * voxel_area
    footprints = compute_footprint_sizes(voxels.xyz[is_object], labels) * voxel_area
    small, median, large = np.percentile(footprints, _SIZE_PERCENTILES)
    is_uniform = len(footprints) >= CONFIG.min_uniform_object_count and large <= CONFIG.max_uniform_size_ratio * small
    return SplitSettings(
        fragment_area=float(CONFIG.fragment_share * small_area), footprint_area=float(median) if is_uniform else None
    )


def _score_settings(sample: ClassSample, method: MethodName, settings: SplitSettings) -> PanopticCounts:
    plan = SplitPlan.from_sample(sample, method, settings)
    voxels, voxel_index = sample.voxelize(plan.voxel_size, plan.needs_support)
    predicted = plan.split(voxels)[voxel_index] + 1
    is_scored = sample.instances > NO_OBJECT
    return match_objects(count_overlaps(sample.instances[is_scored], predicted[is_scored]), _MIN_SCORED_POINT_COUNT)
