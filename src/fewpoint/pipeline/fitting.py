"""Fit an estimator to example files, and save it as a model."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from fewpoint.estimators.base import Estimator
from fewpoint.estimators.part_segmenter import PartSegmenter
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.estimators.shape_classifier import ShapeClassifier
from fewpoint.io import ReadOptions
from fewpoint.io.paths import check_output, parse_example_argument
from fewpoint.io.registry import FORMATS
from fewpoint.pipeline.examples import ExampleSources, open_examples
from fewpoint.pipeline.jobs import ScanOpener
from fewpoint.pipeline.scratch import open_scratch_directory
from fewpoint.pipeline.shapes import fit_classes, fit_parts
from fewpoint.quality.estimate import QualityEstimate
from fewpoint.scans.tiling import TileRunner

log = logging.getLogger(__name__)

ESTIMATOR_TYPES: dict[str, type[Estimator]] = {"scans": Segmenter, "parts": PartSegmenter, "classify": ShapeClassifier}


def fit_model_file(
    estimator: Estimator,
    examples: Sequence[str],
    contexts: Sequence[Path],
    read_options: ReadOptions,
    model_path: Path,
    force: bool,
) -> QualityEstimate | None:
    """Fit `estimator` to `examples`, each PATH or CLASS=PATH, and write it to `model_path`. Return its estimate."""
    read_paths = [*(Path(parse_example_argument(text).path) for text in examples), *contexts]
    if estimator.weights:
        read_paths.append(Path(estimator.weights))
    check_output(model_path, force, _iter_files(read_paths))
    if isinstance(estimator, Segmenter):
        with open_scratch_directory(model_path.parent) as scratch_directory:
            sources = ExampleSources.from_arguments(examples, contexts)
            opened = open_examples(sources, estimator.names or {}, ScanOpener(read_options, scratch_directory))
            estimator.names = opened.names
            estimator.fit_scans(opened.scans, TileRunner(scratch_directory))
    elif isinstance(estimator, PartSegmenter):
        fit_parts(estimator, examples, read_options)
    elif isinstance(estimator, ShapeClassifier):
        fit_classes(estimator, examples, read_options)
    log.info("Classes: %s", estimator.describe_classes())
    estimator.save(model_path)
    return estimator.estimate_quality() if isinstance(estimator, Segmenter) and estimator.has_estimates else None


def _iter_files(paths: Sequence[Path]) -> Iterator[Path]:
    """Yield the files, and the clouds anywhere under the directories."""
    for path in paths:
        yield from (file for file in path.rglob("*") if file.suffix.lower() in FORMATS) if path.is_dir() else [path]
