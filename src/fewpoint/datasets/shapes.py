"""Part segmentation data sets: a directory per category, or ShapeNetPart as distributed."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.estimators.shape_sampling import sample_shape
from fewpoint.io import read
from fewpoint.io.paths import list_input_files
from fewpoint.pipeline.shapes import list_subdirectories

log = logging.getLogger(__name__)

DEFAULT_TRAINING_COUNT = 10  # the leading shapes that form the training split of a directory without a split
_SYNSET_FILE_NAME = "synsetoffset2category.txt"  # marks the root of ShapeNetPart
_LAYOUTS = """\
  airplane/001.ply                                     a directory of labelled shapes for each category
  synsetoffset2category.txt and train_test_split/      ShapeNetPart as distributed"""


@dataclass(frozen=True)
class Category:
    name: str
    training_paths: list[Path]
    test_paths: list[Path]
    has_fixed_split: bool = True  # if the data set defines the split, training must not use `test_paths`

    def select_examples(self, count: int | None, seed: int | None = None) -> list[Path]:
        """Return the first `count` training shapes, in a random order for a `seed`. Smaller draws are prefixes."""
        if seed is None:
            return self.training_paths[:count]
        order = np.random.default_rng([seed, *self.name.encode()]).permutation(len(self.training_paths))
        return [self.training_paths[index] for index in order[:count]]

    def load_sample(self, path: Path, point_count: int) -> PointCloud:
        """Return a labelled surface sample of at most `point_count` points."""
        xyz, labels = sample_shape(_read_labelled_shape(path), point_count).sample
        if labels is None:
            raise FewpointError(f"{path}: expected a label field, got none.")
        return PointCloud(xyz, labels=labels)


def list_part_categories(directory: Path, only: Sequence[str] = (), leave_out: Sequence[str] = ()) -> list[Category]:
    """Return the categories in `directory`. No test shape is in a training split. Names match in any letter case."""
    if (directory / _SYNSET_FILE_NAME).exists():
        categories = _list_shapenet_categories(directory)
    else:
        categories = [_list_category_files(subdirectory) for subdirectory in list_subdirectories(directory)]
    if not categories:
        raise FewpointError(f"{directory}: expected categories in one of these layouts, got none.\n{_LAYOUTS}")
    names = [category.name.lower() for category in categories]
    for name in (*only, *leave_out):
        if name.lower() not in names:
            raise FewpointError(f"{directory}: expected a category among {', '.join(names)}, got {name!r}.")
    selected_names = {name.lower() for name in only or names} - {name.lower() for name in leave_out}
    return [category for category in categories if category.name.lower() in selected_names]


def _read_labelled_shape(path: Path) -> PointCloud:
    """Read any supported file, or one of ShapeNetPart's two headerless formats."""
    labels_path = path.parent.parent / "points_label" / f"{path.stem}.seg"
    if path.suffix == ".pts" and labels_path.exists():
        return PointCloud(np.loadtxt(path), labels=np.loadtxt(labels_path))
    is_shapenet = (path.parent.parent / _SYNSET_FILE_NAME).exists()
    return read(path, columns="x y z nx ny nz label" if is_shapenet else None)


def _list_category_files(directory: Path) -> Category:
    if (directory / "test").is_dir():
        return Category(directory.name, list_input_files([directory / "train"]), list_input_files([directory / "test"]))
    paths = list_input_files([directory])
    return Category(
        directory.name, paths[:DEFAULT_TRAINING_COUNT], paths[DEFAULT_TRAINING_COUNT:], has_fixed_split=False
    )


def _list_shapenet_categories(root: Path) -> list[Category]:
    categories = []
    for line in (root / _SYNSET_FILE_NAME).read_text().splitlines():
        if not line.strip():
            continue
        name, synset = line.split()
        test, train, validation = (_list_shapenet_split(root, split, synset) for split in ("test", "train", "val"))
        # The distributed lists repeat some shapes, within a split and between splits.
        excluded = set(test)
        train = [path for path in dict.fromkeys(train + validation) if path not in excluded]
        categories.append(Category(name.lower(), train, test))
    return categories


def _list_shapenet_split(root: Path, split: str, synset: str) -> list[Path]:
    list_path = root / "train_test_split" / f"shuffled_{split}_file_list.json"
    with error_context(list_path):
        entries = json.loads(list_path.read_bytes())
    shape_ids = dict.fromkeys(entry.split("/")[-1] for entry in entries if f"/{synset}/" in entry)
    paths = [
        path
        for shape_id in shape_ids
        for path in (root / synset / f"{shape_id}.txt", root / synset / "points" / f"{shape_id}.pts")
        if path.exists()
    ]
    if len(paths) < len(shape_ids):
        log.warning("%s lists %d shapes of %s that are missing.", list_path, len(shape_ids) - len(paths), synset)
    return paths
