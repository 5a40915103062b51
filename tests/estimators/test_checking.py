import numpy as np
import pytest
from scipy.cluster.hierarchy import fclusterdata

import fewpoint
from fewpoint.benchmarks.label_errors import change_patches, compute_found_share

from support import strip_labels


@pytest.mark.parametrize("uses_model", [False, True])
def test_changed_patches_rank_first(truth, model, uses_model):
    labels = change_patches(truth.xyz, truth.labels, np.random.default_rng(0))
    result = fewpoint.check_labels(truth.with_labels(labels), model if uses_model else None)
    assert compute_found_share(result.suspect, labels != truth.labels) > 85
    for region in result.regions[:3]:
        assert (labels[region.point_indices] == region.code).all()
        assert np.mean(truth.labels[region.point_indices] == region.likely_code) > 0.8
    assert result.suspect_counts.total() == np.sum(result.suspect >= 0.5) and not result.unchecked


def test_right_labels_are_not_suspect(truth):
    result = fewpoint.check_labels(truth)
    assert np.mean(result.suspect >= 0.5) < 0.002 and result.miou > 85
    assert np.mean(result.likely == truth.labels) > 0.97


def test_an_object_with_a_wrong_label_does_not_vouch_for_itself(truth):
    is_car = truth.labels == 8
    is_car[is_car] = fclusterdata(truth.xyz[is_car], 0.9, "distance") == 1
    region = fewpoint.check_labels(truth.with_labels(np.where(is_car, 5, truth.labels))).regions[0]
    assert (region.code, region.likely_code) == (5, 8) and is_car[region.point_indices].sum() > is_car.sum() / 2


def test_points_that_cannot_be_judged_are_not_suspect(truth, model):
    labels, xyz = truth.labels.copy(), truth.xyz.copy()
    labels[0], labels[1], xyz[2] = 40, -1, np.nan
    scan = fewpoint.PointCloud(xyz, truth.rgb, labels, intensity=truth.intensity)
    for result in (fewpoint.check_labels(scan), fewpoint.check_labels(scan, model)):
        assert result.unchecked == [40] and 40 not in result.iou
        assert not result.suspect[:3].any() and (result.likely[:3] == -1).all()


def test_a_scan_with_too_few_labels_is_refused(truth, model):
    two_points = np.append([2, 3], np.full(len(truth) - 2, -1))
    for scan, second_opinion, message in [
        (strip_labels(truth), None, "no labelled points"),
        (truth.with_labels(np.full(len(truth), 2)), None, "at least 2 classes"),
        (truth.with_labels(two_points), None, "several locations"),
        (truth.with_labels(truth.labels + 100), model, "among the model's classes"),
    ]:
        with pytest.raises(fewpoint.FewpointError, match=message):
            fewpoint.check_labels(scan, second_opinion)
