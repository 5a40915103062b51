from typing import TYPE_CHECKING

import click

from fewpoint.cli import options
from fewpoint.cli.batch_report import make_relabel_report, report_outcomes

if TYPE_CHECKING:
    from fewpoint.io import ReadOptions
    from fewpoint.pipeline.batch import BatchOptions
    from fewpoint.pipeline.relabel import RelabelOptions


@click.command()
@click.argument("scans", nargs=-1, required=True)
@options.batch_options
@click.option("--height", is_flag=True, help="Add the field HeightAboveGround.")
@options.only
@options.codes("--classes", "Assign only these of the codes 1, 2, 7 and 18. Other points keep their labels.")
@options.output_field
@options.group_relabel_options
@click.option(
    "--scale", type=float, help="The factor that converts the scans to metres. [default: from the file, or 1]"
)
@options.read_options
@options.as_json
def ground(
    scans: tuple[str, ...],
    height: bool,
    scale: float | None,
    as_json: bool,
    batch_options: "BatchOptions",
    relabel_options: "RelabelOptions",
    read_options: "ReadOptions",
) -> None:
    """Find ground and noise, with no examples.

    Writes the ASPRS codes 2 (ground), 7 (low noise), 18 (high noise) and 1 (the rest).

    \b
      fewpoint ground tile.laz -o ground.laz
      fewpoint ground tiles/ --height -o normalised/
    """
    from fewpoint.pipeline.ground import GroundTask, classify_ground_files
    from fewpoint.terrain.asprs import CLASS_NAMES

    outcomes = classify_ground_files(scans, GroundTask(relabel_options, height, scale), batch_options, read_options)
    report_outcomes(outcomes, lambda summary: make_relabel_report(summary, relabel_options, CLASS_NAMES), as_json)
