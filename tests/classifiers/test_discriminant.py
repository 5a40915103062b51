import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from fewpoint.classifiers.discriminant import fit_discriminant, predict_discriminant_scores


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(2, 5), st.sampled_from([0.1, 0.5]), st.sampled_from([1.0, 2.5]))
def test_scores_are_the_posterior_of_gaussians_with_a_shared_covariance(seed, class_count, shrinkage, temperature):
    rng = np.random.default_rng(seed)
    classes, columns = np.arange(1100) % class_count, np.array([0, 2, 3])  # more rows than one batch holds
    features = (rng.integers(128, size=(class_count, 5))[classes] + rng.integers(128, size=(1100, 5))).astype(np.uint8)
    discriminant = fit_discriminant(
        features, classes, class_count, columns, shrinkage=shrinkage, temperature=temperature
    )
    values = features[:, columns] / (features[:, columns].std(0) + 8)
    class_means = np.array([values[classes == index].mean(0) for index in range(class_count)])
    precision = np.linalg.inv(np.cov((values - class_means[classes]).T, bias=True) + shrinkage * np.eye(3))
    offsets = values[:, None] - class_means
    expected = softmax(-0.5 * np.vecdot(offsets @ precision, offsets) / temperature, 1)
    np.testing.assert_allclose(predict_discriminant_scores(discriminant, features), expected, atol=1e-4)
