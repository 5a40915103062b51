"""The table of `evaluate` for objects."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from fewpoint.cli.console import format_class, print_line, print_table

if TYPE_CHECKING:
    from fewpoint.pipeline.instance_evaluation import InstanceReport, ObjectScores


def print_instance_report(report: "InstanceReport", names: Mapping[int, str]) -> None:
    rows = [[format_class(code, names), *_list_scores(scores)] for code, scores in report["classes"].items()]
    if len(rows) > 1:
        rows.append(["all", *_list_scores(report)])
    print_line()
    print_table(["Objects", "PQ", "F1", "True", "Predicted", "Matched"], rows)


def _list_scores(scores: "ObjectScores") -> list[object]:
    return [scores["pq"], scores["f1"], scores["true"], scores["predicted"], scores["matched"]]
