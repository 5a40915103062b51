import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fewpoint.quality.folds import CELL_WIDTH, FOLD_COUNT, assign_spatial_folds, count_locations


@given(st.integers(0, 1000), st.integers(-(10**8), 10**8))
def test_neighbors_share_a_fold_and_every_class_is_in_every_fold(seed, offset):
    rng = np.random.default_rng(seed)
    positions, classes = rng.integers(60, size=(600, 3)) * [1, 1, 0] + offset, rng.integers(3, size=600)
    folds = assign_spatial_folds(classes, positions)
    cells = np.column_stack([classes, positions // CELL_WIDTH])
    assert len(np.unique(np.column_stack([cells, folds]), axis=0)) == len(np.unique(cells, axis=0))
    assert len(set(zip(classes, folds, strict=True))) == 3 * FOLD_COUNT


def test_a_patch_is_one_location():
    positions = np.array([[0, 0, 0], [1, 2, 3], [0, 0, 0], [40, 0, 0]])
    assert count_locations(np.array([0, 0, 1, 1]), positions, 3, 16).tolist() == [1, 2, 0]
