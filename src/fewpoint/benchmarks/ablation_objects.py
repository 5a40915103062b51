"""Tables 7 and 8 of the Seg-NN paper: the training-free methods on objects."""

from collections.abc import Mapping
from pathlib import Path

from fewpoint.benchmarks.shapes import score_classes, score_parts
from fewpoint.datasets.shape_classes import load_class_splits
from fewpoint.datasets.shapes import list_part_categories
from fewpoint.estimators.part_segmenter import PART_POINT_COUNT, PartSegmenter
from fewpoint.estimators.shape_classifier import ShapeClassifier

Row = dict[str, str | float]  # by column title

OBJECT_METHODS = ("point-nn", "seg-nn", "fused")
FEW_SHOT_WAYS_AND_SHOTS = ((5, 10), (5, 20), (10, 10), (10, 20))
FEW_SHOT_EPISODE_COUNT = 10


def score_whole_sets(method: str, directories: Mapping[str, Path], device: str) -> Row:
    """Return the accuracy on each classification set, or the mIoU on "shapenet", and the shapes a second."""
    row: Row = {"": method}
    for name, directory in directories.items():
        if name == "shapenet":
            segmenter = PartSegmenter(method, device=device)
            parts = score_parts(segmenter, list_part_categories(directory), None, PART_POINT_COUNT)
            row |= {name: parts["miou"], f"{name}, shapes a second": parts["shapes_per_second"]}
        else:
            classifier = ShapeClassifier(method, device=device)
            classes = score_classes(classifier, *load_class_splits(directory), None, None, 1)
            row |= {name: classes["accuracy"], f"{name}, shapes a second": classes["shapes_per_second"]}
    return row


def score_few_shot_classes(method: str, directory: Path, device: str) -> Row:
    train, test = load_class_splits(directory)
    row: Row = {"": method}
    for ways, shots in FEW_SHOT_WAYS_AND_SHOTS:
        report = score_classes(ShapeClassifier(method, device=device), train, test, ways, shots, FEW_SHOT_EPISODE_COUNT)
        row[f"{ways}-way {shots}-shot"] = report["accuracy"]
    return row
