from pathlib import Path

import numpy as np
import pytest

import fewpoint

ARRAY = np.array([[0.5, 1, 2, 255, 0, 51, 3], [4, 5, 6.25, 0, 0, 0, 7]], np.float32)


def test_seven_columns_stay_a_plain_array_of_the_same_type():
    np.save("scan.npy", ARRAY)
    cloud = fewpoint.read("scan.npy")
    assert cloud.labels.tolist() == [3, 7]
    fewpoint.write("out.npy", cloud.with_labels([1, 2]))
    assert np.load("out.npy").dtype == np.float32
    np.testing.assert_array_equal(np.load("out.npy"), np.column_stack([ARRAY[:, :6], [1, 2]]))


def test_further_columns_get_field_names():
    np.save("scan.npy", ARRAY)
    fewpoint.write("out.npy", fewpoint.read("scan.npy").with_attribute("moisture", [0.1, 0.2]))
    assert np.load("out.npy").dtype.names == ("x", "y", "z", "red", "green", "blue", "label", "moisture")


def test_several_arrays_in_one_file_are_refused():
    with Path("scan.npy").open("wb") as file:
        np.save(file, ARRAY)
        np.save(file, ARRAY)
    with pytest.raises(fewpoint.FewpointError, match="expected one array"):
        fewpoint.read("scan.npy")
