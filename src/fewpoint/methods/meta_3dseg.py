"""Meta-3DSeg for part segmentation."""

from fewpoint.classifiers.blocks import BlockMethod
from fewpoint.core.errors import require_extra
from fewpoint.methods.registry import MethodOptions


def create_part_method(options: MethodOptions) -> BlockMethod:
    with require_extra("torch"):
        from fewpoint.networks.meta_3dseg import Meta3DSeg
    assert options.weights is not None
    return Meta3DSeg.restore(options.weights, options.device, options.seed)
