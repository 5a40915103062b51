"""Shape classification data sets: ModelNet and ScanObjectNN."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewpoint.core.errors import FewpointError, error_context
from fewpoint.geometry.surface_sampling import CLASSIFICATION_POINT_COUNT
from fewpoint.io.paths import list_input_files
from fewpoint.pipeline.shapes import iter_surface_samples

_LAYOUTS = """\
  ply_data_train0.h5 and ply_data_test0.h5             PointNet's ModelNet
  training_objectdataset.h5, test_objectdataset.h5     ScanObjectNN
  chair/train/*.off and chair/test/*.off               ModelNet as distributed"""


class ClassificationSplit(NamedTuple):
    shapes: Sequence[np.ndarray]  # each (point_count, 3)
    class_names: np.ndarray  # (shape_count,)


def load_class_splits(directory: Path) -> tuple[ClassificationSplit, ClassificationSplit]:
    """Return the training split and the test split."""
    if any(directory.glob("*.h5")):
        return _read_hdf5_split(directory, "train"), _read_hdf5_split(directory, "test")
    train_paths, test_paths = (list_input_files(sorted(directory.glob(f"*/{split}/"))) for split in ("train", "test"))
    if not train_paths or not test_paths:
        raise FewpointError(
            f"{directory}: expected training and test shapes in one of these layouts, "
            f"got {len(train_paths)} and {len(test_paths)}.\n{_LAYOUTS}"
        )
    return _read_file_split(train_paths), _read_file_split(test_paths)


def _read_file_split(paths: list[Path]) -> ClassificationSplit:
    """Read shapes from paths of the form class/split/file."""
    class_names = np.array([path.parents[1].name for path in paths])
    return ClassificationSplit(list(iter_surface_samples(paths)), class_names)


def _read_hdf5_split(directory: Path, split: str) -> ClassificationSplit:
    import h5py

    shapes: list[np.ndarray] = []
    labels: list[int] = []
    for path in _list_hdf5_files(directory, split):
        with error_context(path), h5py.File(path) as file:
            if "data" not in file or "label" not in file:
                raise FewpointError(f"expected the arrays 'data' and 'label', got {sorted(file)}.")
            shapes += list(file["data"][:, :CLASSIFICATION_POINT_COUNT, :3])
            labels += file["label"][:].ravel().tolist()
    names_path = directory / "shape_names.txt"
    names = dict(enumerate(names_path.read_text().split())) if names_path.exists() else {}
    return ClassificationSplit(shapes, np.array([names.get(label, str(label)) for label in labels]))


def _list_hdf5_files(directory: Path, split: str) -> list[Path]:
    """Return all of ModelNet's shards, or one of ScanObjectNN's variants: the plain one, if there are several."""
    paths = sorted(directory.glob(f"*{split}*.h5"))
    paths = [path for path in paths if path.stem.endswith("objectdataset")] or paths
    has_several_variants = len(paths) > 1 and "objectdataset" in paths[0].name
    if not paths or has_several_variants:
        raise FewpointError(
            f"{directory}: expected 1 {split} split in one of these layouts, got {len(paths)}.\n{_LAYOUTS}"
        )
    return paths
