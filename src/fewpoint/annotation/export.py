"""Writes the result that the page shows, and a model for other scans."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewpoint.annotation.label_state import (
    BATCH_POINT_COUNT,
    CLASS_ID_COUNT,
    NO_CLASS,
    LabelClass,
    LabelSource,
    create_code_table,
)
from fewpoint.annotation.result import Result
from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.core.parallel import make_slices
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.io import CloudFile
from fewpoint.io.output_schema import plan_output
from fewpoint.scans.scan import Scan
from fewpoint.scans.tiling import TileRunner

MAX_LISTED_TRANSITION_COUNT = 8
MIN_MODEL_CLASS_COUNT = 2


@dataclass(frozen=True)
class Transition:
    source: str
    target: str
    count: int


@dataclass(frozen=True)
class ChangeSummary:
    """The four counts add up to the number of points."""

    unchanged_count: int
    edited_count: int
    predicted_count: int
    unlabelled_count: int
    transitions: list[Transition]


def summarize_changes(result: Result) -> ChangeSummary:
    """Compare the result with the labels in the input."""
    state = result.state
    shape = (2, CLASS_ID_COUNT, CLASS_ID_COUNT)  # whether the label is given; the file's class id; the result's
    counts = np.zeros(shape, np.int64)
    for batch in make_slices(len(state.class_ids), BATCH_POINT_COUNT):
        keys = (state.sources[batch] >= LabelSource.FILE, state.file_class_ids[batch], result.get_class_ids(batch))
        counts += np.bincount(np.ravel_multi_index(keys, shape), minlength=counts.size).reshape(shape)
    is_changed = result.compute_change_table()
    changed_counts = counts * is_changed
    predicted_count, edited_count = changed_counts[:, :, :NO_CLASS].sum(axis=(1, 2)).tolist()
    unchanged_count = int((counts - changed_counts)[:, :, :NO_CLASS].sum())
    transition_counts = changed_counts.sum(axis=0)
    transitions = [
        Transition(
            _describe_class(state.initial_classes.get(source)),
            _describe_class(state.classes.get(target)),
            int(transition_counts[source, target]),
        )
        for source, target in np.argwhere(transition_counts).tolist()
    ]
    transitions.sort(key=lambda transition: -transition.count)
    unlabelled_count = int(counts[:, :, NO_CLASS].sum())
    return ChangeSummary(
        unchanged_count, edited_count, predicted_count, unlabelled_count, transitions[:MAX_LISTED_TRANSITION_COUNT]
    )


def _describe_class(label_class: LabelClass | None) -> str:
    return "no label" if label_class is None else f"{label_class.name} ({label_class.code})"


@dataclass(frozen=True)
class ExportSnapshot:
    """A copy of the result, so that edits can continue during the export."""

    classes: dict[int, LabelClass]
    class_ids: np.ndarray  # (point_count,) as displayed
    example_class_ids: np.ndarray  # (point_count,) what the model learns from

    @classmethod
    def from_result(cls, result: Result) -> "ExportSnapshot":
        state = result.state
        class_ids = result.compute_all_class_ids()
        if result.prediction is not None and result.prediction.initial is not None:
            # Corrections alone show only the hard cases of a few classes.
            return cls(state.classes, class_ids, class_ids)
        return cls(state.classes, class_ids, np.where(state.sources >= LabelSource.FILE, class_ids, np.uint8(NO_CLASS)))

    @property
    def names(self) -> dict[int, str]:
        return {entry.code: entry.name for entry in self.classes.values() if entry.has_name}

    def write_scan(self, file: CloudFile, start: int, path: Path, report_progress: Callable[[float], None]) -> None:
        """Write `file`, whose first point has the index `start` in the scan, with its labels."""
        code_table = create_code_table(self.classes)
        schema = plan_output(file, path, class_codes=code_table[code_table >= 0], names=self.names, log_losses=False)

        def iter_labelled_clouds() -> Iterator[PointCloud]:
            stop = start
            for cloud in file.iter_chunks() if schema.format.is_streamable else [file.read_all()]:
                stop += len(cloud)
                labels = code_table[self.class_ids[stop - len(cloud) : stop]]
                if cloud.labels is not None:  # the page never showed the unusable points, so they lose no label
                    labels = np.where((labels == UNLABELLED) & ~cloud.get_usable_mask(), cloud.labels, labels)
                yield cloud.with_labels(labels)
                report_progress(stop / len(self.class_ids))

        schema.write(iter_labelled_clouds())

    def fit_model(self, scan: Scan, resolution: float | None, runner: TileRunner) -> Segmenter | None:
        """Return None if too few classes have examples."""
        has_examples = np.zeros(CLASS_ID_COUNT, bool)
        for batch in make_slices(len(self.example_class_ids), BATCH_POINT_COUNT):
            has_examples[self.example_class_ids[batch]] = True
        if has_examples[:NO_CLASS].sum() < MIN_MODEL_CLASS_COUNT:
            return None
        code_table = create_code_table(self.classes)
        examples = scan.with_labels(lambda cloud, start: code_table[self.example_class_ids[start : start + len(cloud)]])
        return Segmenter(names=self.names, resolution=resolution).fit_scans([examples], runner)
