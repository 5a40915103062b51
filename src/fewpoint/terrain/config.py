"""The parameters of the terrain model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TerrainConfig:
    """Lengths are in terrain units, each `length_unit * length_scale` long. The defaults are meant for 1 m.

    A slope is a rise over a run. The spacing is the mean distance between the cells' lowest points.
    """

    length_unit: float = 1.0
    is_surface_only: bool = False  # saves time, but finds no high outliers and does not measure the ground's thickness

    # Cells
    cell_size: float = 1.0
    max_cell_count: int = 4_000_000  # beyond it, cells double in size, which bounds memory

    # Segments: neighbors along a profile are linked if their heights differ by less than tolerance + slope * distance
    has_diagonal_profiles: bool = True
    link_tolerance: float = 0.3
    steep_link_slope: float = 0.6  # links steep ground and pitched roofs
    level_link_slope: float = 0.2  # leaks less from roofs into the ground
    max_link_spacings: float = 3.0

    # Pits: low noise among the cells' lowest points
    pit_bucket_spacings: tuple[float, ...] = (2.0, 3.0, 6.4)  # small windows suit slopes, and large ones clumps
    min_surface_cell_count: int = 16  # smaller segments may be noise or vegetation
    pit_depth: float = 0.7
    pit_slope: float = 0.2
    pit_peer_fraction: float = 0.3
    min_pit_peer_count: int = 2

    # Roofs: segments whose border steps down by at least height + slope * distance
    wall_height: float = 1.5
    wall_slope: float = 0.3
    min_roof_enclosure: float = 0.6
    scan_border_weight: float = 0.6  # a roof in a corner of the scan then passes, and a plateau with one cliff does not
    max_roof_area: float = 250_000.0

    # Spans: runs with a step down at both ends, such as bridge decks
    span_height: float = 2.8
    span_slope: float = 0.45
    max_span_length: float = 25.0

    # Densification: a point is ground if it lies less than a threshold above the plane of its ground neighbors
    grid_count: int = 3  # shifted grids that vote
    seed_cell_size: float = 32.0
    min_seed_count: int = 5  # a small scan starts from smaller cells, since fewer seeds do not determine its slope
    iteration_count: int = 3
    # Further iterations follow while each adds this fraction to the ground, as on a small tile of a steep slope.
    min_growth: float = 0.05
    max_iteration_count: int = 12
    softening: float = 0.68  # in cells
    base_threshold: float = 0.18
    cell_size_gain: float = 0.048
    distance_gain: float = 0.065
    slope_gain: float = 0.4
    roughness_gain: float = 1.1
    # A point on a smooth plane is ground if ground lies within this many cells, so growth can start on any slope.
    smooth_reach: float = 2.0
    max_smooth_residual: float = 0.08
    retention_factor: float = 0.76  # of the threshold, for points accepted at a coarser level

    # Break lines: the same test without the neighbors that lie more than drop + slope * distance lower
    edge_iteration_count: int = 2
    edge_drop: float = 0.2
    edge_slope: float = 0.55
    edge_threshold: float = 0.3
    min_edge_weight: float = 0.045

    # Ground points lie less than a tolerance above the surface
    surface_softening: float = 0.27  # in cells
    base_tolerance: float = 0.02
    tolerance_spacing_gain: float = 0.15
    tolerance_slope_gain: float = 0.9
    tolerance_roughness_gain: float = 0.4
    # Range noise makes dense ground thick. The tolerance is at least this many lower quartiles of its heights.
    thickness_gain: float = 2.5
    max_thickness: float = 0.5

    # Low outliers lie more than a depth and twice the tolerance under the surface
    low_outlier_depth: float = 1.0

    # High outliers lie more than a clearance above every structure nearby. Structures are connected voxels.
    voxel_cell_count: int = 4  # the width; a power of 2
    voxel_height: float = 2.0
    high_outlier_clearance: float = 8.0
    max_fragment_height: float = 20.0  # below it, every voxel is a structure
    max_crown_height: float = 35.0  # below it, so are `min_crown_voxel_count` connected voxels
    min_crown_voxel_count: int = 3
    min_solid_voxel_count: int = 12  # at any height, so are this many that fill part of their bounding box
    min_solid_fill: float = 0.3
    min_wire_voxel_span: int = 6  # and so are long, shallow runs of voxels


METRIC_CONFIG = TerrainConfig()  # for `length_scale` = 1 m
# Faster, for `length_scale` = a voxel size near the point spacing
VOXEL_CONFIG = TerrainConfig(
    length_unit=4.0, has_diagonal_profiles=False, grid_count=1, iteration_count=2, edge_iteration_count=1
)
