from pathlib import Path
from typing import TYPE_CHECKING

import click

from fewpoint.cli import options
from fewpoint.cli.batch_report import FileReport, report_outcomes
from fewpoint.cli.console import format_class

if TYPE_CHECKING:
    from fewpoint.instances.config import MethodName
    from fewpoint.io import ReadOptions
    from fewpoint.pipeline.batch import BatchOptions
    from fewpoint.pipeline.instances import InstanceSummary


@click.command()
@click.argument("scans", nargs=-1, required=True)
@options.codes("--classes", "The classes to split.", required=True)
@click.option("--examples", "example", type=options.PATH, metavar="FILE", help="A scan whose objects are numbered.")
@click.option("--instance-field", default="instance", metavar="NAME", help="The example's field of object numbers.")
@options.batch_options
@click.option("--table", type=options.PATH, metavar="FILE", help="Write a row for each object, as .csv or .geojson.")
@click.option(
    "--method",
    type=click.Choice(["contact", "convex", "leaves", "stems", "crowns"]),
    help="[default: chosen by the example, or from the points]",
)
@options.names
@click.option(
    "--scale", type=float, help="The factor that converts the scans to metres. [default: from the file, or 1]"
)
@options.read_options
@options.as_json
def instances(
    scans: tuple[str, ...],
    classes: tuple[int, ...],
    example: Path | None,
    instance_field: str,
    table: Path | None,
    method: "MethodName | None",
    names: dict[int, str],
    scale: float | None,
    as_json: bool,
    batch_options: "BatchOptions",
    read_options: "ReadOptions",
) -> None:
    """Split classes into objects, and measure them.

    Adds the field `instance`, which numbers the objects from 1. No label changes.

    \b
      fewpoint instances forest.laz --classes 5 -o trees.laz --table trees.csv
      fewpoint instances rooms/ --classes chair,table --examples numbered.laz -o objects/
    """
    from fewpoint.estimators.instance_segmenter import InstanceSegmenter
    from fewpoint.pipeline.instances import InstanceOptions, split_files

    segmenter = InstanceSegmenter(classes, method=method, scale=scale)
    instance_options = InstanceOptions(example, instance_field, table, names)
    report_outcomes(split_files(segmenter, scans, instance_options, batch_options, read_options), _make_report, as_json)


def _make_report(summary: "InstanceSummary") -> FileReport:
    counts = dict(sorted(summary.object_counts.items()))
    methods = {code: summary.methods[code] for code in counts}
    parts = [f"{summary.point_count:,} points", f"{summary.object_counts.total():,} objects"]
    parts += [f"{format_class(code, summary.names)} ({count:,}, by {methods[code]})" for code, count in counts.items()]
    return FileReport("; ".join(parts), {"points": summary.point_count, "objects": counts, "methods": methods})
