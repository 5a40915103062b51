"""Reductions over groups of rows. A group index is (row_count,), with non-negative integers."""

import numpy as np


def sum_rows(group_index: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the (group_count, column_count) sums of `rows` in each group."""
    return np.column_stack([np.bincount(group_index, column) for column in rows.T])


def average_rows(group_index: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the (group_count, column_count) means of `rows` in each group, and 0 for an index that has none."""
    return sum_rows(group_index, rows) / np.maximum(np.bincount(group_index), 1)[:, None]


def compute_group_maxima(group_index: np.ndarray, values: np.ndarray) -> np.ndarray:
    return -compute_group_minima(group_index, -values)


def compute_group_minima(group_index: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the least of `values` in each group, and inf for an index that has none."""
    minima = np.full(group_index.max(initial=-1) + 1, np.inf)
    np.minimum.at(minima, group_index, values.astype(np.float64, copy=False))  # mixed types are far slower
    return minima


def find_group_minimizers(group_index: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the first row with the least of `values`, for each group that has rows."""
    rows = np.flatnonzero(values == compute_group_minima(group_index, values)[group_index])
    return rows[np.unique(group_index[rows], return_index=True)[1]]
