"""Pseudo-random sampling that depends on the positions of points, not on their order."""

import numpy as np

# The multipliers are those of SplitMix64.
_GOLDEN_RATIO_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_FINAL_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_XOR_SHIFT = np.uint64(29)
_HASH_BITS = 32


def hash_positions(cells: np.ndarray) -> np.ndarray:
    """Return a uniformly distributed uint32 for each row of `cells` (row_count, d), truncated to integers."""
    state = np.zeros(len(cells), np.uint64)
    for column in cells.astype(np.int64).view(np.uint64).T:
        state = (state + column + np.uint64(1)) * _GOLDEN_RATIO_MULTIPLIER
        state ^= state >> _XOR_SHIFT
    return ((state * _FINAL_MULTIPLIER) >> np.uint64(64 - _HASH_BITS)).astype(np.uint32)


def sample_per_class(classes: np.ndarray, priorities: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` lowest uint32 `priorities` of each class, sorted by class, then priority."""
    order = np.argsort((classes.astype(np.int64) << _HASH_BITS) | priorities)
    sorted_classes = classes[order]
    class_starts = np.flatnonzero(np.diff(sorted_classes, prepend=sorted_classes[:1] - 1))
    class_sizes = np.diff(class_starts, append=len(order))
    ranks = np.arange(len(order)) - np.repeat(class_starts, class_sizes)
    return order[ranks < count]
