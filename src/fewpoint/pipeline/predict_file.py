"""`Segmenter.predict_file`: what `fewpoint segment --model` does, for one file."""

from collections.abc import Iterable
from pathlib import Path

from fewpoint.core.errors import FewpointError
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.io import ReadOptions
from fewpoint.pipeline.batch import BatchOptions
from fewpoint.pipeline.class_lookup import NameSources, resolve_classes
from fewpoint.pipeline.examples import ExampleSources
from fewpoint.pipeline.relabel import RelabelOptions
from fewpoint.pipeline.segmentation import SegmentOptions, segment_files

Classes = int | str | Iterable[int | str]


def predict_file(
    segmenter: Segmenter,
    path: str | Path,
    output: str | Path,
    *,
    force: bool = False,
    only: Classes | None = None,
    classes: Classes | None = None,
    min_confidence: float = 0.0,
    output_field: str | None = None,
    confidence: bool = False,
    scale: float | None = None,
    label_field: str | None = None,
    columns: str | None = None,
    unlabelled: int | str | None = None,
    up: str | None = None,
) -> dict[int, int]:
    """Label `path` with the fitted `segmenter`, and return the output's point count for each code."""
    if Path(path).is_dir():
        raise FewpointError(f"{path}: expected a file, got a directory.")
    if not 0 <= min_confidence <= 1:
        raise FewpointError(f"expected `min_confidence=` to be in 0..1, got {min_confidence}.")
    read_options = ReadOptions(label_field, columns, unlabelled, up)
    sources = NameSources([path], given=segmenter.names_, read_options=read_options)
    replaces_all = isinstance(only, str) and only == "all"
    relabel = RelabelOptions(
        "all" if replaces_all else _resolve(only, sources, "only"),
        _resolve(classes, sources, "classes"),
        min_confidence,
        output_field,
    )
    options = SegmentOptions(relabel, confidence, scale)
    (outcome,) = segment_files(
        segmenter, [path], ExampleSources(), options, BatchOptions(str(output), force), read_options
    )
    if outcome.result is None:
        raise FewpointError(outcome.error)
    return dict(sorted(outcome.result.class_counts.items()))


def _resolve(classes: Classes | None, sources: NameSources, parameter: str) -> tuple[int, ...] | None:
    if classes is None:
        return None
    entries = classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
    return resolve_classes([entry if isinstance(entry, str) else int(entry) for entry in entries], sources, parameter)
