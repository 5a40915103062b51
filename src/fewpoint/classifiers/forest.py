"""Extremely randomized trees (Geurts et al. 2006) over features quantized to bytes.

Each node's random state depends only on its path from the root, so a small change to the training set changes only the
subtrees that it reaches.

A packed node is a uint64, and this layout is part of the model format:

    bits 24..63  the index of the left child; the right child follows it
    bits  8..23  the feature column
    bits  0..7   the threshold: a row goes right if its feature is greater

A leaf is its own left child and has the threshold 255, so traversal needs no test for leaves.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.core.jit import inline_kernel, kernel
from fewpoint.core.parallel import parallel_map, run_in_chunks
from fewpoint.core.records import ArrayRecord

CHILD_SHIFT = np.uint64(24)
FEATURE_SHIFT = np.uint64(8)
FEATURE_MASK = np.uint64(0xFFFF)
LEAF_THRESHOLD = 255

TREES_PER_ROUND = 8  # trees that vote between tests for early stopping
EARLY_STOP_FACTOR = 8  # a margin of √(8 n) after n votes is nearly three standard deviations

_LANE_COUNT = 16  # rows that traverse a tree together, which hides the memory latency of each step
_ATTEMPTS_PER_CANDIDATE = 4  # a feature that is constant within a node is not a candidate, and is drawn again
_MIN_CLASS_QUOTA = 100  # rows of each class that every tree gets
_MIN_PURITY_RATIO = 1 + 1e-9  # by which a split must beat the best so far, so that rounding does not break ties

# Columns of a tree under construction, and of its queue of nodes.
_LEFT_CHILD, _FEATURE, _THRESHOLD, _MAJORITY_CLASS = range(4)
_ROW_START, _ROW_STOP, _RANDOM_STATE = range(3)

# Knuth's MMIX linear congruential generator, followed by an xorshift.
_RANDOM_MULTIPLIER = np.uint64(6364136223846793005)
_RANDOM_INCREMENT = np.uint64(1442695040888963407)
_RANDOM_XOR_SHIFT = np.uint64(29)
_FRACTION_SHIFT, _FRACTION_BITS = 32, 31  # the bits of a state that are used as a fraction in [0, 1)
_FRACTION_MASK = (1 << _FRACTION_BITS) - 1
_THRESHOLD_STREAM, _CHILD_STREAM = 1, 2  # added to a state to derive independent ones
_SEED_STRIDE, _TREE_STRIDE = 65537, 7919  # primes that give each seed and tree its own root state


@inline_kernel
def _advance_random_state(state: np.int64) -> np.int64:
    mixed = np.uint64(state) * _RANDOM_MULTIPLIER + _RANDOM_INCREMENT
    return np.int64(mixed ^ (mixed >> _RANDOM_XOR_SHIFT))


@inline_kernel
def _draw_integer(state: int, bound: int) -> int:
    """Map `state` uniformly to range(bound)."""
    return (((state >> _FRACTION_SHIFT) & _FRACTION_MASK) * bound) >> _FRACTION_BITS


@kernel
def _grow_tree(
    feature_columns: np.ndarray,
    classes: np.ndarray,
    class_weights: np.ndarray,
    rows: np.ndarray,
    candidate_count: int,
    seed: int,
    nodes: np.ndarray,
) -> int:
    """Grow one tree breadth first into `nodes` (2 × row_count, 4) int64, and return its node count.

    `feature_columns` is (feature_count, example_count) uint8, and `classes` (example_count,) is sorted. `rows`
    (row_count,) uint32 selects examples in the order of their classes, and is permuted. Partitions are stable, so each
    class is one run within a node's rows, and counting it needs no scatter.
    """
    row_count, class_count = len(rows), len(class_weights)
    right_rows = np.empty(row_count, np.uint32)
    queue = np.empty((len(nodes), 3), np.int64)
    queue[0, _ROW_START], queue[0, _ROW_STOP] = 0, row_count
    queue[0, _RANDOM_STATE] = _advance_random_state(seed)
    values = np.empty(row_count, np.uint8)
    run_offsets = np.empty(class_count + 1, np.int64)
    run_row_weights = np.empty(class_count)
    node = 0
    node_count = 1
    while node < node_count:
        start, stop, state = queue[node, _ROW_START], queue[node, _ROW_STOP], queue[node, _RANDOM_STATE]

        # Find the run of each class, and the class with the largest weight.
        run_count = 0
        total_weight = majority_weight = 0.0
        run_offsets[0] = 0
        for i in range(start, stop):
            class_index = classes[rows[i]]
            if i + 1 == stop or classes[rows[i + 1]] != class_index:
                run_offsets[run_count + 1] = i + 1 - start
                run_row_weights[run_count] = class_weights[class_index]
                weight = (run_offsets[run_count + 1] - run_offsets[run_count]) * class_weights[class_index]
                if weight > majority_weight:
                    majority_weight = weight
                    nodes[node, _MAJORITY_CLASS] = class_index
                run_count = run_count + 1
                total_weight = total_weight + weight

        # Choose the random split with the lowest weighted Gini impurity, which has the highest `purity`.
        best_purity, best_feature, best_threshold = -1.0, 0, LEAF_THRESHOLD
        remaining_count = candidate_count
        node_rows = rows[start:stop]
        for _ in range(_ATTEMPTS_PER_CANDIDATE * candidate_count if run_count > 1 else 0):
            state = _advance_random_state(state)
            feature = _draw_integer(state, len(feature_columns))
            column = feature_columns[feature]
            minimum, maximum = np.uint8(255), np.uint8(0)
            for i in range(len(node_rows)):
                values[i] = column[node_rows[i]]
            for i in range(len(node_rows)):
                minimum, maximum = min(minimum, values[i]), max(maximum, values[i])
            if minimum == maximum:
                continue
            threshold_state = _advance_random_state(state + _THRESHOLD_STREAM)
            threshold = np.uint8(minimum + _draw_integer(threshold_state, maximum - minimum))
            left_weight = left_squares = right_squares = 0.0
            for run in range(run_count):
                run_values = values[run_offsets[run] : run_offsets[run + 1]]
                run_left_count = 0
                for i in range(len(run_values)):
                    run_left_count += run_values[i] <= threshold
                left_weight += run_left_count * run_row_weights[run]
                left_squares += (run_left_count * run_row_weights[run]) ** 2
                right_squares += ((len(run_values) - run_left_count) * run_row_weights[run]) ** 2
            purity = left_squares / left_weight + right_squares / (total_weight - left_weight)
            if purity > best_purity * _MIN_PURITY_RATIO:
                best_purity, best_feature, best_threshold = purity, feature, int(threshold)
            remaining_count -= 1
            if not remaining_count:
                break
        nodes[node, _LEFT_CHILD], nodes[node, _FEATURE], nodes[node, _THRESHOLD] = node, best_feature, best_threshold

        if best_purity >= 0:
            # Partition without a branch: write each row to both sides, and advance only one of them.
            left_count = right_count = 0
            for i in range(len(node_rows)):
                row = node_rows[i]
                node_rows[left_count] = right_rows[right_count] = row
                goes_left = feature_columns[best_feature, row] <= best_threshold
                left_count, right_count = left_count + goes_left, right_count + 1 - goes_left
            for i in range(right_count):
                node_rows[left_count + i] = right_rows[i]
            nodes[node, _LEFT_CHILD] = node_count
            for side in range(2):
                queue[node_count, _ROW_START] = start + side * left_count
                queue[node_count, _ROW_STOP] = stop - (1 - side) * right_count
                child_state = _advance_random_state(queue[node, _RANDOM_STATE] + _CHILD_STREAM + side)
                queue[node_count, _RANDOM_STATE] = child_state
                node_count += 1
        node += 1
    return node_count


@kernel
def _count_votes(
    start: int,
    stop: int,
    flat_features: np.ndarray,
    roots: np.ndarray,
    nodes: np.ndarray,
    leaf_classes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the zeroed rows start..stop of `out` with vote fractions. A row stops early once its margin is decisive.

    `flat_features` is the (len(out), column_count) uint8 features, flattened in row-major order.
    """
    column_count, class_count = len(flat_features) // len(out), out.shape[1]
    active_count = stop - start
    active_rows = np.empty(active_count, np.uint32)
    lane_nodes = np.empty(_LANE_COUNT, np.uint64)
    lane_offsets = np.empty(_LANE_COUNT, np.uint64)  # of each lane's row in `flat_features`
    for i in range(active_count):
        active_rows[i] = start + i
    for tree in range(len(roots)):
        for first_lane in range(0, active_count, _LANE_COUNT):
            for lane in range(_LANE_COUNT):  # surplus lanes repeat the last row
                root, offset = roots[tree], active_rows[min(first_lane + lane, active_count - 1)] * column_count
                lane_nodes[lane], lane_offsets[lane] = root, offset
            changed_bits = np.uint64(1)
            while changed_bits:
                changed_bits = np.uint64(0)
                for lane in range(_LANE_COUNT):
                    node = nodes[lane_nodes[lane]]
                    value = flat_features[lane_offsets[lane] + ((node >> FEATURE_SHIFT) & FEATURE_MASK)]
                    child = (node >> CHILD_SHIFT) + np.uint64(value > np.uint8(node))  # the low byte is the threshold
                    changed_bits |= child ^ lane_nodes[lane]
                    lane_nodes[lane] = child
            for lane in range(min(_LANE_COUNT, active_count - first_lane)):
                out[active_rows[first_lane + lane], leaf_classes[lane_nodes[lane]]] += 1

        vote_count = tree + 1
        undecided_count = 0
        if vote_count % TREES_PER_ROUND == 0 or vote_count == len(roots):
            for i in range(active_count):
                row = active_rows[i]
                best = runner_up = np.float32(0)
                for class_index in range(class_count):
                    votes = out[row, class_index]
                    best, runner_up = max(best, votes), max(runner_up, min(best, votes))
                if vote_count == len(roots) or (best - runner_up) ** 2 >= EARLY_STOP_FACTOR * vote_count:
                    for class_index in range(class_count):
                        out[row, class_index] /= np.float32(vote_count)
                else:
                    active_rows[undecided_count] = row
                    undecided_count += 1
            active_count = undecided_count


