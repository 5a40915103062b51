"""The constants of the default method for part segmentation."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class FusedPartConfig:
    """Lengths are in units of a shape's RMS radius, and features in standard deviations over the examples' points."""

    # Selection of the examples that a model stores.
    max_example_count: int = 64  # exceeded only to cover a part that the selection lacks
    max_candidate_count: int = 2000

    # The two forests: one on intrinsic features, and one that also has the extrinsic features in the common frame.
    intrinsic_tree_count: int = 24
    frame_tree_count: int = 48
    split_candidate_count: int = 8
    rows_per_part: int = 600  # with one example; multiplied by the square root of the example count
    extrinsic_column_weight: int = 2  # how many times as often as an intrinsic column it is drawn for a split
    feature_noise: float = 0.3  # with one example; divided by the cube root of the example count
    feature_scale_floor: float = 1e-3
    prior_exponent: float = 0.3  # on the parts' sizes; 0 keeps the forest's balanced classes
    rotated_intrinsic_weight: float = 0.5  # of the intrinsic forest for a rotated query, which may be articulated

    # Landmark descriptors: clipped features, and part probabilities.
    feature_clip: float = 3.0
    probability_weight: float = 0.8

    # Detection of a common orientation.
    orientation_pair_count: int = 16
    max_alignment_gain: float = 0.02  # in label agreement, below which alignment is no better than the identity
    overlap_stride: int = 8  # label agreement is measured at every such point
    mirror_landmark_count: int = 128
    max_mirror_distance: float = 2.5  # mean squared distance to the mirror image, in squared point spacings

    # Factors on the cost of leaving a query unrotated, by the evidence that it has an example's orientation.
    oriented_cost_factor: float = 0.5  # the examples share an orientation
    mirror_cost_factor: float = 0.65  # query and example are symmetric about the same coordinate plane
    default_cost_factor: float = 0.85

    # Poses: the rotations of a query into the common frame.
    aligned_example_count: int = 6  # the most similar examples, onto which rotations are searched
    max_pose_count: int = 3
    max_pose_cost_ratio: float = 1.25  # to the cheapest pose

    # Matching by optimal transport.
    matching_count: int = 4  # pairs of a pose and an example
    column_balance: float = 0.7
    matching_temperature: float = 0.18  # of the softmax over costs relative to the cheapest
    min_matching_weight: float = 0.06

    # Label transfer: a softmax over the example's points that are nearest to each deformed point.
    transfer_neighbor_count: int = 8
    normal_agreement_weight: float = 5.0  # on the squared cosine between normals
    squared_distance_weight: float = 90.0
    local_feature_weight: float = 2.0  # on the mean squared difference of local features

    # Fusion with the forests, and smoothing.
    probability_floor: float = 0.03  # so that neither source alone can veto a part
    smoothing_step_count: int = 2
    edge_normal_weight: float = 2.0  # on the squared sine between normals
    edge_feature_weight: float = 1.0  # on the mean squared difference of local features
    size_exponent: float = 0.2  # scores are divided by the part's size to this power, since IoU weights parts equally
    size_floor: float = 0.003

    # A part is absent if its size is under this fraction of its typical size.
    absent_size_fraction: float = 0.1
    optional_absent_size_fraction: float = 0.4  # for a part that some example lacks
    absent_score_factor: float = 0.01
