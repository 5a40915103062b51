"""Model files of any kind."""

from pathlib import Path

from fewpoint.core.errors import error_context
from fewpoint.estimators.part_segmenter import PartSegmenter
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.estimators.shape_classifier import ShapeClassifier
from fewpoint.io.archive import load_archive

_ESTIMATOR_TYPES: tuple[type[Segmenter | PartSegmenter | ShapeClassifier], ...] = (
    Segmenter,
    PartSegmenter,
    ShapeClassifier,
)


def load(path: str | Path) -> Segmenter | PartSegmenter | ShapeClassifier:
    """Read the model that `save` or `fewpoint fit` wrote."""
    types_by_kind = {estimator_type.kind: estimator_type for estimator_type in _ESTIMATOR_TYPES}
    with error_context(path):
        archive = load_archive(path, *types_by_kind)
        return types_by_kind[archive.metadata["kind"]].from_archive(archive)
