import numpy as np
import pytest

import fewpoint
from fewpoint.quality import regions
from fewpoint.scans.scan import Scan

XYZ = np.column_stack([*np.divmod(np.arange(10_000), 100), np.zeros(10_000)]) + [500_000, 4_000_000, 10]


def find_regions(doubts, codes, chunk_size):
    finder = regions.RegionFinder(Scan(fewpoint.PointCloud(XYZ, up="z")))
    for start in range(0, len(XYZ), chunk_size):
        rows = slice(start, start + chunk_size)
        finder.add_points(start, XYZ[rows], codes[rows], doubts[rows], np.full(len(XYZ[rows]), 9))
    return finder.find_regions()


@pytest.mark.parametrize("chunk_size", [10_000, 777])
def test_regions_are_connected_within_a_class_and_ranked_by_their_errors(chunk_size):
    doubts, codes = np.zeros((100, 100)), np.full((100, 100), 2)
    doubts[10:15, 10:15], doubts[60:67, 60:70], doubts[90, 5] = 0.9, 0.6, 1
    codes[60:67, 67:70] = 3
    found = find_regions(doubts.ravel(), codes.ravel(), chunk_size)
    assert [(region.code, region.point_count) for region in found] == [(2, 49), (2, 25), (3, 21)]
    assert found[1].position == (500_012, 4_000_012, 10) == tuple(XYZ[found[1].point_indices[0]])
    assert found[1].likely_code == 9 and found[1].score == pytest.approx(0.9)


def test_beyond_the_limit_the_most_doubtful_points_stay(monkeypatch):
    monkeypatch.setattr(regions, "MAX_POINT_COUNT", 300)
    (region,) = find_regions(np.linspace(0.5, 1, len(XYZ)), np.full(len(XYZ), 2), 1000)
    assert sorted(region.point_indices) == list(range(9700, 10_000))
