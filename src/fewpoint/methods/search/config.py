"""Every constant of the search. Lengths are in cells, whose size follows that of the examples, unless named."""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple


class Tolerance(NamedTuple):
    """The differences from an example that cost 1."""

    below: float
    above: float


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    # Examples, in voxels
    example_gap: float = 4.0
    max_example_spacing: float = 3.0  # the gap grows with the spacing of a sparse example, up to this
    relative_example_gap: float = 0.25  # of the largest example's width; nearer parts belong to one object
    min_example_voxel_count: int = 10
    min_example_cell_count: int = 5
    min_example_share: float = 0.15  # of the largest example's voxels
    max_example_count: int = 8
    min_major_share: float = 0.5  # a smaller part may be a fragment of a larger one
    min_cut_out_share: float = 0.9  # a tile with this share of labelled voxels has no surroundings
    max_border_share: float = 0.25  # labelled voxels with a longer border are clicks or strokes on an object
    click_cell_size: float = 1.5  # at `reference_spacing`; it grows with the spacing around the clicks
    reference_spacing: float = 1.3
    click_neighbor_count: int = 30
    click_terrain_unit: float = 6.0
    click_clearance: float = 1.5
    max_clicked_width: float = 256.0
    structure_widths: tuple[float, ...] = (128.0, 64.0, 32.0)  # planes wider than these are no part of a clicked object

    # Cells
    cells_per_object: float = 16.0  # along the geometric mean of the width and the height
    min_cell_size: float = 1.3  # voxels; and no less than the spacing of the largest example
    terrain_units_per_height: float = 3.0
    min_terrain_unit: float = 2.0
    clearance: float = 0.6  # lower cells are ground, as are those under a share of the examples' height
    relative_clearance: float = 0.1
    ground_thickness: float = 0.4
    max_relative_height: float = 3.5  # higher cells are left out
    shape_neighbor_count: int = 12

    # Novelty of a cell: the differences from the example's cells that count 1
    reference_count: int = 256  # of the example's cells
    layer_count: int = 8  # in the examples' height
    min_layer_thickness: float = 2.0
    ring_radii: tuple[int, ...] = (2, 5, 10)
    ring_count: float = 0.6  # of the logarithm of the occupied columns in a ring of the cell's layer
    cell_shape: tuple[float, float, float, float] = (0.2, 0.2, 0.3, 0.3)
    cell_height: float = 0.22  # relative to the examples'
    max_context_height: float = 1.5  # likewise; greater ones are alike
    cell_attributes: tuple[float, float, float, float] = (0.12, 0.05, 0.05, 0.2)
    max_attribute_novelty: float = 3.0

    # Alignment
    alignment_sample_count: int = 48
    angle_count: int = 24
    relative_shifts: tuple[float, ...] = (0.0, -0.1, 0.1, -0.22, 0.22)  # of the example's extent on each axis
    tilt_length: float = 4.0  # the distance between an upright and a level cell at one position
    max_forward_distance: float = 5.0
    max_backward_distance: float = 8.0

    # Proposals
    novelty_limits: tuple[float, ...] = (1.4, 2.2)  # cells above one are removed before labelling components
    smoothing_steps: int = 2
    neighbor_count: int = 8
    gaps: tuple[float, float, float] = (3.5, 2.2, 1.5)
    border_distance: float = 1.8
    min_plane_cosine: float = 0.96
    max_plane_scatter: float = 0.25
    min_plane_size: int = 20
    plane_size_ratio: float = 1.3  # a plane that exceeds the examples by this is a wall or a table
    canopy_height_ratio: float = 1.5  # what is higher may be a crown or a wire above an object
    size_ratio_range: tuple[float, float] = (0.08, 8.0)
    max_row_height_ratio: float = 1.4
    max_row_length: int = 40  # objects in a component that is divided

    # Costs: of the logarithms of the sizes, and of the differences of all else
    cell_count: Tolerance = field(default=Tolerance(1.1, 2.2))
    length: Tolerance = field(default=Tolerance(0.75, 0.55))
    width: Tolerance = field(default=Tolerance(0.65, 0.65))
    top: Tolerance = field(default=Tolerance(0.5, 0.4))
    slenderness_exponent: float = 0.5  # the height of a pole says less about it than that of a car
    base: Tolerance = field(default=Tolerance(0.85, 0.5))
    taper: float = 0.35
    border: float = 0.15
    shape: tuple[float, float, float, float] = (0.17, inf, 0.25, 0.33)  # the breadth shows only the scan pattern
    attributes: tuple[float, float, float, float] = (0.3, 0.12, 0.12, 0.35)
    max_attribute_cost: float = 2.0  # a blue car is a car too
    attribute_novelty_weight: float = 0.6
    alignment_weights: tuple[float, float] = (1.3, 0.35)  # of the distances to the example, and back
    slenderness_discount: float = 0.35  # times the logarithm: a pole has few cells, so its descriptors are noisy
    cut_cost: float = 0.4  # of a proposal that was cut by its size or its novelty
    max_cost: float = 7.2
    cost_softness: float = 1.5
    max_aligned_cost: float = 12.0  # a costlier proposal has a negligible score, and is not aligned

    # Completion of a match with its detached parts
    part_distance: float = 1.5  # horizontally
    min_covered_share: float = 0.7
    max_part_ratio: float = 0.4  # of the example's cells
    min_slenderness: float = 1.5  # of an example whose matches extend along upright lines instead
    min_upright_cosine: float = 0.8
    min_upright_size: int = 6


CONFIG = SearchConfig()
