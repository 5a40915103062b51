"""Balancing of painted classes against clicked ones.

A forest assigns everything that is unlike a few clicks to the class with the widest range of examples, whatever the
class weights. So beside clicks, a painted class is thinned. Examples arrive in a pseudo-random order.
"""

import numpy as np

from fewpoint.methods.fused.config import FusedConfig
from fewpoint.methods.fused.examples import ExampleSet
from fewpoint.methods.fused.patches import ExampleRole, get_example_roles


def is_clicked(examples: ExampleSet, config: FusedConfig) -> bool:
    """Return whether most classes have only a few examples."""
    return bool(np.median(np.bincount(examples.classes)) <= config.max_click_count)


def find_classes_with_role(examples: ExampleSet, role: ExampleRole) -> np.ndarray:
    """Return the indices of the classes that have such an example in a fill-in. Only patches have redundant ones."""
    return np.unique(examples.classes[get_example_roles(examples.priorities) == role])


def balance_for_transfer(examples: ExampleSet, config: FusedConfig) -> ExampleSet:
    """Without positions, only a class that nearly fills its quota counts as painted."""
    class_rows = _group_by_class(examples.classes)
    if _get_median_size(class_rows) > config.max_click_count * (1 + len(config.augmentations)):
        return examples
    is_painted = [len(rows) > config.painted_quota_share * config.max_examples_per_class for rows in class_rows]
    return examples.select_rows(_truncate_painted(class_rows, is_painted, config))


def balance_for_fill_in(examples: ExampleSet, xyz_columns: list[int], config: FusedConfig) -> ExampleSet:
    """While clicks are frequent, a patch counts as one click. Otherwise, patches are thinned by position."""
    roles = get_example_roles(examples.priorities)
    class_rows = _group_by_class(examples.classes)
    key_counts = [int(np.sum(roles[rows] != ExampleRole.REDUNDANT)) for rows in class_rows]
    if np.sum(roles == ExampleRole.CLICK) < config.min_click_ratio * np.sum(roles == ExampleRole.KEY):
        return _balance_painted(examples, xyz_columns, config)
    # Other voxels of its patches bring a class up to the usual count, so that one large patch is not one example.
    usual_count = sorted(key_counts)[len(key_counts) // 2]
    class_rows = [rows[: max(key_count, usual_count)] for rows, key_count in zip(class_rows, key_counts, strict=True)]
    return _balance_painted(examples.select_rows(np.concatenate(class_rows)), xyz_columns, config)


def _balance_painted(examples: ExampleSet, xyz_columns: list[int], config: FusedConfig) -> ExampleSet:
    """A class with many examples keeps one in each coarse cell of the position features at `xyz_columns`."""
    cell_xyz = examples.quantized_features[:, xyz_columns] // config.painted_cell_shape
    cells = np.ravel_multi_index(tuple(cell_xyz.T), (256, 256, 256))
    class_rows = _group_by_class(examples.classes)
    is_painted = [len(rows) > config.max_click_count for rows in class_rows]
    thinned_rows = [
        rows[np.sort(np.unique(cells[rows], return_index=True)[1])] if painted else rows
        for rows, painted in zip(class_rows, is_painted, strict=True)
    ]
    if all(is_painted) and max(map(len, thinned_rows)) <= config.max_painted_ratio * _get_median_size(thinned_rows):
        return examples
    return examples.select_rows(_truncate_painted(thinned_rows, is_painted, config))


def _group_by_class(classes: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(classes == class_index) for class_index in np.unique(classes)]


def _get_median_size(class_rows: list[np.ndarray]) -> int:
    return sorted(map(len, class_rows))[(len(class_rows) - 1) // 2]


def _truncate_painted(class_rows: list[np.ndarray], is_painted: list[bool], config: FusedConfig) -> np.ndarray:
    limit = max(config.min_painted_count, config.painted_size_factor * _get_median_size(class_rows))
    return np.concatenate(
        [rows[:limit] if painted else rows for rows, painted in zip(class_rows, is_painted, strict=True)]
    )
