from pathlib import Path

import h5py
import numpy as np
import pytest

from fewpoint import FewpointError
from fewpoint.datasets.shape_classes import load_class_splits

from shape_support import write_solid_classes


@pytest.mark.parametrize(
    "stems", [("ply_data_train0", "ply_data_test0"), ("training_objectdataset", "test_objectdataset")]
)
def test_hdf5_layouts_give_the_same_splits_as_files(stems):
    write_solid_classes("solids")
    expected_splits = load_class_splits(Path("solids"))
    Path("hdf5").mkdir()
    for stem, split in zip(stems, expected_splits, strict=True):
        names, labels = np.unique(split.class_names, return_inverse=True)
        Path("hdf5/shape_names.txt").write_text("\n".join(names))
        with h5py.File(f"hdf5/{stem}.h5", "w") as file:
            file.update(data=np.array(split.shapes), label=labels)
    for actual, expected in zip(load_class_splits(Path("hdf5")), expected_splits, strict=True):
        assert np.array_equal(actual.shapes, expected.shapes)
        assert np.array_equal(actual.class_names, expected.class_names)


def test_a_directory_without_splits_lists_the_layouts():
    with pytest.raises(FewpointError, match=r"ply_data_train0\.h5"):
        load_class_splits(Path())


def test_modelnet_as_distributed(shared_data):
    train, test = load_class_splits(shared_data / "raw/modelnet")
    assert len(train.shapes) == 5
    assert test.class_names.tolist() == ["bathtub", "chair"]
