"""The default method for each task. Each factory imports only what its task needs."""

from dataclasses import replace
from typing import TYPE_CHECKING

from fewpoint.classifiers.blocks import BlockMethod
from fewpoint.methods.registry import MethodOptions
from fewpoint.methods.shapes.base import ShapeMethod

if TYPE_CHECKING:
    from fewpoint.methods.fused.method import TransferMethod


def create_scan_method(options: MethodOptions) -> "TransferMethod":
    from fewpoint.features.tile_features import load_tile_extractors
    from fewpoint.methods.fused.config import CONFIGS_BY_VERSION
    from fewpoint.methods.fused.method import TransferMethod

    return TransferMethod(
        load_tile_extractors(options.feature_schema), replace(CONFIGS_BY_VERSION[options.version], seed=options.seed)
    )


def create_block_method(options: MethodOptions) -> BlockMethod:
    from fewpoint.methods.fused.blocks import FusedBlockMethod

    return FusedBlockMethod(options.seed)


def create_part_method(options: MethodOptions) -> BlockMethod:
    from fewpoint.methods.shapes.fused_parts.method import FusedPartMethod

    return FusedPartMethod(options.seed)


def create_shape_method(options: MethodOptions) -> ShapeMethod:
    from fewpoint.methods.shapes.fused_classification import FusedShapeMethod

    return FusedShapeMethod(options.feature_schema)
