"""Each operation of the PyTorch and Triton back ends equals its literal form, on batches of clouds of odd sizes."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from fewpoint import PointNNEncoder, SegNNEncoder
from fewpoint.backends.protocol import MISSING_NEIGHBOR, CloudBatch, Level
from fewpoint.benchmarks import literal

POINT_COUNTS = [75, 5, 38]  # the second cloud has fewer points than NEIGHBOR_COUNT
NEIGHBOR_COUNT = 7
WIDTH = 36


@pytest.fixture(params=["distinct", "duplicates"])
def level(request, backend):
    """A padded batch. The padding holds random values, which must not reach any result."""
    rng = np.random.default_rng(0)
    shape = len(POINT_COUNTS), max(POINT_COUNTS)
    xyz, rgb = rng.random((2, *shape, 3), np.float32)
    if request.param == "duplicates":  # 27 possible positions give duplicates, and ties between distinct points
        xyz = np.floor(3 * xyz) / 4
    clouds = CloudBatch(*map(backend.to_device, (xyz, rgb, np.array(POINT_COUNTS, np.int32))))
    return Level(clouds, backend.to_device(rng.standard_normal((*shape, WIDTH), np.float32)))


@pytest.fixture
def settings(backend, use_backend, device_name):
    use_backend(backend)
    return {"width": WIDTH, "stages": 1, "neighbours": NEIGHBOR_COUNT, "device": device_name}


def iter_literal_groups(neighborhoods):
    """Yield each cloud's index, its center count, and the literal edges between the same points."""
    level = neighborhoods.points
    for cloud, point_count in enumerate(POINT_COUNTS):
        center_count = point_count // 2
        indices = neighborhoods.neighbor_indices[cloud, :center_count].long()
        indices = indices[indices != MISSING_NEIGHBOR].view(center_count, -1)
        points = literal.Level(level.clouds.xyz[cloud, :point_count], level.features[cloud, :point_count])
        yield (
            cloud,
            center_count,
            literal.build_edges(points, neighborhoods.center_indices[cloud, :center_count], indices),
        )


def test_sampling(backend, level):
    samples = backend.sample_farthest_points(level.clouds, 37)
    for cloud, point_count in enumerate(POINT_COUNTS):
        assert torch.equal(samples[cloud], literal.sample_farthest_points(level.clouds.xyz[cloud, :point_count], 37))


@pytest.mark.parametrize("neighbor_count", [1, NEIGHBOR_COUNT, 90])
def test_neighbors_are_the_nearest_points_with_ties_to_the_lowest_index(backend, level, neighbor_count):
    query_counts = [35, 2, 1]
    query_xyz = level.clouds.xyz[:, 3:38].contiguous()
    queries = CloudBatch(query_xyz, None, backend.to_device(np.array(query_counts, np.int32)))
    indices, squared_distances = backend.find_neighbors(level.clouds, queries, neighbor_count)
    is_present = indices != MISSING_NEIGHBOR
    assert torch.equal(is_present, squared_distances.isfinite())
    for cloud, (point_count, query_count) in enumerate(zip(POINT_COUNTS, query_counts, strict=True)):
        distances = literal.compute_squared_distances(level.clouds.xyz[cloud, :point_count], query_xyz[cloud])
        expected = distances[:query_count].argsort(dim=1, stable=True)[:, :neighbor_count]
        actual = indices[cloud][is_present[cloud]].view(query_count, -1).long()
        assert torch.equal(actual.sort().values, expected.sort().values)
        assert torch.equal(squared_distances[cloud][is_present[cloud]], distances.gather(1, actual).flatten())


@pytest.mark.parametrize("has_color", [True, False])
def test_seg_nn_stage(level, settings, has_color):
    encoder = SegNNEncoder(**settings)
    level = level if has_color else level._replace(clouds=level.clouds._replace(rgb=None))
    neighborhoods = encoder._group_points(level, is_sampled=False)
    actual = encoder._pool_neighborhoods(neighborhoods, 2 * WIDTH)
    assert actual.isfinite().all()
    for cloud, center_count, groups in iter_literal_groups(neighborhoods):
        rgb = level.clouds.rgb[cloud] if has_color else None
        expected = literal.pool_seg_nn_edges(groups, rgb, actual.new_tensor(encoder.get_frequencies()))
        assert_close(actual[cloud, :center_count], expected, atol=2e-4, rtol=0)


def test_point_nn_stage(level, settings):
    encoder = PointNNEncoder(**settings)
    neighborhoods = encoder._group_points(level, is_sampled=False)
    actual = encoder._pool_neighborhoods(neighborhoods, 2 * WIDTH)
    assert actual.isfinite().all()
    for cloud, center_count, groups in iter_literal_groups(neighborhoods):
        assert_close(actual[cloud, :center_count], literal.pool_point_nn_edges(groups), atol=1e-3, rtol=0)


def test_pooling_ignores_padding(backend, level):
    actual = backend.pool_points(level)
    for cloud, point_count in enumerate(POINT_COUNTS):
        features = level.features[cloud, :point_count]
        assert_close(actual[cloud], torch.stack([features.amax(0), features.mean(0)]))


@pytest.mark.parametrize("standardize", [True, False])
def test_upsampled_features_equal_the_dense_array_in_every_use(backend, level, standardize):
    rng = np.random.default_rng(1)
    coarse_clouds = CloudBatch(level.clouds.xyz[:, :37].contiguous(), None, level.clouds.point_counts // 2)
    coarse_features = backend.to_device(rng.normal(0.5, 1, (3, 37, 45)).astype(np.float32))
    neighbors = backend.find_neighbors(coarse_clouds, level.clouds, 5)
    features = backend.upsample(level, coarse_features, neighbors, standardize)
    vectors = backend.to_device(rng.standard_normal((3, 3, WIDTH + 45), np.float32))
    is_point = np.arange(75) < np.array(POINT_COUNTS)[:, None, None]
    weights = backend.to_device(rng.random((3, 2, 75), np.float32) * is_point)

    dense = features.to_dense()
    dot_products = features.compute_dot_products(vectors)
    squared_norms = features.compute_squared_norms()
    sums = features.sum_rows(weights)
    last_level = features.split_levels([WIDTH, 15, 30])[-1]
    last_dense = last_level.to_dense()
    last_dot_products = last_level.compute_dot_products(vectors[..., -30:])
    last_squared_norms = last_level.compute_squared_norms()
    for cloud, point_count in enumerate(POINT_COUNTS):
        rows = cloud, slice(point_count)
        # The infinite distance of a missing neighbor gives it no weight.
        interpolated = literal.interpolate_features(
            coarse_features[cloud], neighbors.indices[rows].long(), neighbors.squared_distances[rows], standardize
        )
        expected = torch.cat([level.features[rows], interpolated], 1)
        for actual_values, expected_values in [
            (dense[rows], expected),
            (dot_products[rows], expected @ vectors[cloud].T),
            (squared_norms[rows], expected.square().sum(1, keepdim=True)),
            (sums[cloud], weights[cloud, :, :point_count] @ expected),
            (last_dense[rows], expected[:, -30:]),
            (last_dot_products[rows], expected[:, -30:] @ vectors[cloud, :, -30:].T),
            (last_squared_norms[rows], expected[:, -30:].square().sum(1, keepdim=True)),
        ]:
            assert_close(actual_values, expected_values, atol=1e-4, rtol=1e-5)
