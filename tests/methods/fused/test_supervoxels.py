import numpy as np
import pytest

from fewpoint import PointCloud
from fewpoint.methods.fused.interactive import InteractiveSegmenter
from fewpoint.methods.fused.region_growing import grow_segment
from fewpoint.methods.fused.supervoxels import coarsen_supervoxels
from fewpoint.scans.scan import Scan


@pytest.mark.parametrize("target_count", [1000, 4000])
def test_supervoxels_meet_their_target_and_follow_class_boundaries(truth, target_count):
    segmenter = InteractiveSegmenter.from_scan(Scan(truth), supervoxel_count=target_count)
    supervoxels = segmenter.supervoxels
    assert 0.6 * target_count < len(supervoxels) < 1.4 * target_count
    assert np.array_equal(supervoxels.point_supervoxels[supervoxels.point_indices], np.arange(len(supervoxels)))
    assert np.mean(truth.labels[supervoxels.point_indices][supervoxels.point_supervoxels] == truth.labels) > 0.95

    groups = coarsen_supervoxels(supervoxels, target_count // 4, segmenter.method.config)
    assert len(groups) < len(supervoxels) / 2
    assert np.array_equal(groups.get_features(np.arange(len(groups))), supervoxels.get_features(groups.point_indices))


def test_segment_crosses_blocks_and_stops_at_a_corner():
    length, width = np.mgrid[:700, :20].reshape(2, -1).astype(float)
    floor = np.column_stack([length, width, np.zeros(len(length))])
    wall = np.column_stack([length, np.full(len(length), -1), width + 1])
    supervoxels = InteractiveSegmenter.from_cloud(PointCloud(np.vstack([floor, wall]), up="z")).supervoxels
    assert len(supervoxels.blocks) > 1
    is_selected = grow_segment(supervoxels, supervoxels.point_supervoxels[110])[supervoxels.point_supervoxels]
    assert is_selected[: len(floor)][width > 2].all()
    assert not is_selected[len(floor) :][width > 2].any()
