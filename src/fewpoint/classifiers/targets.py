"""Targets and validation examples of the classifiers that choose hyperparameters by leave-one-out validation."""

import numpy as np

MAX_VALIDATION_COUNT = 1000


def select_validation_indices(classes: np.ndarray) -> np.ndarray:
    """Return the indices of random examples. The only example of a class cannot be left out, so it is excluded."""
    candidates = np.flatnonzero(np.bincount(classes)[classes] > 1)
    return np.random.default_rng(0).permutation(candidates)[:MAX_VALIDATION_COUNT]


def encode_one_hot(classes: np.ndarray) -> np.ndarray:
    """Return (example_count, class_count) float32 targets for class indices."""
    return np.eye(classes.max() + 1, dtype=np.float32)[classes]
