"""The relabeling rule: a label is replaced only by a run that could have assigned it. All functions are pure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud, count_codes
from fewpoint.core.errors import FewpointError

ASPRS_UNCLASSIFIED = 1
_MAX_LISTED_CODE_COUNT = 12

ClassCodes = Sequence[int] | np.ndarray


@dataclass(frozen=True)
class RelabelOptions:
    """Which labels a run may replace, with what, and in which field.

    only: None replaces unlabelled points, LAS code 1 and the codes that the run can assign. "all" replaces any label.
        Codes replace exactly the points that have one of them.
    classes: the predictions to accept. A point that is predicted as another class keeps its label.
    min_confidence: a point that is predicted with less confidence, in 0..1, keeps its label.
    output_field: a new field for the result. No label is lost then, so every point is predicted unless `only` has
        codes, and a rejected prediction is stored as unlabelled, where it cannot be taken for the run's own.
    """

    only: tuple[int, ...] | Literal["all"] | None = None
    classes: tuple[int, ...] | None = None
    min_confidence: float = 0.0
    output_field: str | None = None


@dataclass
class RelabelSummary:
    """Point counts, which add up over the chunks of a file."""

    class_counts: Counter[int] = field(default_factory=Counter)  # of the result
    protected_counts: Counter[int] = field(default_factory=Counter)  # labels that stay, as the run cannot assign them
    changed_count: int = 0  # points that had a label, and now have another
    rejected_count: int = 0  # points whose prediction `classes` or `min_confidence` rejected

    @property
    def point_count(self) -> int:
        return self.class_counts.total()

    def add(self, other: "RelabelSummary") -> None:
        self.class_counts.update(other.class_counts)
        self.protected_counts.update(other.protected_counts)
        self.changed_count += other.changed_count
        self.rejected_count += other.rejected_count


class RelabelResult(NamedTuple):
    labels: np.ndarray  # (point_count,) int32
    summary: RelabelSummary


def get_assignable_codes(class_codes: ClassCodes, options: RelabelOptions) -> np.ndarray:
    """Return those of a run's `class_codes` that `options.classes` allows. Raise if it lists any other code."""
    codes = np.asarray(class_codes)
    if options.classes is None:
        return codes
    if unknown_codes := set(options.classes) - set(codes.tolist()):
        raise FewpointError(
            f"expected `classes=` to be among the codes {format_codes(codes.tolist())}, "
            f"got {format_codes(unknown_codes)}."
        )
    return codes[np.isin(codes, options.classes)]


def get_replaceable_mask(cloud: PointCloud, class_codes: ClassCodes, options: RelabelOptions) -> np.ndarray:
    """Return a (point_count,) mask of the points whose label a run that predicts `class_codes` may replace."""
    labels = get_existing_labels(cloud)
    if isinstance(options.only, tuple):
        return np.isin(labels, options.only) | np.isin(_get_stored_codes(cloud), options.only)
    if options.only == "all" or options.output_field or _has_placeholder_labels(cloud):
        return np.ones(len(cloud), bool)
    replaceable_codes = get_assignable_codes(class_codes, options).tolist()
    if cloud.source and cloud.source.has_asprs_codes:
        replaceable_codes.append(ASPRS_UNCLASSIFIED)
    return (labels < 0) | np.isin(labels, replaceable_codes)


def relabel_points(
    cloud: PointCloud,
    predicted: np.ndarray,
    class_codes: ClassCodes,
    options: RelabelOptions,
    confidence: np.ndarray | None = None,
) -> RelabelResult:
    """Merge a prediction into the labels of `cloud`.

    predicted: (point_count,) each point's best class among `class_codes`; negative where there is no prediction.
    confidence: (point_count,) in 0..1. Without it, `options.min_confidence` has no effect.
    """
    existing = get_existing_labels(cloud)
    is_replaceable = get_replaceable_mask(cloud, class_codes, options)
    is_predicted = is_replaceable & (predicted >= 0)
    is_accepted = is_predicted
    if options.classes is not None:
        is_accepted = is_accepted & np.isin(predicted, options.classes)
    if confidence is not None:
        is_accepted = is_accepted & (confidence >= options.min_confidence)
    fallback = np.where(is_replaceable, np.int32(UNLABELLED), existing) if options.output_field else existing
    labels = np.where(is_accepted, predicted.astype(np.int32, copy=False), fallback)
    is_changed = is_accepted & (existing >= 0) & (labels != existing)
    summary = RelabelSummary(
        class_counts=Counter(count_codes(labels)),
        protected_counts=Counter(count_codes(existing[~is_replaceable]) if options.only is None else {}),
        changed_count=0 if _has_placeholder_labels(cloud) else int(np.count_nonzero(is_changed)),
        rejected_count=int(np.count_nonzero(is_predicted) - np.count_nonzero(is_accepted)),
    )
    return RelabelResult(labels, summary)


def check_any_replaceable(clouds: Iterable[PointCloud], class_codes: ClassCodes, options: RelabelOptions) -> None:
    """Raise if the run may change no point of `clouds`. They are consumed only up to the first one that it may."""
    stored_codes: set[int] = set()
    for cloud in clouds:
        if get_replaceable_mask(cloud, class_codes, options).any():
            return
        stored_codes.update(count_codes(_get_stored_codes(cloud)))
    if not stored_codes:
        return
    if options.only is not None:
        raise FewpointError(
            f"no label may change: `only=` selects none of the points, whose codes are {format_codes(stored_codes)}. "
            "Pass some of these codes, or `only='all'`."
        )
    assignable_codes = get_assignable_codes(class_codes, options).tolist()
    raise FewpointError(
        f"no label may change: the points have the codes {format_codes(stored_codes)}, and this run assigns "
        f"{format_codes(assignable_codes)}. Pass `only='all'` to replace them, or `output_field='guess'` to keep both."
    )


def get_existing_labels(cloud: PointCloud) -> np.ndarray:
    """Return (point_count,) labels, all unlabelled if the cloud has none."""
    return np.broadcast_to(np.int32(UNLABELLED), len(cloud)) if cloud.labels is None else cloud.labels


def _has_placeholder_labels(cloud: PointCloud) -> bool:
    """Return whether every label is 0, as programs write an empty field. A LAS cloud may be one chunk of many."""
    if cloud.source and (cloud.source.format == "las" or cloud.source.unlabelled == "none"):
        return False
    return cloud.labels is not None and not cloud.labels.any()


def _get_stored_codes(cloud: PointCloud) -> np.ndarray:
    """Return the labels as the file stores them, before any code is taken as unlabelled."""
    return get_existing_labels(cloud) if cloud.source is None or cloud.source.codes is None else cloud.source.codes


def format_codes(codes: Iterable[int]) -> str:
    sorted_codes = sorted(codes)
    text = ", ".join(map(str, sorted_codes[:_MAX_LISTED_CODE_COUNT])) or "none"
    hidden_count = len(sorted_codes) - _MAX_LISTED_CODE_COUNT
    return f"{text} and {hidden_count} more" if hidden_count > 0 else text
