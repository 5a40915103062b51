"""Seg-NN and Point-NN in PyTorch, step by step as they are defined: the baseline for timings, and the tests' oracle.

Each function takes one cloud, on any device. The constants are repeated here on purpose, so that the oracle shares
nothing with the code that it checks. Shapes: N points, M centers, K neighbors, C channels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fewpoint.classifiers.blocks import Block


class Level(NamedTuple):
    xyz: Tensor  # (N, 3)
    features: Tensor  # (N, C)


class Groups(NamedTuple):
    center_indices: Tensor  # (M,)
    neighbor_indices: Tensor  # (M, K)
    offsets: Tensor  # (M, K, 3), scaled
    edges: Tensor  # (M, K, 2C): the scaled difference of the features, and the center's features


def embed_coordinates(coordinates: Tensor, width: int, scale: float) -> Tensor:
    """Map (..., 3) to (..., width): by axis, then by frequency, then sine and cosine."""
    exponents = torch.arange(width // 6, device=coordinates.device) / (width // 6)
    angles = scale * coordinates[..., None] / 1000**exponents
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-3)


def compute_squared_distances(points: Tensor, queries: Tensor) -> Tensor:
    """Return (query count, N)."""
    x_squares, y_squares, z_squares = ((queries[:, None] - points) ** 2).unbind(2)
    return x_squares + y_squares + z_squares


def sample_farthest_points(xyz: Tensor, sample_count: int) -> Tensor:
    samples = torch.zeros(sample_count, dtype=torch.long, device=xyz.device)
    squared_distances = torch.full_like(xyz[:, 0], torch.inf)
    for index in range(1, sample_count):
        latest = xyz[samples[index - 1 : index]]
        squared_distances = squared_distances.minimum(compute_squared_distances(xyz, latest)[0])
        samples[index] = squared_distances.argmax()
    return samples


def find_neighbors(points: Tensor, queries: Tensor, neighbor_count: int) -> tuple[Tensor, Tensor]:
    """Return the (query count, K) indices and squared distances. The definition leaves the order of ties open."""
    nearest = compute_squared_distances(points, queries).topk(min(neighbor_count, len(points)), largest=False)
    return nearest.indices, nearest.values


def group_points(level: Level, neighbor_count: int) -> Groups:
    center_indices = sample_farthest_points(level.xyz, len(level.xyz) // 2)
    neighbor_indices, _ = find_neighbors(level.xyz, level.xyz[center_indices], neighbor_count)
    return build_edges(level, center_indices, neighbor_indices)


def build_edges(level: Level, center_indices: Tensor, neighbor_indices: Tensor) -> Groups:
    xyz, features = level
    offsets = xyz[neighbor_indices] - xyz[center_indices, None]
    center_features = features[center_indices, None]
    differences = features[neighbor_indices] - center_features
    edges = torch.cat([differences / (differences.std() + 1e-5), center_features.expand_as(differences)], 2)
    return Groups(center_indices, neighbor_indices, offsets / (offsets.std() + 1e-5), edges)


def pool_seg_nn_edges(groups: Groups, rgb: Tensor | None, frequencies: Tensor) -> Tensor:
    """Return the (M, 2C) output of a Seg-NN stage."""
    width = groups.edges.shape[2]

    def compute_waves(coordinates: Tensor) -> Tensor:
        return torch.stack([coordinates.sin(), coordinates.cos()], -1).flatten(-2).repeat_interleave(width // 6, -1)

    color_waves = 0 if rgb is None else compute_waves(rgb[groups.neighbor_indices])
    edges = (groups.edges + compute_waves(groups.offsets) + color_waves) / 3
    edges = edges @ torch.cos(2 * torch.pi * frequencies[:width, None] * torch.arange(width, device=edges.device))
    edges = (edges - edges.mean()) / (edges.std() + 1e-6)
    return functional.leaky_relu(edges.amax(1), 0.1)


def pool_point_nn_edges(groups: Groups, scale: float = 100) -> Tensor:
    """Return the (M, 2C) output of a Point-NN stage."""
    gates = embed_coordinates(groups.offsets, groups.edges.shape[2], scale)
    edges = (groups.edges + gates) * gates
    return functional.gelu((edges.amax(1) + edges.mean(1)) / (1 + 1e-5) ** 0.5)


def interpolate_features(features: Tensor, indices: Tensor, squared_distances: Tensor, standardize: bool) -> Tensor:
    weights = 1 / (squared_distances + 1e-8)
    interpolated = (features[indices] * (weights / weights.sum(1, keepdim=True))[..., None]).sum(1)
    return (interpolated - interpolated.mean()) / (interpolated.std() + 1e-5) if standardize else interpolated


def upsample_levels(levels: list[Level], neighbor_count: int, standardize: bool) -> Tensor:
    coarse = levels[-1]
    for fine in reversed(levels[:-1]):
        neighbors = find_neighbors(coarse.xyz, fine.xyz, neighbor_count)
        interpolated = interpolate_features(coarse.features, *neighbors, standardize)
        coarse = Level(fine.xyz, torch.cat([fine.features, interpolated], 1))
    return coarse.features


def encode_seg_nn(
    xyz: Tensor, rgb: Tensor | None, frequencies: Tensor, width: int = 120, stages: int = 3, scale: float = 30
) -> Tensor:
    color_embedding = 0 if rgb is None else embed_coordinates(rgb, width, scale)
    levels = [Level(xyz, 0.8 * embed_coordinates(xyz, width, scale) + 0.2 * color_embedding)]
    for _ in range(stages):
        groups = group_points(levels[-1], neighbor_count=16)
        levels.append(Level(levels[-1].xyz[groups.center_indices], pool_seg_nn_edges(groups, rgb, frequencies)))
        rgb = None if rgb is None else rgb[groups.center_indices]
    return upsample_levels(levels, neighbor_count=20, standardize=True)


def predict_seg_nn_episode(support: Sequence[Block], queries: Sequence[Block], frequencies: Tensor) -> list[Tensor]:
    """Return each query's classes, computed on the device of `frequencies`."""

    def encode_passes(block: Block) -> Tensor:
        xyz = frequencies.new_tensor(block.xyz - block.xyz.min(0))
        rgb = None if block.rgb is None else frequencies.new_tensor(block.rgb)
        unit_box_features = functional.normalize(encode_seg_nn(xyz / xyz.amax(0), rgb, frequencies))
        return torch.stack([unit_box_features, encode_seg_nn(xyz, rgb, frequencies)])

    classes = torch.cat([torch.tensor(block.classes, device=frequencies.device) for block in support])
    features = torch.cat([encode_passes(block) for block in support], 1)
    prototypes = functional.normalize(torch.stack([features[:, classes == way].mean(1) for way in classes.unique()], 2))
    query_cosines = (functional.normalize(encode_passes(query), dim=2) @ prototypes for query in queries)
    return [(100 * (cosines - 1)).logsumexp(0).argmax(1) for cosines in query_cosines]


def compute_point_nn_levels(xyz: Tensor, width: int) -> list[Level]:
    levels = [Level(xyz, embed_coordinates(xyz, width, scale=100))]
    for _ in range(4):
        groups = group_points(levels[-1], neighbor_count=90)
        levels.append(Level(levels[-1].xyz[groups.center_indices], pool_point_nn_edges(groups)))
    return levels


def encode_point_nn(xyz: Tensor, width: int = 144) -> Tensor:
    return upsample_levels(compute_point_nn_levels(xyz, width), neighbor_count=6, standardize=False)
