"""Point-NN for each task."""

from fewpoint.classifiers.blocks import BlockMethod
from fewpoint.classifiers.prototypes import PrototypeMemoryMethod
from fewpoint.features.encoders.point_nn import PointNNEncoder
from fewpoint.geometry.normalization import normalize_to_unit_ball
from fewpoint.methods.registry import MethodOptions
from fewpoint.methods.shapes.base import ShapeMethod
from fewpoint.methods.shapes.pooled_encoder import PooledEncoderMethod, pool_max_plus_mean
from fewpoint.methods.sliding_window import SlidingWindowMethod

CLASSIFICATION_WIDTH = 72  # as in the release


def create_block_method(options: MethodOptions) -> BlockMethod:
    return PrototypeMemoryMethod(PointNNEncoder(device=options.device))


def create_scan_method(options: MethodOptions) -> SlidingWindowMethod:
    return SlidingWindowMethod(create_block_method(options))


def create_part_method(options: MethodOptions) -> BlockMethod:
    return PrototypeMemoryMethod(PointNNEncoder(device=options.device), normalize_to_unit_ball)


def create_shape_method(options: MethodOptions) -> ShapeMethod:
    return PooledEncoderMethod(PointNNEncoder(width=CLASSIFICATION_WIDTH, device=options.device), pool_max_plus_mean)
