"""Seg-PN for scans and episodes."""

from fewpoint.classifiers.blocks import BlockMethod
from fewpoint.core.errors import require_extra
from fewpoint.methods.registry import MethodOptions
from fewpoint.methods.sliding_window import SlidingWindowMethod


def create_block_method(options: MethodOptions) -> BlockMethod:
    with require_extra("torch"):
        from fewpoint.networks.seg_pn import restore_seg_pn
    assert options.weights is not None
    return restore_seg_pn(options.weights, options.device, options.has_background_class)


def create_scan_method(options: MethodOptions) -> SlidingWindowMethod:
    return SlidingWindowMethod(create_block_method(options))
