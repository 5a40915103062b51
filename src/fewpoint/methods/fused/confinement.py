"""Corrects the sampling bias of classes whose examples all lie in one part of a scan.

Position separates such a class from the others perfectly, so a forest would assign it nowhere else. The positions of
its examples alone cannot tell that from a class that exists in only one place, where position is good evidence. A probe
classifier without position can: a class is confined if most of its confident matches lie beyond its examples.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewpoint.features import position
from fewpoint.geometry.hashing import sample_per_class
from fewpoint.methods.fused.config import FusedConfig
from fewpoint.methods.fused.examples import ExampleSet
from fewpoint.methods.fused.head import FusedHead, add_discriminant, fit_forest, predict_votes

MatchesByClass = dict[int, ExampleSet]  # the confident matches among the unlabelled voxels, with that class


def is_confined(
    examples: ExampleSet, voxels: ExampleSet, columns: Sequence[tuple[str, str, int]], config: FusedConfig
) -> bool:
    """Return whether most of `voxels` lie past all `examples` in one horizontal direction.

    For n random examples of those voxels, a share above s in one direction has the probability (1 - s) ** n.
    """
    if not len(voxels.classes):
        return False
    horizontal_columns = _get_horizontal_columns(columns)
    positions, example_positions = (rows.quantized_features[:, horizontal_columns] for rows in (voxels, examples))
    is_beyond = np.hstack([positions < example_positions.min(axis=0), positions > example_positions.max(axis=0)])
    return bool(is_beyond.mean(axis=0).max() > config.min_confined_share)


def find_confined_classes(
    labelled: ExampleSet,
    unlabelled: ExampleSet,
    class_count: int,
    columns: Sequence[tuple[str, str, int]],
    used_columns: list[int],
    config: FusedConfig,
) -> MatchesByClass:
    """Return the matches of each confined class. `used_columns` are indices into `columns`."""
    if not len(unlabelled.classes):
        return {}
    # The widest neighborhoods cover much of a scan, and so encode position too.
    probe_columns = [
        index
        for index in used_columns
        if columns[index][0] != position.GROUP and columns[index][2] <= config.max_probe_scale
    ]
    votes = _predict_probe_votes(labelled, unlabelled, class_count, probe_columns, config)
    matches_by_class = {}
    for class_index in np.intersect1d(labelled.classes, votes.argmax(axis=1)).tolist():
        matches = _select_confident_matches(unlabelled, votes, class_index, config)
        if is_confined(labelled.select_rows(labelled.classes == class_index), matches, columns, config):
            matches_by_class[class_index] = matches
    return matches_by_class


def resample_positions(
    labelled: ExampleSet, matches_by_class: MatchesByClass, columns: Sequence[tuple[str, str, int]]
) -> ExampleSet:
    """Return the examples, those of each confined class with the horizontal positions of its matches."""
    features, horizontal_columns = labelled.quantized_features.copy(), _get_horizontal_columns(columns)
    for class_index, matches in matches_by_class.items():
        rows = np.flatnonzero(labelled.classes == class_index)
        sources = _sample_rows(matches, len(rows))
        features[rows[:, None], horizontal_columns] = sources.quantized_features[:, horizontal_columns]
    return replace(labelled, quantized_features=features)


def add_pseudo_labels(labelled: ExampleSet, matches_by_class: MatchesByClass, classes: np.ndarray) -> ExampleSet:
    """Double the examples of each confined one of `classes` with its matches."""
    additions = [
        _sample_rows(matches, int(np.sum(labelled.classes == class_index)))
        for class_index, matches in matches_by_class.items()
        if class_index in classes
    ]
    return ExampleSet.concatenate([labelled, *additions])


def _predict_probe_votes(
    labelled: ExampleSet, unlabelled: ExampleSet, class_count: int, probe_columns: list[int], config: FusedConfig
) -> np.ndarray:
    """Return the (unlabelled_count, class_count) votes of a small head on `probe_columns`."""
    examples = labelled.select_rows(sample_per_class(labelled.classes, labelled.priorities, config.probe_class_size))
    head = FusedHead(fit_forest(examples, class_count, probe_columns, config.probe_tree_count, config))
    head = add_discriminant(head, examples, class_count, probe_columns, config)
    return predict_votes(head, unlabelled.quantized_features, config)


def _select_confident_matches(
    unlabelled: ExampleSet, votes: np.ndarray, class_index: int, config: FusedConfig
) -> ExampleSet:
    rows = np.flatnonzero(votes.argmax(axis=1) == class_index)
    match_count = max(int(config.confident_match_share * len(rows)), config.min_match_count)
    rows = np.sort(rows[np.argsort(-votes[rows, class_index], kind="stable")[:match_count]])
    return replace(unlabelled.select_rows(rows), classes=np.full(len(rows), class_index, unlabelled.classes.dtype))


def _sample_rows(matches: ExampleSet, row_count: int) -> ExampleSet:
    """Unlabelled voxels arrive in a pseudo-random order, so a prefix is a uniform sample. It repeats if necessary."""
    return matches.select_rows(np.arange(row_count) % len(matches.classes))


def _get_horizontal_columns(columns: Sequence[tuple[str, str, int]]) -> list[int]:
    return [columns.index(column) for column in position.HORIZONTAL_COLUMNS]
