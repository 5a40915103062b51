"""Fit the shape estimators to files, and classify files. A file that cannot be classified does not stop the others."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewpoint.core.errors import FewpointError, error_context
from fewpoint.core.progress import track_progress
from fewpoint.estimators.part_segmenter import PartSegmenter
from fewpoint.estimators.shape_classifier import ShapeClassifier, sample_for_classification
from fewpoint.io import CloudFile, ReadOptions
from fewpoint.io.paths import list_input_files, parse_example_argument


class ShapeClass(NamedTuple):
    path: Path
    name: str | int
    confidence: float


class ClassificationResults(NamedTuple):
    classes: list[ShapeClass]
    errors: list[FewpointError]


def fit_parts(model: PartSegmenter, examples: Sequence[str], read_options: ReadOptions) -> PartSegmenter:
    """Fit to labelled files, and directories of them."""
    return model.fit([CloudFile(path, read_options).read_all() for path in list_input_files(examples)])


def fit_classes(model: ShapeClassifier, examples: Sequence[str], read_options: ReadOptions) -> ShapeClassifier:
    """Fit to `examples`, each of which is CLASS=PATH or a directory with one subdirectory per class."""
    paths: list[Path] = []
    class_names: list[str] = []
    for given_name, path in map(parse_example_argument, examples):
        class_paths = {given_name: Path(path)} if given_name else _find_class_directories(Path(path))
        for class_name, class_path in class_paths.items():
            files = list_input_files([class_path])
            paths += files
            class_names += [class_name] * len(files)
    return model.fit_samples(iter_surface_samples(paths, read_options), class_names)


def classify_files(model: ShapeClassifier, paths: Iterable[Path], read_options: ReadOptions) -> ClassificationResults:
    samples: dict[Path, np.ndarray] = {}
    errors = []
    for path in track_progress(list(paths), "Shapes"):
        try:
            samples[path] = _read_surface_sample(path, read_options)
        except FewpointError as error:
            errors.append(error)
    classes = [
        ShapeClass(path, model.classes_[probabilities.argmax()].item(), float(probabilities.max()))
        for path, probabilities in zip(samples, model.predict_sample_proba(samples.values()), strict=True)
    ]
    return ClassificationResults(classes, errors)


def iter_surface_samples(paths: Sequence[Path], read_options: ReadOptions | None = None) -> Iterator[np.ndarray]:
    """Yield the (point_count, 3) sample for classification of each file."""
    for path in track_progress(paths, "Shapes"):
        yield _read_surface_sample(path, read_options)


def list_subdirectories(directory: Path) -> list[Path]:
    """Return the subdirectories in order, without hidden ones and those that macOS adds to ZIP archives."""
    with error_context(directory):
        subdirectories = [path for path in directory.iterdir() if path.is_dir()]
    return sorted(path for path in subdirectories if not path.name.startswith(".") and path.name != "__MACOSX")


def _read_surface_sample(path: Path, read_options: ReadOptions | None) -> np.ndarray:
    return sample_for_classification(CloudFile(path, read_options).read_all())


def _find_class_directories(directory: Path) -> dict[str, Path]:
    """Return the directory of each class's examples. In ModelNet's layout, that is the training split."""
    subdirectories = list_subdirectories(directory)
    if not subdirectories:
        raise FewpointError(
            f"{directory}: expected a subdirectory for each class, got none. "
            "Put the examples of each class in a subdirectory of its name."
        )
    return {path.name: path / "train" if (path / "train").is_dir() else path for path in subdirectories}
