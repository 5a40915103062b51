"""fewpoint parts"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fewpoint.cli import options
from fewpoint.cli.batch_report import make_relabel_report, report_outcomes
from fewpoint.methods.registry import list_methods

if TYPE_CHECKING:
    from fewpoint.io import ReadOptions
    from fewpoint.pipeline.relabel import RelabelOptions

log = logging.getLogger(__name__)


@click.command()
@click.argument("shapes", nargs=-1, required=True)
@click.option("--examples", multiple=True, metavar="FILE", help="A labelled shape, or a directory of them.")
@options.model
@options.output("OUT", "A file for one shape, or a directory.")
@options.method(*list_methods("parts"))
@options.weights
@options.names
@options.only
@options.output_field
@options.group_relabel_options
@options.read_options
@options.device
@options.seed
@options.as_json
def parts(
    shapes: tuple[str, ...],
    examples: tuple[str, ...],
    model: Path | None,
    output: str,
    force: bool,
    names: dict[int, str],
    relabel_options: "RelabelOptions",
    read_options: "ReadOptions",
    as_json: bool,
    **estimator_settings: object,
) -> None:
    """Label the parts of shapes from a few of their kind.

    \b
      fewpoint parts chairs/ --examples chair_1.ply --examples chair_2.ply -o labelled/
    """
    from fewpoint.estimators.part_segmenter import PartSegmenter
    from fewpoint.io.paths import list_input_files, plan_outputs
    from fewpoint.pipeline.parts import label_parts
    from fewpoint.pipeline.shapes import fit_parts

    if not examples and not model:
        raise click.UsageError("expected labelled shapes in --examples, or a --model; got neither.")
    protected_paths = [model] if model else list_input_files(examples)
    output_paths = plan_outputs(list_input_files(shapes), output, force, protected=protected_paths)
    segmenter = options.load_or_create_estimator(PartSegmenter, model, examples, names, **estimator_settings)
    if examples:
        fit_parts(segmenter, examples, read_options)
        read_options = replace(read_options, is_label_field_optional=True)  # only the examples need to have it
    log.info("Parts: %s", segmenter.describe_classes())
    outcomes = label_parts(segmenter, output_paths, read_options, relabel_options)
    report_outcomes(outcomes, lambda summary: make_relabel_report(summary, relabel_options, segmenter.names), as_json)
