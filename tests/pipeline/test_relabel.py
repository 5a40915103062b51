from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fewpoint
from fewpoint.core.cloud import UNLABELLED, SourceFile
from fewpoint.pipeline.relabel import (
    RelabelOptions,
    RelabelSummary,
    check_any_replaceable,
    get_assignable_codes,
    relabel_points,
)

CODES = st.integers(1, 9)


def make_cloud(stored_codes, suffix="ply", unlabelled=None):
    """Write and read the codes, so that the cloud has the source that a real file gives it."""
    xyz = np.arange(3.0 * len(stored_codes)).reshape(-1, 3)
    fewpoint.write(f"cloud.{suffix}", fewpoint.PointCloud(xyz, labels=stored_codes))
    return fewpoint.read(f"cloud.{suffix}", unlabelled=unlabelled)


@st.composite
def relabel_cases(draw):
    class_codes = sorted(draw(st.sets(CODES, min_size=2, max_size=5)))
    point = st.tuples(
        st.just(UNLABELLED) | CODES, st.sampled_from([UNLABELLED, *class_codes]), st.sampled_from([0.25, 0.5, 1.0])
    )
    existing, predicted, confidence = map(np.array, zip(*draw(st.lists(point, min_size=1, max_size=30)), strict=True))
    options = RelabelOptions(
        only=draw(st.none() | st.just("all") | st.sets(CODES, min_size=1).map(tuple)),
        classes=draw(st.none() | st.sets(st.sampled_from(class_codes), min_size=1).map(tuple)),
        min_confidence=draw(st.sampled_from([0.0, 0.5])),
        output_field=draw(st.sampled_from([None, "guess"])),
    )
    source = SourceFile("scan", "las", None, "classification", existing, existing) if draw(st.booleans()) else None
    cloud = fewpoint.PointCloud(np.zeros((len(existing), 3)), labels=existing, source=source)
    return cloud, predicted, class_codes, options, confidence


def relabel_one_point(existing, predicted, confidence, class_codes, options, is_las):
    """The rule as the manual words it."""
    assignable = options.classes or class_codes
    if isinstance(options.only, tuple):
        may_change = existing in options.only
    elif options.only == "all" or options.output_field:
        may_change = True
    else:
        may_change = existing == UNLABELLED or existing in assignable or (is_las and existing == 1)
    if not may_change:
        return existing
    if predicted in assignable and confidence >= options.min_confidence:
        return predicted
    return UNLABELLED if options.output_field else existing


@settings(max_examples=300)
@given(relabel_cases())
def test_rule_matches_its_pointwise_form(case):
    cloud, predicted, class_codes, options, confidence = case
    existing = cloud.labels.copy()
    labels, summary = relabel_points(*case)
    points = zip(existing, predicted, confidence, strict=True)
    expected = [relabel_one_point(*point, class_codes, options, cloud.source is not None) for point in points]
    assert labels.tolist() == expected
    assert summary.class_counts == Counter(expected)
    assert np.array_equal(cloud.labels, existing)


@given(relabel_cases())
def test_no_label_is_erased_and_a_second_run_changes_nothing(case):
    cloud, predicted, class_codes, options, confidence = case
    options = RelabelOptions(None, options.classes, options.min_confidence)
    labels, summary = relabel_points(cloud, predicted, class_codes, options, confidence)
    assert (labels[cloud.labels >= 0] >= 0).all()
    assert summary.changed_count == np.count_nonzero((cloud.labels >= 0) & (labels != cloud.labels))
    assert summary.protected_counts <= summary.class_counts
    repeated = relabel_points(cloud.with_labels(labels), predicted, class_codes, options, confidence)
    assert np.array_equal(repeated.labels, labels)


@pytest.mark.parametrize(("suffix", "expected"), [("las", [5, 5, 9, 5]), ("ply", [1, 5, 9, 5])])
def test_code_1_is_unclassified_only_in_las(suffix, expected):
    labels, summary = relabel_points(make_cloud([1, 2, 9, -1], suffix), np.full(4, 5), [2, 5], RelabelOptions())
    assert labels.tolist() == expected
    assert summary.protected_counts[9] == 1


@pytest.mark.parametrize(
    ("codes", "unlabelled", "expected"), [([0, 0], None, [5, 5]), ([0, 2], None, [0, 5]), ([0, 0], "none", [0, 0])]
)
def test_a_field_of_zeros_is_empty(codes, unlabelled, expected):
    labels, _ = relabel_points(make_cloud(codes, "ply", unlabelled), np.full(2, 5), [2, 5], RelabelOptions())
    assert labels.tolist() == expected


def test_only_selects_stored_codes():
    cloud = make_cloud([-1, 1, 9, 2], "las", unlabelled=1)
    labels, _ = relabel_points(cloud, np.full(4, 5), [2, 5], RelabelOptions(only=(1, 9)))
    assert labels.tolist() == [UNLABELLED, 5, 5, 2]


def test_summaries_add_up():
    total = RelabelSummary()
    for _ in range(2):
        options = RelabelOptions(classes=(2, 5))
        total.add(relabel_points(make_cloud([2, 9, -1]), np.array([5, 5, 6]), [2, 5, 6], options).summary)
    assert total == RelabelSummary(Counter({5: 2, 9: 2, -1: 2}), Counter({9: 2}), changed_count=2, rejected_count=2)


def test_classes_must_be_predictable():
    with pytest.raises(fewpoint.FewpointError, match="among the codes 2, 5, got 99"):
        get_assignable_codes([2, 5], RelabelOptions(classes=(5, 99)))


@pytest.mark.parametrize("options", [RelabelOptions(), RelabelOptions(only=(1,))])
def test_a_run_that_may_change_nothing_stops(options):
    water, unclassified = make_cloud([9, 9], "las"), make_cloud([9, 1], "las")
    with pytest.raises(fewpoint.FewpointError, match="`only='all'`"):
        check_any_replaceable([water, water], [2, 5], options)
    clouds = iter([water, unclassified, water])
    check_any_replaceable(clouds, [2, 5], options)
    assert list(clouds) == [water]
