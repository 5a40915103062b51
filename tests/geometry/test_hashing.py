import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from fewpoint.geometry.hashing import hash_positions, sample_per_class


def test_hashes_of_a_grid_are_uniform_and_independent_of_order():
    cells = np.mgrid[-20:20, -20:20, :5].reshape(3, -1).T
    hashes = hash_positions(cells)
    assert chisquare(np.bincount(hashes >> 28)).pvalue > 0.001
    np.testing.assert_array_equal(hash_positions(cells[::-1]), hashes[::-1])


@given(st.integers(0, 1000), st.integers(0, 60), st.integers(1, 20))
def test_sampling_keeps_the_lowest_priorities_of_each_class(seed, row_count, count):
    rng = np.random.default_rng(seed)
    classes, priorities = rng.integers(-1, 4, row_count), rng.integers(2**32, size=row_count, dtype=np.uint32)
    expected = []
    for class_index in np.unique(classes):
        expected += sorted(np.flatnonzero(classes == class_index), key=priorities.item)[:count]
    assert sample_per_class(classes, priorities, count).tolist() == expected
