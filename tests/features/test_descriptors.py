import numpy as np
import pytest

from fewpoint.datasets.synthetic import generate_stool
from fewpoint.features.descriptors import VERSION_1_COLUMN_NAMES as COLUMN_NAMES
from fewpoint.features.descriptors import VERSION_1_GROUP_WIDTHS as GROUP_WIDTHS
from fewpoint.features.registry import get_format_1_schema
from fewpoint.geometry.rotation import make_z_rotation
from fewpoint.methods.shapes.fused_classification import FusedShapeMethod

from shape_support import generate_rotation

XYZ = generate_stool(0, 1024).xyz


def extract_groups(xyz):
    method = FusedShapeMethod(get_format_1_schema("fused", "classify"))
    return method.split_groups(method.extract_features([xyz]))


def test_column_names_delimit_the_computed_groups():
    groups = extract_groups(XYZ)
    assert tuple(groups) == COLUMN_NAMES
    assert {name: group.shape[1] for name, group in groups.items()} == GROUP_WIDTHS
    # Each histogram is a unit vector, which a wrong boundary between groups would break.
    squared_norms = {name: (group**2).sum() for name, group in groups.items() if name != "extent"}
    assert squared_norms == pytest.approx(dict.fromkeys(squared_norms, 1) | {"profiles": 3}, abs=1e-5)


@pytest.mark.parametrize(
    ("rotation", "expected"),
    [
        (np.eye(3), set(COLUMN_NAMES)),
        (make_z_rotation(1.0), {"point_pairs", "radial", "principal_axes", "cylindrical_z"}),
        (generate_rotation(0), {"point_pairs", "radial", "principal_axes"}),
    ],
)
def test_each_group_has_its_invariance(rotation, expected):
    original, transformed = extract_groups(XYZ), extract_groups(XYZ @ rotation * 7 + 100)
    assert {name for name in COLUMN_NAMES if np.linalg.norm(original[name] - transformed[name]) < 0.01} == expected
