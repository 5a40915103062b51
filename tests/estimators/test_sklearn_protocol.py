import laspy
import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import fewpoint
from fewpoint.datasets.synthetic import generate_village
from fewpoint.estimators.sklearn_protocol import as_labelled_clouds, is_label_argument

XYZ, LABELS = np.eye(3), np.array([2, 3, 3])


@pytest.mark.parametrize("estimator_type", [fewpoint.Segmenter, fewpoint.PartSegmenter, fewpoint.ShapeClassifier])
def test_clone_copies_the_settings(estimator_type):
    estimator = estimator_type("seg-nn", names={2: "floor"}).set_params(seed=3)
    assert clone(estimator).get_params() == estimator.get_params() and is_classifier(estimator)
    assert repr(estimator) == f"{estimator_type.__name__}(method='seg-nn', names={{2: 'floor'}}, seed=3)"
    with pytest.raises(fewpoint.FewpointError, match="got depth"):
        estimator.set_params(depth=1)


def test_a_clone_is_not_fitted(model):
    assert repr(model).startswith("<Segmenter() fitted to 2, ") and not clone(model).is_fitted


@pytest.mark.parametrize("value", [LABELS, [2, 3, 3], LABELS[:, None], [LABELS, LABELS[:2]]])
def test_labels_are_told_from_a_context(value):
    assert is_label_argument(value)
    assert not any(map(is_label_argument, [XYZ, [XYZ, XYZ], fewpoint.PointCloud(XYZ), [fewpoint.PointCloud(XYZ)], []]))


def test_each_cloud_needs_its_labels():
    assert [cloud.labels.tolist() for cloud in as_labelled_clouds([XYZ, XYZ[:1]], [LABELS, [5]])] == [[2, 3, 3], [5]]
    with pytest.raises(fewpoint.FewpointError, match="each of 2 clouds, got 1"):
        as_labelled_clouds([XYZ, XYZ], [LABELS])


def test_arrays_in_a_pipeline_and_las_data_give_the_labels_of_a_cloud():
    village = generate_village(1, size=32, density=2)
    fewpoint.write("village.las", fewpoint.PointCloud(village.xyz, labels=village.labels, names={5: "oak"}))
    cloud, las = fewpoint.read("village.las"), laspy.read("village.las")
    model = fewpoint.Segmenter().fit(las)
    pipeline = make_pipeline(FunctionTransformer(), fewpoint.Segmenter()).fit(cloud.xyz, cloud.labels)
    np.testing.assert_array_equal(pipeline.predict(cloud.xyz), model.predict(las))
    assert model.names is None and model.names_[5] == "oak" and "5 oak" in repr(model)
