"""Score the labels of files against those of reference files."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from fewpoint.core.errors import FewpointError
from fewpoint.core.metrics import ConfusionMatrix
from fewpoint.core.progress import track_progress
from fewpoint.io import CloudFile, ReadOptions
from fewpoint.io.class_names import merge_class_names, read_class_names
from fewpoint.io.paths import get_scan_name, list_input_files
from fewpoint.io.point_order import align_files
from fewpoint.io.registry import COPC_EXTENSION, get_extension
from fewpoint.io.summary import compare_labels
from fewpoint.pipeline.examples import ExampleFile
from fewpoint.pipeline.given_labels import LabelSource, find_given_points, read_label_sources

log = logging.getLogger(__name__)


@dataclass
class FilePairing:
    pairs: dict[Path, Path] = field(default_factory=dict)  # from a predicted file to its truth
    without_truth: list[Path] = field(default_factory=list)
    without_prediction: list[Path] = field(default_factory=list)


def pair_files(predicted: Path, truth: Path) -> FilePairing:
    """Pair files by name. A file with no namesake matches a single one that differs only in format."""
    predicted_paths = list_input_files([predicted])
    if not truth.is_dir():
        return FilePairing(dict.fromkeys(predicted_paths, truth))
    pairing = FilePairing({}, predicted_paths, list_input_files([truth]))
    _pair_remaining_files(pairing, attrgetter("name"))
    _pair_remaining_files(pairing, get_scan_name)
    if not predicted.is_dir():  # one prediction was asked for
        pairing.without_prediction = []
    return pairing


def _pair_remaining_files(pairing: FilePairing, get_key: Callable[[Path], str]) -> None:
    truths_by_key: dict[str, list[Path]] = {}
    for path in pairing.without_prediction:
        truths_by_key.setdefault(get_key(path), []).append(path)
    for path in pairing.without_truth:
        if len(candidates := truths_by_key.get(get_key(path), [])) == 1:
            pairing.pairs[path] = candidates.pop()
    paired_truths = set(pairing.pairs.values())
    pairing.without_truth = [path for path in pairing.without_truth if path not in pairing.pairs]
    pairing.without_prediction = [path for path in pairing.without_prediction if path not in paired_truths]


class Evaluation(NamedTuple):
    confusion: ConfusionMatrix
    excluded_count: int  # points whose labels the run was given
    names: dict[int, str]


def compare_files(
    pairing: FilePairing,
    predicted_options: ReadOptions,
    truth_options: ReadOptions,
    given_names: Mapping[int, str],
    examples: Sequence[ExampleFile] = (),
    includes_examples: bool = False,
) -> Evaluation:
    """Return the confusion over all pairs, and name the files that have no partner.

    examples: files whose labelled points are not scored, beside those that each prediction's record names.
    """
    if pairing.without_prediction:
        log.warning("Not scored, for lack of a prediction: %s.", ", ".join(map(str, pairing.without_prediction)))
    if not pairing.pairs:
        check_truths_exist(pairing)
    confusion = ConfusionMatrix()
    excluded_count = 0
    names: dict[int, str] = {}
    named_sources = [LabelSource.from_example(file, truth_options) for file in examples]
    for predicted_path, truth_path in track_progress(pairing.pairs.items(), "Files"):
        predicted, truth = CloudFile(predicted_path, predicted_options), CloudFile(truth_path, truth_options)
        sources = [] if includes_examples else [*named_sources, *read_label_sources(predicted)]
        names = names or merge_class_names(read_class_names(file, given_names) for file in (truth, predicted))
        if COPC_EXTENSION in map(get_extension, (predicted_path, truth_path)):  # it has another order than its input
            sources = [source._replace(is_input=False) for source in sources]
        predicted, truth = align_files(predicted, truth)
        given_points = find_given_points(sources, truth)
        comparison = compare_labels(predicted, truth, confusion, given_points.get_mask if sources else None)
        excluded_count += comparison.excluded_count
        if not comparison.are_aligned:
            log.warning("%s and %s differ in their points or their order.", predicted_path, truth_path)
    return Evaluation(confusion, excluded_count, names)


def check_truths_exist(pairing: FilePairing) -> None:
    if pairing.without_truth:
        paths = ", ".join(map(str, pairing.without_truth))
        raise FewpointError(f"expected a true file of the same name for every prediction, got none for {paths}.")
