import numpy as np
import pytest

from fewpoint.classifiers.blocks import Block
from fewpoint.datasets.synthetic import generate_stool
from fewpoint.methods.shapes.fused_parts.config import FusedPartConfig
from fewpoint.methods.shapes.fused_parts.method import FusedPartMethod
from fewpoint.methods.shapes.fused_parts.orientation import find_mirror_planes
from fewpoint.methods.shapes.fused_parts.selection import select_examples

from shape_support import generate_rotation


def generate_blocks(count):
    stools = [generate_stool(seed, 300) for seed in range(count)]
    return [Block(stool.xyz.astype(np.float32), classes=stool.labels - 1) for stool in stools]


def test_a_head_predicts_the_same_after_serialization():
    *examples, query = generate_blocks(3)
    method = FusedPartMethod()
    head = method.fit(examples, 3)
    restored = method.head_type.from_arrays(head.to_arrays())
    assert len(restored.examples) == 2
    assert np.array_equal(method.predict_scores(restored, [query]), method.predict_scores(head, [query]))


def test_selection_is_bounded_and_keeps_every_part():
    blocks = generate_blocks(6)
    for index, block in enumerate(blocks[:3]):
        block.classes[0] = 3 + index
    selected = select_examples(blocks, 6, FusedPartConfig(max_example_count=1))
    assert len(selected) <= 4
    assert set(np.concatenate([block.classes for block in selected])) == set(range(6))


def generate_laptop(seed, screen_length, point_count=800):
    """Return two plates at a right angle. A rotation that swaps them fits as well as the identity, or better."""
    rng = np.random.default_rng(seed)
    along, across = rng.uniform(0, 1 + screen_length, point_count) - 1, rng.uniform(-0.7, 0.7, point_count)
    xyz = np.column_stack([np.maximum(-along, 0), np.maximum(along, 0), across])
    return Block(xyz.astype(np.float32), classes=(along > 0).astype(int))


def compute_accuracy(examples, query):
    method = FusedPartMethod()
    (scores,) = method.predict_scores(method.fit(examples, query.classes.max() + 1), [query])
    return np.mean(scores.argmax(1) == query.classes)


@pytest.mark.parametrize("seed", range(3))
def test_an_aligned_query_is_not_rotated_onto_its_near_symmetry(seed):
    assert compute_accuracy([generate_laptop(seed, 1.08)], generate_laptop(seed + 10, 0.93)) > 0.93


def test_examples_in_different_orientations_are_rotated_into_one_frame():
    blocks = generate_blocks(4)
    *examples, query = (block._replace(xyz=block.xyz @ generate_rotation(seed)) for seed, block in enumerate(blocks))
    head = FusedPartMethod().fit(examples, 3)
    up_axes = np.array([generate_rotation(seed)[2] @ head.frame.examples[seed].rotation for seed in range(3)])
    assert (up_axes @ up_axes.T).min() > 0.95
    assert compute_accuracy(examples, query) > 0.9


def test_aligned_examples_accept_a_rotated_query():
    *examples, query = generate_blocks(4)
    assert FusedPartMethod().fit(examples, 3).identity_cost_factor == FusedPartConfig().oriented_cost_factor
    assert compute_accuracy(examples, query._replace(xyz=query.xyz @ generate_rotation(1))) > 0.9


def test_mirror_planes_are_found():
    xyz = generate_laptop(0, 1.0).xyz
    assert find_mirror_planes(xyz - xyz.mean(0), FusedPartConfig()).tolist() == [False, False, True]
