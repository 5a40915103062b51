from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fewpoint.cli import options
from fewpoint.cli.batch_report import report_outcomes
from fewpoint.cli.quality_report import add_html_report, make_check_entry, make_check_report

if TYPE_CHECKING:
    from fewpoint.io import ReadOptions
    from fewpoint.pipeline.batch import BatchOptions


@click.command()
@click.argument("scans", nargs=-1, required=True)
@click.option("--model", type=options.PATH, help="Compare the labels with this model's, and not with each other.")
@options.batch_options_with_optional_output
@options.report
@options.names
@options.features
@options.resolution
@click.option("--scale", type=float, help="The factor that converts the scans to the unit of the model's examples.")
@options.read_options
@options.seed
@options.as_json
def check(
    scans: tuple[str, ...],
    model: Path | None,
    report: Path | None,
    names: dict[int, str],
    scale: float | None,
    as_json: bool,
    batch_options: "BatchOptions",
    read_options: "ReadOptions",
    **settings: object,
) -> None:
    """Find wrong labels in labelled scans.

    Lists the regions whose labels are most likely wrong. An output has the same labels, and a field `suspect`: the
    probability that each one is wrong.

    \b
      fewpoint check delivered.laz
      fewpoint check tiles/ -o checked/ --report report.html
    """
    from fewpoint.estimators.segmenter import Segmenter
    from fewpoint.pipeline.checking import CheckOptions, check_files

    segmenter = options.load_or_create_estimator(Segmenter, model, (), names, device="cpu", **settings)
    read_options = replace(read_options, feature_fields=tuple(segmenter.features or ()))
    check_options = CheckOptions(scale, review=report is not None)
    outcomes = check_files(segmenter, scans, check_options, batch_options, read_options, model)
    if report:
        outcomes = add_html_report(outcomes, make_check_entry, report, batch_options)
    report_outcomes(outcomes, make_check_report, as_json, writes_outputs=batch_options.output is not None)
