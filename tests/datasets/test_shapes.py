from pathlib import Path

import pytest

from fewpoint import FewpointError
from fewpoint.datasets.shapes import Category, list_part_categories

from shape_support import write_part_categories


def test_a_directory_without_a_split_trains_on_its_first_ten_shapes():
    write_part_categories("parts")
    (category,) = list_part_categories(Path("parts"), leave_out=["Bench"])
    assert (category.name, len(category.training_paths), len(category.test_paths)) == ("stool", 10, 2)
    with pytest.raises(FewpointError, match="among bench, stool, got 'sofa'"):
        list_part_categories(Path("parts"), only=["sofa"])


def test_shapenet_part_as_distributed(shared_data):
    categories = list_part_categories(shared_data / "raw/shapenetpart")
    assert categories
    for category in categories:
        assert not set(category.training_paths) & set(category.test_paths)
        for path in category.training_paths + category.test_paths:
            assert category.load_sample(path, 512).labels.shape == (512,)


def test_examples_are_the_first_shapes_or_a_seeded_draw():
    paths = [Path(f"{index}.ply") for index in range(50)]
    category = Category("chair", paths, [])
    assert category.select_examples(3) == paths[:3]
    assert category.select_examples(3, seed=0) == category.select_examples(10, seed=0)[:3]
    assert category.select_examples(3, seed=0) != category.select_examples(3, seed=1)
    assert set(category.select_examples(None, seed=0)) == set(paths)
