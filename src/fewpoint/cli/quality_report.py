"""Estimates and checks as text, as JSON, and as entries of the HTML report."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fewpoint.cli.batch_report import FileReport, make_relabel_report
from fewpoint.cli.console import format_class, to_command_line_terms

if TYPE_CHECKING:
    from fewpoint.pipeline.batch import BatchOptions
    from fewpoint.pipeline.checking import CheckedFile
    from fewpoint.pipeline.jobs import FileOutcome
    from fewpoint.pipeline.relabel import RelabelOptions
    from fewpoint.pipeline.segmentation import SegmentSummary
    from fewpoint.quality.estimate import QualityEstimate
    from fewpoint.rendering.report import ReportEntry

Result = TypeVar("Result")
Names = Mapping[int, str]

MAX_PRINTED_REGION_COUNT = 5


def describe_estimate(estimate: "QualityEstimate", names: Names) -> list[str]:
    """Return a line with a scan's scores, and then the notes."""
    scores = f"Estimated IoU: {_format_scores(estimate.iou, names)}; mean {estimate.miou:.0f} ({estimate.rating})."
    return [scores, *_list_estimate_notes(estimate, names)]


def describe_cross_validation(estimate: "QualityEstimate", names: Names) -> list[str]:
    """As `describe_estimate`, but with no rating, since the scans to come may be easier or harder."""
    scores = f"Estimated IoU, by cross-validation: {_format_scores(estimate.iou, names)}; mean {estimate.miou:.0f}."
    return ([scores] if estimate.iou else []) + _list_estimate_notes(estimate, names)


def _list_estimate_notes(estimate: "QualityEstimate", names: Names) -> list[str]:
    notes = []
    if estimate.confused:
        pairs = (" and ".join(format_class(code, names) for code in pair) for pair in estimate.confused)
        notes.append(f"Often confused: {'; '.join(pairs)}.")
    if estimate.short_of_examples:
        notes.append(f"Short of examples: {_format_classes(estimate.short_of_examples, names)}.")
    if estimate.unfamiliar_share is not None and estimate.unfamiliar_share >= 0.5:
        positions = " and ".join(map(str, estimate.unfamiliar_positions))
        location = f", most of all near {positions}" if positions else ""
        notes.append(f"Unlike any example: {estimate.unfamiliar_share:.0f} % of the points{location}.")
    return notes


def make_segment_report(summary: "SegmentSummary", options: "RelabelOptions", names: Names) -> FileReport:
    names = {**summary.names, **names}
    text, json_fields = make_relabel_report(summary, options, names)
    lines = describe_estimate(summary.estimate, names) if summary.estimate else []
    estimate = summary.estimate and summary.estimate.to_json()
    return FileReport("\n  ".join([text, *lines]), json_fields | {"estimate": estimate})


def make_segment_entry(summary: "SegmentSummary", names: Names) -> "ReportEntry":
    from fewpoint.rendering.report import SEGMENT_WORDING, ReportEntry

    assert summary.review is not None
    estimate, names = summary.estimate, {**summary.names, **names}
    notes = _list_estimate_notes(estimate, names) if estimate else []
    return ReportEntry(
        SEGMENT_WORDING, names, summary.class_counts, estimate.iou if estimate else {}, notes, summary.review
    )


def make_check_report(checked: "CheckedFile") -> FileReport:
    summary, names = checked.summary, checked.names
    lines = [
        f"{summary.class_counts.total():,} points; {_describe_suspect_count(checked)}",
        f"Agreement (IoU): {_format_scores(summary.iou, names)}; mean {summary.miou:.0f}.",
        *_list_check_notes(checked),
    ]
    for number, region in enumerate(summary.regions[:MAX_PRINTED_REGION_COUNT], 1):
        assert region.likely_code is not None
        label, likely = format_class(region.code, names), format_class(region.likely_code, names)
        finding = f"{region.point_count:,} points of {label} look like {likely}"
        lines.append(f"{number}. At {region.position}: {finding} (suspect {region.score:.2f}).")
    return FileReport("\n  ".join(lines), summary.to_json())


def make_check_entry(checked: "CheckedFile") -> "ReportEntry":
    from fewpoint.rendering.report import CHECK_WORDING, ReportEntry

    assert checked.review is not None
    summary = checked.summary
    notes = _list_check_notes(checked)
    return ReportEntry(CHECK_WORDING, checked.names, summary.class_counts, summary.iou, notes, checked.review)


def _describe_suspect_count(checked: "CheckedFile") -> str:
    suspect_count = checked.summary.suspect_counts.total()
    labelled_count = sum(count for code, count in checked.summary.class_counts.items() if code >= 0)
    return f"{suspect_count:,} labels are suspect ({100 * suspect_count / labelled_count:.2f} %)"


def _list_check_notes(checked: "CheckedFile") -> list[str]:
    codes = checked.summary.unchecked
    return [f"Not checked, for lack of other examples: {_format_classes(codes, checked.names)}."] if codes else []


def _format_scores(scores: Mapping[int, float], names: Names) -> str:
    return ", ".join(f"{format_class(code, names)} = {score:.0f}" for code, score in scores.items())


def _format_classes(codes: Iterable[int], names: Names) -> str:
    return ", ".join(format_class(code, names) for code in codes)


def add_html_report(
    outcomes: Iterator["FileOutcome[Result]"],
    make_entry: Callable[[Result], "ReportEntry"],
    path: Path,
    batch_options: "BatchOptions",
) -> Iterator["FileOutcome[Result]"]:
    """Pass the outcomes through, and write the report after the last. Its path is checked before the first."""
    from fewpoint.rendering.report import ReportBuilder, check_report_path

    check_report_path(path, batch_options.force, batch_options.output)
    builder = ReportBuilder()
    try:
        for outcome in outcomes:
            if outcome.result is not None:
                builder.add_scan(outcome.output_path.name, make_entry(outcome.result))
            else:
                reason = to_command_line_terms(outcome.error or "Its output was up to date, so this run skipped it.")
                builder.add_missing(outcome.input_path.name, reason)
            yield outcome
    finally:
        if isinstance(outcomes, Generator):
            outcomes.close()
    builder.write(path)
