"""Scores of part segmentation and of shape classification."""

from pathlib import Path

import click

from fewpoint.cli import options, paper_options
from fewpoint.cli.benchmark.common import create_output_option, data_argument, print_rows, run_options
from fewpoint.cli.console import print_json, print_table
from fewpoint.methods.registry import list_methods

META_SETTINGS = ("A", "B", "C", "D", "fused")
POINT_COUNT = 2048  # per shape


@click.command("parts")
@data_argument
@click.option(
    "--shots",
    default="10",
    show_default=True,
    metavar="K|all",
    help="Examples a category, or the whole training split.",
)
@click.option(
    "--points", "point_count", type=options.POSITIVE, default=POINT_COUNT, show_default=True, help="Points a shape."
)
@options.method(*list_methods("parts"))
@options.weights
@click.option("--category", "category_names", multiple=True, help="Score only these categories.")
@click.option(
    "--support-seed", type=click.IntRange(0), help="Draw the examples at random. [default: the first training shapes]"
)
@run_options
def benchmark_parts(
    data: Path,
    shots: str,
    point_count: int,
    method: str | None,
    weights: Path | None,
    category_names: tuple[str, ...],
    support_seed: int | None,
    device: str,
    seed: int,
    as_json: bool,
) -> None:
    """Score part segmentation: a directory for each category, or ShapeNetPart."""
    from fewpoint.benchmarks.shapes import score_parts
    from fewpoint.datasets.shapes import list_part_categories
    from fewpoint.estimators.part_segmenter import PartSegmenter

    shot_count = None if shots == "all" else options.POSITIVE(shots)
    model = PartSegmenter(method or list_methods("parts")[0], weights=weights, device=device, seed=seed)
    report = score_parts(model, list_part_categories(data, category_names), shot_count, point_count, support_seed)
    if as_json:
        return print_json(report)
    print_table(
        ["Category", "mIoU", "Accuracy", "Shapes"],
        ([name, row["miou"], row["accuracy"], row["shapes"]] for name, row in report["categories"].items()),
    )
    click.echo("\nmIoU {miou:.1f} ({instance_miou:.1f} over shapes), accuracy {accuracy:.1f}".format(**report))
    click.echo(f"{report['shapes_per_second']:.1f} shapes a second")


@click.command("meta")
@data_argument
@click.option(
    "--leave-out", multiple=True, required=True, metavar="CATEGORY", help="A category to score, and not to train on."
)
@create_output_option("For the weights.")
@paper_options.preset
@click.option("--steps", type=options.POSITIVE, help="Of each training.")
@click.option(
    "--setting",
    "settings",
    multiple=True,
    type=click.Choice(META_SETTINGS, case_sensitive=False),
    default=META_SETTINGS,
    help="Score only these. [default: all]",
)
@click.option(
    "--shots",
    "shot_counts",
    multiple=True,
    type=options.POSITIVE,
    default=(1, 5, 10),
    show_default=True,
    help="Examples a category.",
)
@click.option(
    "--points",
    "point_counts",
    multiple=True,
    type=options.POSITIVE,
    default=(POINT_COUNT,),
    show_default=True,
    help="Points a shape.",
)
@click.option("--category", "category_names", multiple=True, help="Score only these of the categories left out.")
@click.option(
    "--draws",
    "draw_count",
    type=options.POSITIVE,
    help="Average over this many random draws of examples. [default: take the first training shapes]",
)
@options.device
@options.as_json
def benchmark_meta(
    data: Path,
    leave_out: tuple[str, ...],
    output_directory: Path,
    preset: str,
    steps: int | None,
    settings: tuple[str, ...],
    shot_counts: tuple[int, ...],
    point_counts: tuple[int, ...],
    category_names: tuple[str, ...],
    draw_count: int | None,
    device: str,
    as_json: bool,
) -> None:
    """Train and score Meta-3DSeg's settings A to D beside fused, for each number of shots and of points."""
    from fewpoint.benchmarks.meta_3dseg import Meta3DSegStudy

    study = Meta3DSegStudy(data, leave_out, output_directory, preset, steps, device)
    print_rows(study.iter_rows(settings, shot_counts, point_counts, category_names, draw_count), as_json)


@click.command("classify")
@data_argument
@click.option("--ways", type=click.IntRange(2), help="Classes an episode. [default: no episodes, but the whole sets]")
@click.option("--shots", type=options.POSITIVE, help="Examples a class in an episode.")
@click.option("--episodes", "episode_count", type=options.POSITIVE, default=10, show_default=True)
@options.method(*list_methods("classify"))
@run_options
def benchmark_classification(
    data: Path,
    ways: int | None,
    shots: int | None,
    episode_count: int,
    method: str | None,
    device: str,
    seed: int,
    as_json: bool,
) -> None:
    """Score shape classification: ModelNet's HDF5 or OFF folders, or ScanObjectNN's HDF5."""
    from fewpoint.benchmarks.shapes import score_classes
    from fewpoint.datasets.shape_classes import load_class_splits
    from fewpoint.estimators.shape_classifier import ShapeClassifier

    if (ways is None) != (shots is None):
        raise click.UsageError("Expected both --ways and --shots, or neither.")
    model = ShapeClassifier(method or list_methods("classify")[0], device=device, seed=seed)
    report = score_classes(model, *load_class_splits(data), ways, shots, episode_count)
    if as_json:
        return print_json(report)
    print_table(["Class", "Accuracy"], report["classes"].items())
    deviation = f" ± {report['deviation']:.1f} between episodes" if ways else ""
    click.echo(f"\nAccuracy {report['accuracy']:.1f}{deviation}; {report['shapes_per_second']:.0f} shapes a second")
