import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fewpoint.classifiers.forest import Forest
from fewpoint.core.errors import FewpointError

COLUMN_COUNT = 9
seeds = st.integers(0, 1000)


def generate_features(seed, row_count):
    return np.random.default_rng(seed).integers(256, size=(row_count, COLUMN_COUNT), dtype=np.uint8)


def fit_forest(features, classes, class_count, columns=range(COLUMN_COUNT), tree_count=5, candidate_count=3, seed=0):
    return Forest.fit(
        features,
        classes,
        class_count,
        np.array(columns),
        tree_count=tree_count,
        candidate_count=candidate_count,
        seed=seed,
    )


def unpack_node(node):
    """Return the left child, column and threshold. The shifts are literal because model files depend on them."""
    return int(node) >> 24, int(node) >> 8 & 0xFFFF, int(node) & 0xFF


def predict_reference_scores(forest, row):
    votes = np.zeros(len(forest.weights))
    for vote_count, node in enumerate(forest.roots.tolist(), 1):
        while True:
            left_child, column, threshold = unpack_node(forest.nodes[node])
            if left_child == node:
                break
            node = left_child + int(row[column] > threshold)
        votes[forest.leaves[node]] += 1
        runner_up, best = np.sort(votes)[-2:]
        if vote_count % 8 == 0 and best - runner_up >= np.sqrt(8 * vote_count):
            break
    return votes / votes.sum()


@settings(max_examples=20)
@given(seeds, st.integers(2, 6), st.sampled_from([5, 27]))
def test_scores_match_a_plain_traversal_and_reproduce_the_training_classes(seed, class_count, tree_count):
    features, classes = generate_features(seed, 120), np.arange(60) % class_count
    forest = fit_forest(features[:60], classes, class_count, tree_count=tree_count, seed=seed)
    scores = forest.predict_scores(features)
    np.testing.assert_allclose(scores, [predict_reference_scores(forest, row) for row in features], atol=1e-6)
    np.testing.assert_array_equal(scores[:60].argmax(1), classes)


@given(seeds)
def test_with_many_candidates_the_root_split_minimizes_the_balanced_gini_impurity(seed):
    features = generate_features(seed, 90) % 3
    classes = np.random.default_rng(seed).permutation(np.repeat(range(3), [10, 30, 50]))
    class_weights = np.eye(3)[classes] / [10, 30, 50]

    def compute_impurity(column, threshold):
        goes_left = features[:, column] <= threshold
        sides = class_weights[goes_left].sum(0), class_weights[~goes_left].sum(0)
        return sum(side.sum() - (side**2).sum() / side.sum() for side in sides)

    forest = fit_forest(features, classes, 3, columns=[1, 4, 7], tree_count=1, candidate_count=200, seed=seed)
    _, column, threshold = unpack_node(forest.nodes[0])
    expected = min(compute_impurity(column, threshold) for column in (1, 4, 7) for threshold in (0, 1))
    assert compute_impurity(column, threshold) == pytest.approx(expected)


@pytest.fixture
def forest():
    return fit_forest(generate_features(0, 60), np.arange(60) % 3, 3)


def test_stored_arrays_round_trip(forest):
    arrays, features = forest.to_arrays(), generate_features(1, 40)
    assert list(arrays) == ["roots", "nodes", "leaves", "weights"]
    np.testing.assert_array_equal(Forest.from_arrays(arrays).predict_scores(features), forest.predict_scores(features))


@pytest.mark.parametrize(
    ("key", "corrupt"),
    [
        pytest.param("roots", lambda roots: roots + 10**6, id="root out of range"),
        pytest.param("roots", lambda roots: roots[:0], id="no trees"),
        pytest.param("nodes", lambda nodes: nodes.astype(float), id="wrong dtype"),
        pytest.param("nodes", lambda nodes: nodes + (1 << 50), id="child out of range"),
        pytest.param("nodes", lambda nodes: nodes[::-1], id="cycle"),
        pytest.param("nodes", lambda nodes: nodes >> 8 << 8, id="leaf with a split"),
        pytest.param("leaves", lambda leaves: leaves[:-1], id="missing leaf"),
        pytest.param("weights", lambda weights: weights[:2], id="class out of range"),
    ],
)
def test_inconsistent_stored_arrays_are_refused(forest, key, corrupt):
    arrays = forest.to_arrays()
    with pytest.raises(FewpointError, match=r"expected .*the forest's"):
        Forest.from_arrays(arrays | {key: corrupt(arrays[key])})


def test_rows_with_too_few_columns_are_refused(forest):
    with pytest.raises(FewpointError, match="expected at least 9 feature columns for this forest, got 8"):
        forest.predict_scores(generate_features(0, 5)[:, :8])


@pytest.mark.parametrize(
    ("classes", "columns"), [([], [0]), ([0, 2], [0]), ([-1, 1], [0]), ([0, 1], []), ([0, 1], [-1])]
)
def test_fitting_refuses_indices_that_are_missing_or_out_of_range(classes, columns):
    with pytest.raises(FewpointError, match=r"expected .*the forest's"):
        fit_forest(generate_features(0, len(classes)), np.array(classes), 2, columns)


def test_trees_share_the_rows_of_large_classes_and_keep_a_small_class():
    features = generate_features(0, 6000)
    classes = np.where(features[:, 1] > 251, 2, features[:, 0] > 127)
    noisy_classes = np.where(np.arange(6000) % 20 | (classes == 2), classes, 1 - classes)
    settings = {"tree_count": 32, "candidate_count": 6, "seed": 0}
    full, shared = (
        Forest.fit(features, noisy_classes, 3, np.arange(COLUMN_COUNT), max_rows_per_tree=limit, **settings)
        for limit in (None, 1000)
    )
    assert len(shared.nodes) < len(full.nodes) / 3
    predicted = shared.predict_scores(features).argmax(1)
    assert np.mean(predicted == classes) > 0.97 and (predicted[classes == 2] == 2).all()
