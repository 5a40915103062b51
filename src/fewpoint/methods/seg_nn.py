"""Seg-NN for each task."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewpoint.classifiers.blocks import Block, BlockMethod
from fewpoint.classifiers.memory_bank import CANDIDATE_GAMMAS
from fewpoint.classifiers.prototypes import PrototypeMemoryMethod, SegNNMethod
from fewpoint.features.encoders.seg_nn import SegNNEncoder
from fewpoint.geometry.normalization import normalize_to_unit_ball, normalize_to_unit_box
from fewpoint.methods.registry import MethodOptions
from fewpoint.methods.shapes.base import ShapeMethod
from fewpoint.methods.shapes.pooled_encoder import PooledEncoderMethod, pool_max, pool_mean
from fewpoint.methods.sliding_window import SlidingWindowMethod

# The paper gives no settings for objects. Version 1 has those for rooms; version 2's were chosen on training shapes.
PART_GAMMA = 250.0
PART_UPSAMPLING = 10
PART_COLOR_RANGE = 0.3
CLASSIFICATION_WIDTH = 60
CLASSIFICATION_SCALE = 4.0
CLASSIFICATION_NEIGHBOR_COUNT = 64  # the last level must see a large part of the shape
CLASSIFICATION_GAMMAS = (*CANDIDATE_GAMMAS, 10_000, 30_000)  # the cosines between mean features are all near 1


class PositionColoredMethod(PrototypeMemoryMethod):
    """Fills the encoder's color input, which shapes lack, with each point's distances from its box's midplanes."""

    def make_passes(self, blocks: Sequence[Block]) -> list[Block]:
        return [
            block._replace(rgb=PART_COLOR_RANGE * np.abs(2 * normalize_to_unit_box(block.xyz) - 1))
            for block in super().make_passes(blocks)
        ]


def create_block_method(options: MethodOptions) -> BlockMethod:
    return SegNNMethod(SegNNEncoder(device=options.device, seed=options.seed, **options.encoder_options))


def create_scan_method(options: MethodOptions) -> SlidingWindowMethod:
    return SlidingWindowMethod(create_block_method(options))


def create_part_method(options: MethodOptions) -> BlockMethod:
    encoder = SegNNEncoder(device=options.device, seed=options.seed)
    if options.version == 1:
        return PrototypeMemoryMethod(encoder, normalize_to_unit_ball)
    return PositionColoredMethod(replace(encoder, upsampling=PART_UPSAMPLING), normalize_to_unit_ball, PART_GAMMA)


def create_shape_method(options: MethodOptions) -> ShapeMethod:
    encoder = SegNNEncoder(device=options.device, seed=options.seed)
    if options.version == 1:
        return PooledEncoderMethod(encoder, pool_max)
    encoder = replace(
        encoder, width=CLASSIFICATION_WIDTH, scale=CLASSIFICATION_SCALE, neighbours=CLASSIFICATION_NEIGHBOR_COUNT
    )
    return PooledEncoderMethod(encoder, pool_mean, CLASSIFICATION_GAMMAS)
