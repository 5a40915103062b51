import numpy as np
import pytest

from fewpoint import FewpointError, PointCloud
from fewpoint.core.cloud import Attributes, concatenate_clouds, find_field_name, to_class_indices

XYZ = np.arange(12.0).reshape(4, 3)


@pytest.mark.parametrize("rows", [np.array([False, True, False, True]), slice(1, None, 2), [1, 3]])
def test_indexing_selects_every_array(rows):
    subset = PointCloud(XYZ, XYZ / 11, [0, 1, 2, 3], np.arange(4), {"moisture": XYZ[:, 0]}, faces=[0, 1, 2])[rows]
    assert subset.labels.tolist() == subset.intensity.tolist() == [1, 3]
    assert subset.attributes["moisture"].tolist() == subset.xyz[:, 0].tolist() == [3, 9]
    assert subset.faces is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": [1, 2]}, r"labels to have the shape \(4,\), got \(2,\)"),
        ({"labels": [1, 2, 3, 4.5]}, "4.5 at point 4"),
        ({"labels": [1, 2, 3, 2**31]}, "at most 2,147,483,647"),
        ({"labels": list("abcd")}, "whole numbers"),
        ({"faces": [0, 1, 4]}, r"0\.\.3, got 4"),
        ({"up": "w"}, "got 'w'"),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    with pytest.raises(FewpointError, match=message):
        PointCloud(XYZ, **arguments)


def test_lazy_attributes_are_evaluated_only_on_access():
    class CountingArray:
        evaluation_count = 0

        def __array__(self, dtype=None, copy=None):
            self.evaluation_count += 1
            return np.arange(4)

    lazy_array = CountingArray()
    cloud = PointCloud(XYZ, attributes=Attributes({"flags": lazy_array})).with_attribute("moisture", np.ones(4))
    assert "flags" in cloud.attributes and lazy_array.evaluation_count == 0
    assert cloud.get_attribute("Flags") is cloud.attributes["flags"]
    assert lazy_array.evaluation_count == 1


def test_exact_field_name_takes_precedence():
    assert find_field_name(["scalar_Kind", "kind"], "kind") == "kind"
    assert find_field_name(["scalar_Kind", "kind"], "KIND") == "scalar_Kind"
    assert find_field_name(["kind"], "type") is None


def test_repr_shows_the_extent_the_classes_and_the_fields():
    cloud = PointCloud(XYZ, XYZ / 11, [-1, 2, 2, 5], names={2: "ground"}).with_attribute("ndvi", np.ones(4))
    expected = "<PointCloud: 4 points; extent 9 x 9 x 9; labels unlabelled (1), 2 ground (2), 5 (1); rgb, ndvi>"
    assert repr(cloud) == expected
    assert repr(cloud[:0]) == "<PointCloud: 0 points; labels none; rgb, ndvi>"


def test_concatenation_keeps_only_shared_arrays():
    cloud = concatenate_clouds([PointCloud(XYZ, XYZ / 11, [1] * 4), PointCloud(XYZ, labels=[2] * 4)], ["moisture"])
    assert cloud.labels.tolist() == [1] * 4 + [2] * 4
    assert cloud.rgb is None and not cloud.attributes


def test_unknown_codes_have_no_class_index():
    assert to_class_indices(np.array([2, 5]), np.array([5, -1, 3, 2, 9])).tolist() == [1, -1, -1, 0, -1]
