"""The summary of a run over files: a line for each output, or one JSON list."""

from collections.abc import Callable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from fewpoint.cli.console import format_class_counts, print_json, print_line, raise_for_failures, to_command_line_terms

if TYPE_CHECKING:
    from fewpoint.pipeline.jobs import FileOutcome
    from fewpoint.pipeline.relabel import RelabelOptions, RelabelSummary

Result = TypeVar("Result")


class FileReport(NamedTuple):
    text: str  # follows the output's path
    json_fields: dict[str, object]


def report_outcomes(
    outcomes: Iterable["FileOutcome[Result]"],
    make_report: Callable[[Result], FileReport],
    as_json: bool,
    writes_outputs: bool = True,
) -> None:
    """Print each result as it arrives, or all as JSON at the end. Then raise if any file failed."""
    try:
        _print_outcomes(outcomes, make_report, as_json, writes_outputs)
    finally:
        if isinstance(outcomes, Generator):
            outcomes.close()  # removes the run's scratch files if printing was interrupted


def _print_outcomes(
    outcomes: Iterable["FileOutcome[Result]"],
    make_report: Callable[[Result], FileReport],
    as_json: bool,
    writes_outputs: bool,
) -> None:
    entries = []
    failures = []
    for outcome in outcomes:
        output = str(outcome.output_path) if writes_outputs else None
        entry: dict[str, object] = {"file": str(outcome.input_path), "output": output}
        if outcome.error:
            failures.append(outcome.error)
            entry |= {"status": "failed", "error": to_command_line_terms(outcome.error)}
        elif outcome.result is None:
            entry |= {"status": "skipped"}
        else:
            report = make_report(outcome.result)
            entry |= {"status": "written" if writes_outputs else "read", **report.json_fields}
            if not as_json:
                print_line(f"{outcome.output_path}: {report.text}")
        entries.append(entry)
    if as_json:
        print_json(sorted(entries, key=lambda entry: str(entry["file"])))
    raise_for_failures(failures, len(entries))


def make_relabel_report(
    summary: "RelabelSummary", options: "RelabelOptions", names: Mapping[int, str] | None = None
) -> FileReport:
    parts = [
        f"{summary.point_count:,} points",
        f"{summary.changed_count:,} existing labels {'differ' if options.output_field else 'changed'}",
        format_class_counts(summary.class_counts, names),
    ]
    lines = ["; ".join(parts)]
    if summary.protected_counts:
        kept = format_class_counts(summary.protected_counts, names)
        lines.append(f"Kept {kept}, which this run does not assign; --only all replaces them.")
    if summary.rejected_count:
        filters = {"--classes": options.classes, "--min-confidence": options.min_confidence}
        flags = " and ".join(flag for flag, value in filters.items() if value)
        lines.append(f"{flags} rejected the prediction for {summary.rejected_count:,} points.")
    json_fields: dict[str, object] = {
        "points": summary.point_count,
        "changed": summary.changed_count,
        "rejected": summary.rejected_count,
        "labels": dict(sorted(summary.class_counts.items())),
        "kept": dict(sorted(summary.protected_counts.items())),
    }
    return FileReport("\n  ".join(lines), json_fields)
