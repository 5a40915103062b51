"""A scan's results do not depend on the order of calls."""

from dataclasses import replace

import numpy as np

from fewpoint.core.units import Units
from fewpoint.scans.scan import Scan


def test_frame_and_statistics_are_the_same_in_either_order(truth):
    cloud = replace(truth, units=Units(0.3048, 1.0))
    frame_first, statistics_first = Scan(cloud), Scan(cloud)
    expected_frame, expected_statistics = frame_first.frame, statistics_first.statistics
    assert expected_frame.meters_per_unit == 0.3048 and statistics_first.frame == expected_frame
    assert np.array_equal(frame_first.statistics.bounds, expected_statistics.bounds)


def test_with_labels_leaves_the_original_scan_unchanged(truth):
    scan = Scan(truth)
    relabelled = scan.with_labels(lambda cloud, start: np.full(len(cloud), 9))
    assert relabelled.statistics.class_counts == {9: len(truth)}
    assert sorted(scan.statistics.class_counts) == [2, 3, 5, 6, 8]
