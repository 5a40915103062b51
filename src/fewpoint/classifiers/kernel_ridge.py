"""Kernel ridge regression on one-hot targets, with a weighted sum of one Gaussian kernel for each feature group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fewpoint.classifiers.targets import encode_one_hot, select_validation_indices
from fewpoint.core.linalg import compute_squared_distances, softmax
from fewpoint.core.parallel import limit_blas_threads, make_slices, parallel_map
from fewpoint.core.records import ArrayRecord

RIDGE_PENALTY = 0.05
BALANCE_EXPONENT = 0.15  # on a class's example count, which divides its targets, since large classes get more votes
VARIANCE_FLOOR = 1e-3  # keeps a constant feature group from being scaled without bound
SOFTMAX_GAIN = 6  # applied to regression outputs whose absolute values sum to 1
SLICE_ROW_COUNT = 256  # rows of a kernel matrix that one thread computes at a time

FeatureGroups = Mapping[str, np.ndarray]  # each (example_count, group_width)
GroupWeights = Mapping[str, float]  # a group that is not listed has weight 0


@dataclass(frozen=True)
class KernelRidge(ArrayRecord):
    feature_mean: np.ndarray = field(metadata={"key": "mean"})  # (width,)
    feature_scale: np.ndarray = field(metadata={"key": "scale"})  # (width,), 0 for an unused column
    examples: np.ndarray = field(metadata={"key": "memory"})  # (example_count, used_width) float16, scaled
    dual_coefficients: np.ndarray = field(metadata={"key": "weights"})  # (example_count, class_count)
    # Both are (used_group_count,). Models of version 1 lack them, and have one kernel on all used columns.
    group_starts: np.ndarray | None = None  # columns of `examples`
    group_weights: np.ndarray | None = None

    @classmethod
    def fit(cls, groups: FeatureGroups, classes: np.ndarray, candidate_weights: Sequence[GroupWeights]) -> Self:
        """Fit with the candidate of least leave-one-out error, or with the first if the examples are too few."""
        targets = encode_one_hot(classes)
        targets /= np.maximum(targets.sum(0), 1) ** BALANCE_EXPONENT
        means = {name: group.mean(0) for name, group in groups.items()}
        scales = {name: _compute_scale(group) for name, group in groups.items()}

        def scale_group(name: str, rows: np.ndarray | slice) -> np.ndarray:
            return (groups[name][rows] - means[name]) * scales[name]

        validation = select_validation_indices(classes)
        weights = candidate_weights[0]
        if len(np.unique(classes[validation])) > 1:
            validation_groups = {name: scale_group(name, validation) for name in set().union(*candidate_weights)}
            weights = _select_weights(validation_groups, targets[validation], candidate_weights)

        used_names = [name for name in groups if name in weights]
        group_starts = np.cumsum([0, *(len(means[name]) for name in used_names[:-1])])
        group_weights = _normalize_weights([weights[name] for name in used_names])
        # The coefficients are solved for the rounded examples, because those are what the model stores.
        examples = np.hstack([scale_group(name, slice(None)).astype(np.float16) for name in used_names])
        return cls(
            feature_mean=np.concatenate(list(means.values())),
            feature_scale=np.concatenate(
                [np.full_like(means[name], scales[name] * (name in weights)) for name in groups]
            ),
            examples=examples,
            dual_coefficients=_solve_coefficients(
                _KernelSum.from_examples(examples, group_starts, group_weights), targets
            ),
            group_starts=group_starts,
            group_weights=group_weights,
        )

    def predict_probabilities(self, features: np.ndarray) -> np.ndarray:
        """Return (row_count, class_count) probabilities for (row_count, width) features."""
        scaled = ((features - self.feature_mean) * self.feature_scale)[:, self.feature_scale > 0]
        kernel = _KernelSum.from_examples(self.examples, self.group_starts, self.group_weights)

        def compute_outputs(rows: slice) -> np.ndarray:
            return kernel.compute_similarities(scaled[rows]) @ self.dual_coefficients

        outputs = np.concatenate(parallel_map(compute_outputs, make_slices(len(scaled), SLICE_ROW_COUNT)))
        return softmax(SOFTMAX_GAIN * outputs / (np.abs(outputs).sum(1, keepdims=True) + 1e-30))


@dataclass(frozen=True)
class _KernelSum:
    """The weighted sum over groups of exp(−squared distance), to fixed examples."""

    examples: np.ndarray  # (example_count, width) float32
    group_columns: list[slice]
    group_weights: np.ndarray  # (group_count,)
    squared_norms: np.ndarray  # (group_count, example_count)

    @classmethod
    def from_examples(
        cls, examples: np.ndarray, group_starts: np.ndarray | None, group_weights: np.ndarray | None
    ) -> Self:
        if group_starts is None or group_weights is None:
            group_starts, group_weights = np.zeros(1, int), np.ones(1, np.float32)
        examples = examples.astype(np.float32)
        group_columns = list(map(slice, group_starts, [*group_starts[1:], None]))
        squared_norms = np.array([np.vecdot(examples[:, columns], examples[:, columns]) for columns in group_columns])
        return cls(examples, group_columns, group_weights, squared_norms)

    def compute_similarities(self, rows: np.ndarray, example_count: int | None = None) -> np.ndarray:
        """Return the (row_count, example_count) similarities of `rows` to the first examples, by default to all."""
        examples = self.examples[:example_count]
        total = np.zeros((len(rows), len(examples)), np.float32)
        for columns, weight, norms in zip(self.group_columns, self.group_weights, self.squared_norms, strict=True):
            group = rows[:, columns]
            exponents = 2 * group @ examples[:, columns].T
            exponents -= norms[:example_count]
            exponents -= np.vecdot(group, group)[:, None] - np.log(weight)
            total += np.exp(exponents, out=exponents)
        return total


def _compute_scale(group: np.ndarray) -> np.float32:
    """Return the factor that brings the mean squared distance between the group's examples to 1."""
    return np.float32((2 * group.var(0).sum() + VARIANCE_FLOOR) ** -0.5)