def _check_indices(name: str, indices: np.ndarray, bound: int) -> None:
    """Raise unless `indices` is non-empty and within range(bound), because the kernels do not check bounds."""
    if not len(indices):
        raise FewpointError(f"expected at least 1 value in the forest's {name}, got 0.")
    if indices.min() < 0 or indices.max() >= bound:
        raise FewpointError(f"expected the forest's {name} in 0..{bound - 1}, got {indices.min()}..{indices.max()}.")


@dataclass(frozen=True)
class Forest(ArrayRecord):
    """Fitted trees, concatenated. The field names are the keys in model files."""

    roots: np.ndarray  # (tree_count,) the index of each tree's root in `nodes`
    nodes: np.ndarray  # (node_count,) uint64 packed nodes
    leaves: np.ndarray  # (node_count,) uint16: the majority class of each node
    weights: np.ndarray  # (class_count,) the weight that a training row of each class had

    @classmethod
    def fit(
        cls,
        quantized_features: np.ndarray,
        classes: np.ndarray,
        class_count: int,
        columns: np.ndarray,
        *,
        tree_count: int,
        candidate_count: int,
        seed: int,
        max_rows_per_tree: int | None = None,
    ) -> Self:
        """Fit to `quantized_features` (row_count, column_count) uint8 and their class indices, with balanced classes.

        Each split is the best of `candidate_count` random ones on `columns`. A column that is listed twice is drawn
        twice as often. Beyond `max_rows_per_tree`, each tree gets its own share of the rows of the large classes.
        """
        _check_indices("classes", classes, class_count)
        _check_indices("columns", columns, min(quantized_features.shape[1], int(FEATURE_MASK) + 1))
        order = np.argsort(classes, kind="stable")
        feature_columns = np.ascontiguousarray(quantized_features[order].T[columns])
        sorted_classes = classes[order].astype(np.int32)
        class_sizes = np.bincount(sorted_classes, minlength=class_count)
        row_share = min(1, (max_rows_per_tree or len(classes)) / len(classes))
        quotas = np.minimum(class_sizes, np.maximum(class_sizes * row_share, _MIN_CLASS_QUOTA).astype(int))
        class_weights = 1 / np.maximum(quotas, 1)
        class_starts = np.repeat(np.cumsum(class_sizes) - class_sizes, quotas)
        ranks = np.arange(quotas.sum()) - np.repeat(np.cumsum(quotas) - quotas, quotas)
        strides = np.repeat(class_sizes * class_weights, quotas).clip(1)

        def grow_tree(tree_index: int) -> np.ndarray:
            phase = (tree_index + 0.5) / tree_count
            rows = (class_starts + (ranks + phase) * strides).astype(np.uint32)
            tree = np.empty((2 * len(rows), 4), np.int64)
            tree_seed = seed * _SEED_STRIDE + tree_index * _TREE_STRIDE
            arguments = feature_columns, sorted_classes, class_weights, rows, candidate_count, tree_seed
            node_count = _grow_tree(*arguments, tree)
            return tree[:node_count].copy()

        trees = parallel_map(grow_tree, range(tree_count))
        node_counts = [len(tree) for tree in trees]
        roots = np.cumsum(node_counts) - node_counts
        left_children, features, thresholds, majority_classes = np.concatenate(trees).T
        nodes = (
            ((left_children + np.repeat(roots, node_counts)) << int(CHILD_SHIFT))
            | (columns[features].astype(np.int64) << int(FEATURE_SHIFT))
            | thresholds
        )
        return cls(roots, nodes.astype(np.uint64), majority_classes.astype(np.uint16), class_weights)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Build a forest from stored arrays, and check that every traversal stays in bounds and ends at a leaf."""
        forest = super().from_arrays(arrays)
        try:
            forest._check_structure()
        except FewpointError as error:
            raise FewpointError(f"{error} The model is corrupt; fit it again.") from error
        return forest

    def _check_structure(self) -> None:
        for name, dtype in (
            ("roots", np.integer),
            ("nodes", np.uint64),
            ("leaves", np.uint16),
            ("weights", np.floating),
        ):
            array = getattr(self, name)
            if array.ndim != 1 or not np.issubdtype(array.dtype, dtype):
                raise FewpointError(
                    f"expected the forest's {name} as a 1-D {dtype.__name__} array, got {array.ndim}-D {array.dtype}."
                )
        node_count = len(self.nodes)
        if len(self.leaves) != node_count:
            raise FewpointError(f"expected {node_count} values in the forest's leaves, got {len(self.leaves)}.")
        _check_indices("roots", self.roots, node_count)
        _check_indices("leaves", self.leaves, len(self.weights))
        indices = np.arange(node_count, dtype=np.uint64)
        left_children = self.nodes >> CHILD_SHIFT
        is_leaf = (left_children == indices) & (self.nodes.astype(np.uint8) == LEAF_THRESHOLD)
        is_valid = is_leaf | ((left_children > indices) & (left_children < node_count - 1))
        if not is_valid.all():
            node = int(is_valid.argmin())
            raise FewpointError(
                f"expected the forest's node {node} to be a leaf or to have its children in "
                f"{node + 1}..{node_count - 1}, got left child {left_children[node]}."
            )

    @cached_property
    def min_column_count(self) -> int:
        """The number of feature columns that a row needs for every split to be in bounds."""
        return int((self.nodes & (FEATURE_MASK << FEATURE_SHIFT)).max() >> FEATURE_SHIFT) + 1

    def predict_scores(self, quantized_features: np.ndarray) -> np.ndarray:
        """Return (row_count, class_count) float32 vote fractions for `quantized_features` (row_count, column_count)."""
        row_count, column_count = quantized_features.shape
        if column_count < self.min_column_count:
            raise FewpointError(
                f"expected at least {self.min_column_count} feature columns for this forest, got {column_count}; "
                "fit the model again."
            )
        out = np.zeros((row_count, len(self.weights)), np.float32)
        arguments = quantized_features.ravel(), self.roots, self.nodes, self.leaves, out
        run_in_chunks(_count_votes, row_count, *arguments, step=2048)
        return out
