from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fewpoint.cli import options
from fewpoint.cli.console import print_json, print_line
from fewpoint.cli.quality_report import describe_cross_validation

if TYPE_CHECKING:
    from fewpoint.io import ReadOptions


@click.command()
@click.argument("examples", nargs=-1, required=True, metavar="[CLASS=]EXAMPLE...")
@click.option("--task", type=click.Choice(["scans", "parts", "classify"]), default="scans", show_default=True)
@options.output("MODEL", "The model file to write.")
@options.method("fused", "seg-nn", "point-nn", "seg-pn", "meta-3dseg")
@options.weights
@options.context
@options.names
@options.features
@options.resolution
@options.read_options
@options.device
@options.seed
@options.as_json
def fit(
    examples: tuple[str, ...],
    task: str,
    output: str,
    force: bool,
    context: tuple[Path, ...],
    names: dict[int, str],
    features: list[str] | None,
    resolution: float | None,
    as_json: bool,
    read_options: "ReadOptions",
    **settings: object,
) -> None:
    """Learn from examples once, and save a model for --model.

    \b
      fewpoint fit room_1.laz room_2.laz --names 2=floor,3=wall -o rooms.model
      fewpoint fit leaf=a.laz wood=b.laz --context plot.laz -o trees.model
      fewpoint fit --task classify shapes/ -o shapes.model
    """
    from fewpoint.pipeline.fitting import ESTIMATOR_TYPES, fit_model_file

    if task == "scans":  # shapes are normalized, and have no voxel size
        settings |= {"resolution": resolution, "features": features}
        read_options = replace(read_options, feature_fields=tuple(features or ()))
    elif features:
        raise click.ClickException(f"--task {task} uses only positions, so it takes no --features.")
    estimator = options.load_or_create_estimator(ESTIMATOR_TYPES[task], None, examples, names, **settings)
    estimate = fit_model_file(estimator, examples, context, read_options, Path(output), force)
    if as_json:
        fields = {"output": output, "classes": estimator.classes_.tolist(), "names": estimator.names_}
        print_json(fields | {"estimate": estimate and estimate.to_json()})
    else:
        for line in describe_cross_validation(estimate, estimator.names_) if estimate else ():
            click.echo(line, err=True)  # scripts read the model's path from standard output
        print_line(output)
