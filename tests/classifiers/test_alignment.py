import numpy as np
import pytest

from fewpoint.classifiers.alignment import (
    _find_cheapest_matches,
    compute_alignment_cost,
    find_alignments,
    is_near_identity,
)

from shape_support import generate_landmarks, generate_rotation


def test_the_packed_kernel_agrees_with_argmin():
    rng = np.random.default_rng(0)
    sources, targets, descriptor_costs = (rng.random(shape, np.float32) for shape in [(2, 50, 3), (64, 3), (50, 64)])
    forward, backward = np.empty((2, 50), np.int32), np.empty((2, 64), np.int32)
    _find_cheapest_matches(sources, targets.T.copy(), descriptor_costs, forward, backward)
    costs = ((sources[:, :, None] - targets) ** 2).sum(3) + descriptor_costs
    for packed, axis in ((forward, 2), (backward, 1)):
        assert np.array_equal(packed % 64, costs.argmin(axis))
        assert packed.view(np.float32) == pytest.approx(costs.min(axis), rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_cheapest_alignment_recovers_the_rotation(seed):
    rotation = generate_rotation(seed)
    alignments = find_alignments(generate_landmarks(np.eye(3)), generate_landmarks(rotation), 1.0)
    assert alignments[0].rotation == pytest.approx(rotation, abs=0.01)
    assert not any(is_near_identity(other.rotation @ rotation.T) for other in alignments[1:])


def test_a_single_rotation_has_the_cost_that_the_search_reports():
    source, target = generate_landmarks(np.eye(3)), generate_landmarks(generate_rotation(0))
    for cost, rotation in find_alignments(source, target):
        assert compute_alignment_cost(source, target, rotation) == pytest.approx(cost, abs=1e-5)
