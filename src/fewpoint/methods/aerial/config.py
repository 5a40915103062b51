"""The parameters of the aerial preset."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AerialConfig:
    """Lengths are in meters, or in cells where the name says so."""

    # Roof cells: the lowest last return above `min_roof_height`, in each cell
    min_cell_size: float = 0.5
    cell_spacings: float = 1.3  # the cell size of a sparse scan, in point spacings
    max_cell_count: int = 4_000_000
    min_roof_height: float = 1.7

    # Planar patches
    max_roughness: float = 0.05
    max_residual: float = 0.08
    min_width_cells: float = 0.25  # a wire is planar too, but has no width
    max_roof_slope: float = 1.2
    min_patch_area: float = 3.0
    min_patch_cell_count: int = 6
    full_weight_height: float = 4.0  # lower cells count for less area, because vans and hedges are flat too

    # Growth of patches over ridges and edges
    growth_iteration_count: int = 6
    growth_residual: float = 0.4
    min_growth_weight: float = 0.15

    # Examples
    building_reach: float = 1.2  # horizontally, from a roof cell
    max_rise: float = 3.0  # above that cell, as chimneys do
    porous_building_reach: float = 0.6  # for points that are low, or not the last return of their pulse
    porous_max_rise: float = 1.0
    min_facade_height: float = 2.5
    vegetation_clearance: float = 2.0  # horizontally, from every roof cell

    # With a user's examples
    max_clicked_fraction: float = 0.05  # of a scan's points; more labels than this are an earlier classification
    min_rule_example_count: int = 200  # of the rules' examples, for each class
    rule_example_ratio: float = 1.0  # or this many for each example of the user's smallest class
    added_class_weight: float = 3.0  # of its scores, since some of the rules' examples belong to it
    override_radius: float = 3.0  # around those, the rules give no example

    # Vegetation classes, by height above the ground
    min_medium_vegetation_height: float = 0.5
    min_high_vegetation_height: float = 2.0
