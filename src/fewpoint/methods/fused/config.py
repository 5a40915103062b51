"""Every constant of the default method for scans. Lengths are in voxels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Augmentation(NamedTuple):
    """A transform of an example tile, after which its features are extracted again."""

    rotation: float  # radians about z
    horizontal_scale: float
    vertical_scale: float
    keep_probability: float  # of each voxel


def _get_unused_scales() -> dict[str, tuple[int, ...]]:
    return {
        "count": (0, 1, 2, 3, 4, 5),
        "fill": (4, 5),
        "centred": (4, 5),
        "below": (5,),
        "opened": (5,),
        "edge": (0,),
        "agreement": (0,),
        "spread of brightness": (3, 4, 5),
        "spread of intensity": (3, 4, 5),
    }


@dataclass(frozen=True, kw_only=True)
class FusedConfig:
    seed: int = 0

    # Features
    excluded_groups: frozenset[str] = frozenset()
    # The scales, by feature name, that describe how a scan was cut or sampled rather than what it shows.
    unused_scales: Mapping[str, tuple[int, ...]] = field(default_factory=_get_unused_scales)

    # Features that count or connect voxels are dropped for a scan whose spacing differs from the examples by this.
    max_spacing_ratio: float = 1.8
    density_features: tuple[str, ...] = (
        "density",
        "fill",
        "object size",
        "object base",
        "object top",
        "object length",
        "object width",
    )

    # Sampling
    max_examples_per_class: int = 4000
    max_click_count: int = 50  # a class with at most this many labelled voxels was clicked, not painted
    # Rotation, scaling and dropout keep the forest from overfitting the example's voxel grid and density.
    augmentations: tuple[Augmentation, ...] = (Augmentation(2.4, 1.15, 1.04, 1.0), Augmentation(4.8, 0.88, 0.96, 0.4))
    augmentation_shift: float = 37.0  # per radian of rotation: moves the points against the coarse voxels too

    # Balancing of painted classes against clicked ones
    painted_quota_share: float = 0.75  # in transfer, a class is painted if it fills this share of its quota
    painted_cell_shape: tuple[int, int, int] = (24, 24, 48)  # in position bytes; a painted class keeps one example each
    max_painted_ratio: int = 4  # painted classes up to this many times the median size need no balancing
    painted_size_factor: int = 2  # a balanced painted class keeps this many times the median class's examples
    min_painted_count: int = 10
    patch_cell_size: float = 8.0  # labelled voxels of one class in adjacent cells form a cluster
    max_cluster_click_count: int = 12  # a larger cluster is a painted patch
    patch_core_radius: float = 2.0  # so is one with `patch_core_count` voxels within this radius of one of them
    patch_core_count: int = 5
    min_click_ratio: float = 0.5  # of clicks to patches, for each patch to count as one click

    # Feature noise, in standard deviations of each column
    transfer_noise: float = 0.2
    fill_in_noise: float = 0.25
    lighting_noise: float = 0.3  # shared by all scales of an attribute
    max_repeat_count: int = 4  # of the examples of a small class

    # Head
    tree_count: int = 64
    max_rows_per_tree: int | None = 24_000  # bounds the time to fit many classes
    clicked_tree_count: int = 128
    split_candidate_count: int = 24
    transfer_candidate_count: int = 12  # more random splits generalize better to other scans
    clicked_position_repeats: int = 3  # a painted patch, unlike clicks, says little about where its class is absent
    # In a cell of this many doublings of the voxel size, one voxel votes for each segment. With 0, all voxels vote.
    voting_cell_level: int = 2
    discriminant_weight: float = 0.25
    discriminant_shrinkage: float = 0.5
    discriminant_temperature: float = 2.5

    # Classes whose examples are confined to one part of a fill-in's scan
    probe_tree_count: int = 32
    probe_class_size: int = 100  # examples
    max_probe_scale: int = 3
    confident_match_share: float = 0.5  # of the unlabelled voxels that the probe assigns to a class
    min_match_count: int = 5
    min_confined_share: float = 0.6  # of a class's matches, beyond its examples in one direction
    max_confined_class_share: float = 0.6  # with more confined classes, position is no feature

    # Class priors, estimated from unlabelled voxels
    prior_exponent: float = 0.5
    prior_floor: float = 0.02
    prior_fold_count: int = 5
    prior_tree_count: int = 24
    prior_sample_count: int = 1500
    # The weight of the priors rises from 0 to 1 as held-out clicks' confidence, relative to other voxels', rises
    # from the first value by the second.
    prior_confidence_ramp: tuple[float, float] = (0.83, 0.12)

    # Smoothing; without segment scales there is none
    segment_scales: tuple[float, ...] = (2.0, 10.0)
    diffusion_steps: int = 3
    # An object's mean scores get this weight against a voxel's own, falling to 0 at the size below.
    object_vote_weight: float = 1.5
    max_voting_object_size: float = 2000.0


# A stored model refits its head, for a scan that lacks an attribute, with the settings of its version.
CONFIGS_BY_VERSION = {
    1: FusedConfig(
        max_spacing_ratio=float("inf"),
        transfer_noise=0.15,
        transfer_candidate_count=24,
        max_rows_per_tree=None,
        voting_cell_level=0,
    ),
    2: FusedConfig(),
}
