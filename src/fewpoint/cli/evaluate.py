import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fewpoint.cli import options
from fewpoint.cli.console import format_class, print_json, print_line, print_table
from fewpoint.cli.instance_report import print_instance_report

if TYPE_CHECKING:
    from fewpoint.core.metrics import EvaluationReport
    from fewpoint.io import ReadOptions

log = logging.getLogger(__name__)

MAX_PRINTED_CONFUSION_COUNT = 10
_EMPTY_REPORT: dict[str, object] = {"miou": None, "accuracy": None, "points": 0, "classes": {}, "confusions": []}


@click.command()
@click.argument("predicted", type=options.PATH)
@click.argument("truth", type=options.PATH)
@click.option("--predicted-field", metavar="NAME", help="The field of the predicted labels, if it is not the truth's.")
@click.option(
    "--examples", multiple=True, metavar="[CLASS=]FILE", help="Leave out the points that are labelled in this file."
)
@click.option("--include-examples", is_flag=True, help="Score the examples' points too.")
@options.names
@options.read_options
@options.as_json
def evaluate(
    predicted: Path,
    truth: Path,
    predicted_field: str | None,
    examples: tuple[str, ...],
    include_examples: bool,
    names: dict[int, str],
    read_options: "ReadOptions",
    as_json: bool,
) -> None:
    """Score labels against true ones, in percent.

    Give two files with the same points in the same order, or two directories whose files share names. Points with no
    true label are not scored, nor are those whose labels `segment` was given.
    """
    from fewpoint.pipeline.evaluation import check_truths_exist, compare_files, pair_files
    from fewpoint.pipeline.examples import ExampleSources
    from fewpoint.pipeline.instance_evaluation import compare_instance_files

    if examples and include_examples:
        raise click.ClickException("--include-examples scores every point, so it takes no --examples.")
    read_options = replace(read_options, are_positions_optional=True)
    pairing = pair_files(predicted, truth)
    predicted_options = replace(read_options, label_field=predicted_field or read_options.label_field)
    example_files = ExampleSources.from_arguments(examples).files
    confusion, excluded_count, names = compare_files(
        pairing, predicted_options, read_options, names, example_files, include_examples
    )
    report = confusion.compute_report(names) if confusion.counts or not excluded_count else None
    if report is None:
        log.warning(
            "There is no score: all %s points with a true label were examples, or copies of existing labels. "
            "`fewpoint segment` prints an estimate that needs no truth.",
            f"{excluded_count:,}",
        )
    elif excluded_count:
        log.info("Not scored: %s points that were examples, or copies of existing labels.", f"{excluded_count:,}")
    objects = compare_instance_files(pairing.pairs, predicted_options, read_options)
    if as_json:
        unpaired = [str(path) for path in pairing.without_truth + pairing.without_prediction]
        print_json(
            {
                **(report or _EMPTY_REPORT),
                **({"instances": objects} if objects else {}),
                "excluded": excluded_count,
                "unpaired": unpaired,
            }
        )
    elif report:
        _print_report(report, names)
    if objects and not as_json:
        print_instance_report(objects, names)
    check_truths_exist(pairing)


def _print_report(report: "EvaluationReport", names: dict[int, str]) -> None:
    class_rows = [
        [format_class(code, names), scores["iou"], scores["precision"], scores["recall"], scores["points"]]
        for code, scores in report["classes"].items()
    ]
    print_table(["Class", "IoU", "Precision", "Recall", "Points"], class_rows)
    print_line(f"\nmIoU {report['miou']:.1f}, accuracy {report['accuracy']:.1f}")
    confusion_rows = [
        [format_class(entry["truth"], names), format_class(entry["predicted"], names), entry["points"]]
        for entry in report["confusions"][:MAX_PRINTED_CONFUSION_COUNT]
    ]
    if confusion_rows:
        print_line()
        print_table(["True class", "Taken for", "Points"], confusion_rows)
