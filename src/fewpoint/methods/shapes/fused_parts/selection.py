"""Selection of a bounded, representative subset of the examples."""

from collections.abc import Sequence

import numpy as np

from fewpoint.classifiers.blocks import Block
from fewpoint.core.linalg import compute_squared_distances
from fewpoint.core.parallel import parallel_map
from fewpoint.features.intrinsic import IntrinsicFeatures
from fewpoint.methods.shapes.fused_parts.config import FusedPartConfig


def select_examples(blocks: Sequence[Block], class_count: int, config: FusedPartConfig) -> list[Block]:
    """Return up to `max_example_count` medoids, and the first example of each part that they lack."""
    if len(blocks) <= config.max_example_count:
        return list(blocks)
    summaries = np.array(parallel_map(lambda block: IntrinsicFeatures.from_points(block.xyz).compute_summary(), blocks))
    summaries = (summaries - summaries.mean(0)) / (summaries.std(0) + 1e-6)
    candidates = np.arange(0, len(blocks), 1 + len(blocks) // config.max_candidate_count)
    medoids = candidates[_select_medoids(summaries[candidates], config.max_example_count)]

    has_part = np.array([np.isin(np.arange(class_count), np.asarray(block.classes)) for block in blocks])
    is_part_missing = ~has_part[medoids].any(0)
    first_with_part = has_part.argmax(0)
    return [blocks[index] for index in np.union1d(medoids, first_with_part[is_part_missing])]


def _select_medoids(rows: np.ndarray, count: int) -> list[int]:
    """Greedily add the row that most reduces the sum of squared distances to the nearest selected row."""
    distances = compute_squared_distances(rows, rows)
    medoids: list[int] = []
    for _ in range(count):
        medoids.append(int(distances.sum(1).argmin()))
        distances = np.minimum(distances, distances[medoids[-1]])
    return medoids
