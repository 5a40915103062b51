"""The constants of splitting, and the settings that an example can change. Lengths are in voxels unless named."""

from dataclasses import dataclass
from typing import Literal

MethodName = Literal["contact", "convex", "leaves", "stems", "crowns"]


@dataclass(frozen=True)
class SplitSettings:
    """How one class is split. It describes the objects, and so does not depend on the density of a scan."""

    method: MethodName | None = None  # chosen from the scan's own points if None
    coarseness: float = 1.0  # a factor on the voxel size; for crowns, on the smoothing
    fragment_area: float | None = None  # square meters of surface; a smaller part is no object beside a large one
    footprint_area: float | None = None  # square meters that one object covers, if the objects have one size


@dataclass(frozen=True, kw_only=True)
class SplitConfig:
    min_point_count: int = 5  # of an object

    # The sample of each class, from which its voxel size and its method are chosen
    sample_point_count: int = 250_000
    patch_width_meters: float = 32.0

    # Voxels
    spacings_per_voxel: float = 2.0
    max_voxels_per_height: float = 100.0  # so that a tile's halo is wider than the objects are tall
    neighbor_count: int = 8
    max_gap: float = 2.0

    # Fragments join the nearest object that is much larger
    max_fragment_size: float = 400.0
    host_size_ratio: float = 8.0
    max_fragment_gap: float = 12.0
    relative_fragment_gap: float = 0.25  # of the square root of the host's size

    # Contact: a footprint is cut at a neck that is narrower than this share of the parts on both sides
    max_neck_ratio: float = 0.6
    min_part_radius: float = 3.0
    max_part_area_ratio: float = 2.5  # of a part to its inscribed circle; necks of irregular shapes are not cut

    # Convex
    normal_neighbor_count: int = 14
    crease_curvature: float = 0.07  # radians per voxel, at which the affinity of an edge falls to 1 / e
    min_mean_affinity: float = 0.3
    min_relative_contact: float = 0.05  # summed affinity over the square root of the smaller size
    size_limit_growth: float = 1.5

    # Leaves
    attachment_depth: float = 1.2
    min_leaf_length: float = 3.5

    # Stems, in meters
    stem_band_meters: tuple[float, float] = (0.4, 3.0)
    max_stem_base_meters: float = 1.5
    min_stem_length_meters: float = 1.2
    max_stem_radius_meters: float = 1.0
    stem_voxel_range_meters: tuple[float, float] = (0.16, 0.3)
    max_branch_gap_meters: float = 1.2
    max_detached_gap_meters: float = 2.5
    min_stem_verticality: float = 0.7
    vertical_path_weight: float = 0.5  # a tree reaches farther upwards than sideways

    # Crowns
    crown_cell_meters: float = 0.5
    crown_cells_per_height: float = 16.0  # low plants get smaller cells
    spacings_per_crown_cell: float = 0.55
    base_smoothing: float = 0.45
    smoothing_per_height: float = 0.02
    canopy_exponent: float = 4.0  # high columns dominate the mean, which fills the pits between branches
    min_top_prominence: float = 0.025  # a share of the top's height
    rounding_iteration_count: int = 2
    crown_size_exponent: float = 0.35  # a crown's reach grows with this power of its area

    # The choice of a method without an example
    min_tree_meters: float = 2.5
    min_foliage_scatter: float = 0.14  # the lower quartile of the least over the greatest local standard deviation
    min_stem_coverage: float = 0.6  # the share of a class that lies above or beside a stem
    stem_reach_per_height: float = 0.35
    max_stem_spacing_meters: float = 0.3  # a sparser scan shows no stems
    support_neighbor_count: int = 250
    max_support_width_ratio: float = 0.55  # of a stalk's second to its first standard deviation

    # The choice of a method by an example
    min_quality_gain: float = 0.05  # in panoptic quality, over the choice without an example
    min_object_gain: float = 0.9  # the same gain, times the object count
    sufficient_quality: float = 0.9  # no candidate is tried that would have to exceed it
    fragment_share: float = 0.3  # of the area of the example's small objects
    min_uniform_object_count: int = 3
    max_uniform_size_ratio: float = 1.5


CONFIG = SplitConfig()
