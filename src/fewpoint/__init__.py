"""Label 3D point clouds from a few examples.

Names are imported when first used, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewpoint.core.cloud import PointCloud as PointCloud
    from fewpoint.core.errors import FewpointError as FewpointError
    from fewpoint.core.metrics import evaluate as evaluate
    from fewpoint.estimators.aerial import classify_aerial as classify_aerial
    from fewpoint.estimators.checking import check_labels as check_labels
    from fewpoint.estimators.ground import find_ground as find_ground
    from fewpoint.estimators.instance_segmenter import InstanceSegmenter as InstanceSegmenter
    from fewpoint.estimators.loading import load as load
    from fewpoint.estimators.part_segmenter import PartSegmenter as PartSegmenter
    from fewpoint.estimators.segmenter import Segmenter as Segmenter
    from fewpoint.estimators.shape_classifier import ShapeClassifier as ShapeClassifier
    from fewpoint.features.encoders.point_nn import PointNNEncoder as PointNNEncoder
    from fewpoint.features.encoders.seg_nn import SegNNEncoder as SegNNEncoder
    from fewpoint.io import read as read
    from fewpoint.io import write as write

_MODULES_BY_NAME = {
    "FewpointError": "core.errors",
    "InstanceSegmenter": "estimators.instance_segmenter",
    "PartSegmenter": "estimators.part_segmenter",
    "PointCloud": "core.cloud",
    "PointNNEncoder": "features.encoders.point_nn",
    "SegNNEncoder": "features.encoders.seg_nn",
    "Segmenter": "estimators.segmenter",
    "ShapeClassifier": "estimators.shape_classifier",
    "check_labels": "estimators.checking",
    "classify_aerial": "estimators.aerial",
    "evaluate": "core.metrics",
    "find_ground": "estimators.ground",
    "load": "estimators.loading",
    "read": "io",
    "write": "io",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES_BY_NAME[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
