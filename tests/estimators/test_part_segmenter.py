import numpy as np
import pytest

from fewpoint import FewpointError, PartSegmenter, PointCloud
from fewpoint.datasets.synthetic import generate_stool

from shape_support import DEGENERATE_SHAPES, STRAY_POSITIONS, generate_solid, label_halves
from support import compute_miou


@pytest.fixture(scope="module")
def stool_model():
    return PartSegmenter().fit(generate_stool(0))


@pytest.mark.parametrize(("method", "min_miou"), [("fused", 85), ("seg-nn", 60), ("point-nn", 60)])
def test_one_example_is_enough(method, min_miou):
    query = generate_stool(1)
    assert compute_miou(PartSegmenter(method).fit(generate_stool(0)).predict(query.xyz), query.labels) > min_miou


def test_orientation_scale_and_point_count_may_differ():
    queries = [generate_stool(seed, count, True) for seed, count in ((1, 300), (2, 2048), (3, 30_000))]
    predictions = PartSegmenter().fit(generate_stool(0, 1200, True)).predict([query.xyz for query in queries])
    for predicted, query in zip(predictions, queries, strict=True):
        assert compute_miou(predicted, query.labels) > 80


@pytest.mark.parametrize("shots", [1, 3])
def test_a_common_orientation_distinguishes_symmetric_parts(shots):
    *examples, query = (generate_solid("box", seed, 2000) for seed in range(shots + 1))
    model = PartSegmenter().fit([PointCloud(xyz, labels=label_halves(xyz)) for xyz in examples])
    assert np.mean(model.predict(query) == label_halves(query)) > 0.9


@pytest.mark.parametrize("name", DEGENERATE_SHAPES)
def test_degenerate_shapes_are_labelled(name, stool_model):
    xyz = DEGENERATE_SHAPES[name]
    assert set(stool_model.predict(xyz)[np.isfinite(xyz).all(1)]) <= {1, 2, 3}


@pytest.mark.parametrize("position", STRAY_POSITIONS)
def test_a_stray_changes_no_other_label_and_keeps_its_own(position, stool_model):
    def add_stray(shape, code):
        return PointCloud(np.vstack([shape.xyz, position]), labels=np.append(shape.labels, code))

    query = generate_stool(1)
    predicted = PartSegmenter().fit(add_stray(generate_stool(0), 9)).predict(add_stray(query, 7))
    assert np.array_equal(predicted, [*stool_model.predict(query), 7])


def test_an_unlabelled_example_is_named():
    with pytest.raises(FewpointError, match="example 2: expected labelled parts"):
        PartSegmenter().fit([generate_stool(0), generate_stool(1).xyz])


def test_labels_may_be_a_separate_argument(stool_model):
    example, query = generate_stool(0), generate_stool(1)
    assert np.array_equal(PartSegmenter().fit(example.xyz, example.labels).predict(query), stool_model.predict(query))
