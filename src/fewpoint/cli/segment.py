from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fewpoint.cli import options
from fewpoint.cli.batch_report import report_outcomes
from fewpoint.cli.quality_report import add_html_report, make_segment_entry, make_segment_report

if TYPE_CHECKING:
    from fewpoint.io import ReadOptions
    from fewpoint.pipeline.batch import BatchOptions
    from fewpoint.pipeline.relabel import RelabelOptions


@click.command()
@click.argument("scans", nargs=-1, required=True)
@click.option(
    "--examples", multiple=True, metavar="[CLASS=]FILE", help="A labelled scan, points of one class, or GIS polygons."
)
@options.model
@click.option(
    "--preset", type=click.Choice(["aerial"]), help="Label an aerial survey with ASPRS classes, with no examples."
)
@options.batch_options
@options.method("fused", "seg-nn", "point-nn", "seg-pn")
@options.weights
@options.context
@options.names
@options.only
@options.codes("--classes", "Assign only these classes. A point that is taken for another keeps its label.")
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), default=0.0, help="A point with less confidence keeps its label."
)
@options.output_field
@options.group_relabel_options
@click.option("--confidence", is_flag=True, help="Add a field with the probability that each label is right.")
@options.report
@options.features
@options.resolution
@click.option("--scale", type=float, help="The factor that converts the scans to the examples' unit.")
@options.read_options
@options.device
@options.seed
@options.as_json
def segment(
    scans: tuple[str, ...],
    examples: tuple[str, ...],
    model: Path | None,
    preset: str | None,
    context: tuple[Path, ...],
    names: dict[int, str],
    confidence: bool,
    report: Path | None,
    scale: float | None,
    as_json: bool,
    batch_options: "BatchOptions",
    relabel_options: "RelabelOptions",
    read_options: "ReadOptions",
    **settings: object,
) -> None:
    """Label scans from examples, a model, or their own few labels.

    \b
      fewpoint segment tiles/ --preset aerial -o classified/
      fewpoint segment rooms/ --examples labelled_room.laz -o labelled/
      fewpoint segment tile.laz --unlabelled 1 --classes 5,6 -o out.laz
      fewpoint segment plot.laz --examples leaf=a.laz --examples wood=b.laz -o out.laz
    """
    from fewpoint.estimators.segmenter import Segmenter
    from fewpoint.pipeline.examples import ExampleSources
    from fewpoint.pipeline.segmentation import SegmentOptions, segment_files

    if preset and model:
        raise click.ClickException("--model is already fitted, so it takes no --preset.")
    segmenter = options.load_or_create_estimator(Segmenter, model, examples, names, **settings)
    read_options = replace(read_options, feature_fields=tuple(segmenter.features or ()))
    sources = ExampleSources.from_arguments(examples, context)
    segment_options = SegmentOptions(relabel_options, confidence, scale, review=report is not None)
    if preset:
        from fewpoint.pipeline.preset import segment_aerial_files

        outcomes = segment_aerial_files(segmenter, scans, sources, segment_options, batch_options, read_options)
    else:
        outcomes = segment_files(segmenter, scans, sources, segment_options, batch_options, read_options, model)
    if report:
        outcomes = add_html_report(
            outcomes, lambda summary: make_segment_entry(summary, segmenter.names_), report, batch_options
        )
    report_outcomes(outcomes, lambda summary: make_segment_report(summary, relabel_options, segmenter.names_), as_json)
