"""Augmentation of the examples: transforms of their tiles, and noise on their features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewpoint.geometry.covariance import ATTRIBUTE_NAMES
from fewpoint.geometry.rotation import make_z_rotation
from fewpoint.methods.fused.config import Augmentation, FusedConfig
from fewpoint.methods.fused.examples import ExampleSet, LabelledPoints
from fewpoint.scans.tile import HEIGHT_COLUMN, XYZ_COLUMNS, Tile

_LIGHTING_ATTRIBUTES = ATTRIBUTE_NAMES[:4]  # color and intensity
_NOISE_ROW_COUNT = 2039  # a prime; examples share these rows, since drawing one each would dominate the fit
_STD_SAMPLE_COUNT = 4000


def augment_tile(
    tile: Tile, labelled: LabelledPoints, augmentation: Augmentation, config: FusedConfig
) -> tuple[Tile, LabelledPoints]:
    """Return the transformed tile, and the `labelled` points in it. Dropout spares those."""
    if augmentation.keep_probability < 1:
        is_kept = (tile.hash_voxels() < augmentation.keep_probability * 2**32)[tile.voxels.voxel_index]
        is_kept[labelled.indices] = True
        points = tile.points[is_kept]
        labelled = replace(labelled, indices=np.cumsum(is_kept)[labelled.indices] - 1)
    else:
        points = tile.points.copy()
    scales = [augmentation.horizontal_scale, augmentation.horizontal_scale, augmentation.vertical_scale]
    matrix = (make_z_rotation(augmentation.rotation) * scales).astype(np.float32)
    shift = np.float32(config.augmentation_shift * augmentation.rotation)
    points[:, XYZ_COLUMNS] = points[:, XYZ_COLUMNS] @ matrix + shift
    points[:, HEIGHT_COLUMN] *= augmentation.vertical_scale
    return Tile(points, tile.origin), labelled


def add_feature_noise(
    examples: ExampleSet,
    columns: Sequence[tuple[str, str, int]],
    config: FusedConfig,
    *,
    noise_level: float,
    lighting_level: float = 0.0,
) -> ExampleSet:
    """Return noisy copies of the examples; several of each example of a small class.

    Levels are in standard deviations of a column. Lighting noise shifts all scales of an attribute together.
    """
    features = examples.quantized_features
    rng = np.random.default_rng(config.seed)
    std = features[:: 1 + len(features) // _STD_SAMPLE_COUNT].std(0, dtype=np.float32)
    noise = rng.standard_normal((_NOISE_ROW_COUNT, features.shape[1]), np.float32) * std * noise_level
    for attribute in _LIGHTING_ATTRIBUTES if lighting_level else ():
        indices = [index for index, (_, name, _) in enumerate(columns) if name == attribute]
        noise[:, indices] += lighting_level * std[indices[0]] * rng.standard_normal((_NOISE_ROW_COUNT, 1))

    class_sizes = np.bincount(examples.classes)
    repeat_counts = np.clip(class_sizes.max() // np.maximum(class_sizes, 1), 1, config.max_repeat_count)
    rows = np.repeat(np.arange(len(features)), repeat_counts[examples.classes])
    copy_numbers = np.arange(len(rows)) - np.searchsorted(rows, rows)
    copies = examples.select_rows(rows)
    noise_rows = np.round(noise).astype(np.int16)[(copies.priorities + copy_numbers) % _NOISE_ROW_COUNT]
    return replace(copies, quantized_features=(copies.quantized_features + noise_rows).clip(0, 255).astype(np.uint8))
