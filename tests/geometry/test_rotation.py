import numpy as np
import pytest

from fewpoint.geometry.rotation import make_z_rotation


def test_row_vectors_rotate_counterclockwise():
    assert np.array([1, 2, 3]) @ make_z_rotation(np.pi / 2) == pytest.approx([-2, 1, 3])
