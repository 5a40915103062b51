import numpy as np
import pytest
from scipy.spatial import ConvexHull

from fewpoint import FewpointError, PointCloud, ShapeClassifier
from fewpoint.datasets.synthetic import generate_stool
from fewpoint.estimators.shape_classifier import MAX_EXAMPLE_COUNT
from fewpoint.geometry.rotation import make_z_rotation

from shape_support import DEGENERATE_SHAPES, STRAY_POSITIONS, generate_rotation, generate_solid


@pytest.fixture(scope="module")
def classifier():
    return ShapeClassifier().fit([generate_solid("ball", 0), generate_solid("box", 0)], ["ball", "box"])


def test_orientation_may_differ():
    names = ["ball", "box", "gem"] * 8
    shapes = [generate_solid(name, seed, 1024) @ generate_rotation(seed) for seed, name in enumerate(names)]
    assert ShapeClassifier().fit(shapes[:12], names[:12]).predict(shapes[12:]).tolist() == names[12:]


@pytest.mark.parametrize("axis_order", [[0, 1, 2], [0, 2, 1]], ids=["z up", "y up"])
def test_upright_shapes_differ_from_inverted_ones_at_any_yaw(axis_order):
    names = ["upright", "inverted"] * 8
    shapes = [
        generate_stool(seed, 1024).xyz @ make_z_rotation(seed) * [1, 1, 1 if name == "upright" else -1]
        for seed, name in enumerate(names)
    ]
    shapes = [xyz[:, axis_order] for xyz in shapes]
    assert ShapeClassifier().fit(shapes[:6], names[:6]).predict(shapes[6:]).tolist() == names[6:]


def test_a_query_does_not_affect_another(classifier):
    shapes = [generate_solid(name, 1) for name in ("gem", "box", "ball")]
    assert classifier.predict_proba(shapes)[0] == pytest.approx(classifier.predict_proba(shapes[0]), abs=1e-5)


def test_results_have_one_entry_per_shape(classifier):
    box = generate_solid("box", 1)
    assert classifier.predict(box) == "box"
    assert classifier.predict_proba(box).shape == (2,)
    assert classifier.predict_proba([box] * 3).shape == (3, 2)
    assert classifier.predict([]).shape == (0,)


@pytest.mark.parametrize("name", DEGENERATE_SHAPES)
def test_degenerate_shapes_get_finite_probabilities(name, classifier):
    assert np.isfinite(classifier.predict_proba(DEGENERATE_SHAPES[name])).all()


@pytest.mark.parametrize("position", STRAY_POSITIONS)
def test_a_stray_does_not_change_the_probabilities(position, classifier):
    box = generate_solid("box", 1)
    assert np.array_equal(classifier.predict_proba(np.vstack([position, box])), classifier.predict_proba(box))


def test_the_faces_of_a_nodata_vertex_are_ignored(classifier):
    xyz = generate_solid("box", 1)
    faces = ConvexHull(xyz).simplices
    damaged = PointCloud(np.vstack([xyz, [0, 0, -9999]]), faces=np.vstack([faces, [0, 1, len(xyz)]]))
    assert np.array_equal(classifier.predict_proba(damaged), classifier.predict_proba(PointCloud(xyz, faces=faces)))


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a"], "expected 2 classes, one per shape, got 1"), ([0.5, 1], "got values of type float64"), ([3, 3], "got 1")],
)
def test_invalid_class_names_are_refused(names, message):
    with pytest.raises(FewpointError, match=message):
        ShapeClassifier().fit([generate_solid("ball", 0)] * 2, names)


def test_too_many_examples_are_refused_before_any_is_read():
    samples = (pytest.fail("a sample was read") for _ in range(1))
    with pytest.raises(FewpointError, match="at most 20,000 examples, got 20,001"):
        ShapeClassifier().fit_samples(samples, np.arange(MAX_EXAMPLE_COUNT + 1) % 2)