def _normalize_weights(weights: Sequence[float]) -> np.ndarray:
    return np.array(weights, np.float32) / np.float32(sum(weights))


def _select_weights(groups: FeatureGroups, targets: np.ndarray, candidates: Sequence[GroupWeights]) -> GroupWeights:
    """Return the candidate with the least leave-one-out error on scaled `groups`."""

    def compute_gram(group: np.ndarray) -> np.ndarray:
        return np.exp(-compute_squared_distances(group, group))

    def compute_error(weights: GroupWeights) -> float:
        gram = np.average([grams[name] for name in weights], 0, _normalize_weights(list(weights.values())))
        return _compute_leave_one_out_error(gram, targets)

    grams = dict(zip(groups, parallel_map(compute_gram, groups.values()), strict=True))
    return candidates[int(np.argmin(parallel_map(compute_error, candidates)))]


def _compute_leave_one_out_error(gram: np.ndarray, targets: np.ndarray) -> float:
    """Return the sum of squared leave-one-out residuals, which ridge regression has in closed form."""
    inverse = np.linalg.inv(gram + RIDGE_PENALTY * np.eye(len(gram)))
    residuals = inverse @ targets / np.diag(inverse)[:, None]
    return float((residuals**2).sum())


def _solve_coefficients(kernel: _KernelSum, targets: np.ndarray) -> np.ndarray:
    """Return the (example_count, class_count) dual coefficients. The Gram matrix can take gigabytes."""
    from scipy.linalg import solve

    gram = np.zeros((len(targets), len(targets)), np.float32)

    def fill_lower_triangle(rows: slice) -> None:
        gram[rows, : rows.stop] = kernel.compute_similarities(kernel.examples[rows], rows.stop)

    parallel_map(fill_lower_triangle, make_slices(len(gram), SLICE_ROW_COUNT))
    gram[np.diag_indices_from(gram)] += RIDGE_PENALTY
    with limit_blas_threads():
        # The transpose is in Fortran order, which LAPACK factorizes without a copy.
        coefficients = solve(gram.T, targets, lower=False, assume_a="pos", overwrite_a=True, check_finite=False)
    # C order is that of a loaded model, so that predictions round the same before and after saving.
    return np.ascontiguousarray(coefficients)
