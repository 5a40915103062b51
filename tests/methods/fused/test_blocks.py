import numpy as np
import pytest

from fewpoint.classifiers.blocks import Block
from fewpoint.features.block_supervoxels import extract_supervoxels
from fewpoint.methods.fused.blocks import FusedBlockHead, FusedBlockMethod

# The minimum and maximum corners of flat surfaces.
SURFACES = {
    "floor": ((0, 0, 0), (1, 1, 0)),
    "table": ((0.3, 0, 0.75), (1, 1, 0.75)),
    "wall": ((0, 0, 0), (0, 1, 2.8)),
    "ceiling": ((0, 0, 2.8), (1, 1, 2.8)),
}
XYZ = np.random.default_rng(0).random((200, 3), np.float32)


def generate_block(seed, **classes):
    rng = np.random.default_rng(seed)
    xyz = np.concatenate([rng.uniform(*SURFACES[name], (400, 3)) for name in classes])
    return Block(xyz + rng.normal(0, 0.003, xyz.shape), None, np.repeat(list(classes.values()), 400))


def predict_scores(support, query, class_count):
    method = FusedBlockMethod()
    return method.predict_scores(FusedBlockHead.from_arrays(method.fit(support, class_count).to_arrays()), [query])[0]


def test_class_is_found_although_another_support_has_it_as_background():
    support = [generate_block(0, floor=1, wall=0, ceiling=0), generate_block(1, floor=0, table=2, ceiling=0)]
    query = generate_block(2, floor=1, table=2, ceiling=0)
    assert np.mean(predict_scores(support, query, 3).argmax(1) == query.classes) > 0.95


def test_surface_that_no_support_shows_is_background():
    query = generate_block(1, floor=0, table=1, wall=0)
    predicted = predict_scores([generate_block(0, floor=0, table=1)], query, 2).argmax(1)
    assert np.mean(predicted == query.classes) > 0.9


@pytest.mark.parametrize("xyz", [XYZ[:1], XYZ[:5], XYZ * 0, XYZ * [1, 1, 0], np.tile(XYZ[:20], (10, 1))])
@pytest.mark.parametrize("has_color", [False, True])
def test_degenerate_blocks_have_finite_scores(xyz, has_color):
    block = Block(xyz, xyz if has_color else None, np.ones(len(xyz), int))  # no background, and no class 2
    scores = predict_scores([block], block, 3)
    assert scores.shape == (len(xyz), 3)
    assert np.isfinite(scores).all()


def test_supervoxels_follow_surfaces():
    block = generate_block(0, floor=0, table=1, wall=2, ceiling=3)
    supervoxels = extract_supervoxels(block.xyz, None)
    purities = supervoxels.average_points(np.eye(4)[block.classes]).max(1)
    assert purities @ supervoxels.shares > 0.97
