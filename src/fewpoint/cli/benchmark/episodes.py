"""The Seg-NN paper's episodes, tables and ablations."""

from pathlib import Path

import click

from fewpoint.cli import options, paper_options
from fewpoint.cli.benchmark.common import create_output_option, data_argument, run_options
from fewpoint.cli.console import print_json, print_table
from fewpoint.methods.registry import list_methods

ROOM_DATASETS = ("s3dis", "scannet")
OBJECT_DATASETS = ("modelnet", "scanobjectnn", "shapenet")

_episode_count_option = click.option(
    "--episodes",
    "count_per_combination",
    type=options.POSITIVE,
    default=100,
    show_default=True,
    help="For each combination of classes.",
)


@click.command("episodes")
@data_argument
@options.dataset(required=True)
@options.episodes
@click.option(
    "--method",
    default=list_methods("blocks")[0],
    show_default=True,
    help=f"{', '.join(list_methods('blocks'))}, or your own as module:function.",
)
@options.weights
@paper_options.paper_forms
@_episode_count_option
@click.option(
    "--pictures", "picture_directory", type=options.PATH, metavar="DIRECTORY", help="Draw a few episodes here."
)
@run_options
def benchmark_episodes(
    data: Path,
    dataset: str,
    fold: int,
    ways: int,
    shots: int,
    protocol: str,
    min_share: float,
    min_points: int,
    method: str,
    weights: Path | None,
    paper_forms: tuple[str, ...],
    count_per_combination: int,
    picture_directory: Path | None,
    device: str,
    seed: int,
    as_json: bool,
) -> None:
    """Score N-way K-shot episodes on S3DIS or ScanNet.

    \b
      fewpoint benchmark episodes s3dis/ --dataset s3dis --fold 0 --ways 2 --shots 1 --method seg-nn
    """
    from fewpoint.benchmarks.episodes import resolve_episode_method, run_episodes
    from fewpoint.datasets.episodes import EpisodeSampler
    from fewpoint.datasets.rooms import get_fold_classes, load_blocks

    episode_method = resolve_episode_method(method, weights, dataset, device, fold, paper_forms)
    classes = get_fold_classes(dataset, fold)
    episodes = EpisodeSampler(load_blocks(data, dataset), classes, ways, shots, protocol, min_share, min_points)
    report = run_episodes(episode_method, episodes, count_per_combination, seed, picture_directory)
    if as_json:
        run_settings = {"method": method, "dataset": dataset, "fold": fold, "seed": seed, "protocol": protocol}
        episode_settings = {"ways": ways, "shots": shots, "min_share": min_share, "min_points": min_points}
        return print_json({**report, **run_settings, **episode_settings, "paper_forms": paper_forms})
    print_table(["Class", "IoU"], report["classes"].items())
    click.echo("\nmIoU {miou:.1f} (95 %: {interval[0]:.1f} to {interval[1]:.1f})".format(**report))
    click.echo("{episodes:,} episodes, {episodes_per_second:.1f} a second".format(**report))
    if report["left_out"]:
        click.echo(f"Left out, for too few blocks: {', '.join(report['left_out'])}")


@click.command("ablations")
@options.combine_decorators(
    *(click.option(f"--{name}", type=options.PATH, metavar="DATA") for name in ROOM_DATASETS + OBJECT_DATASETS)
)
@create_output_option("For results, weights and figures.")
@click.option("--table", "table_names", multiple=True, metavar="NAME", help="Run only these tables.")
@click.option(
    "--method",
    "method_names",
    multiple=True,
    type=click.Choice(list_methods("blocks")),
    help="Run only the rows of these methods.",
)
@click.option(
    "--fold", "folds", multiple=True, type=click.IntRange(0, 1), default=(0, 1), help="Score only this fold's classes."
)
@click.option("--protocol", type=click.Choice(["fair", "published"]), default="fair", show_default=True)
@_episode_count_option
@click.option("--steps", type=options.POSITIVE, default=24_000, show_default=True, help="Of each training of QUEST.")
@paper_options.cached_points
@options.device
def benchmark_ablations(
    output_directory: Path,
    table_names: tuple[str, ...],
    method_names: tuple[str, ...],
    folds: tuple[int, ...],
    protocol: str,
    count_per_combination: int,
    steps: int,
    cached_points: int | None,
    device: str,
    **directories: Path | None,
) -> None:
    """Run the Seg-NN paper's tables and ablations, and print them as Markdown."""
    from fewpoint.benchmarks.ablations import AblationStudy

    rooms, objects = (
        {name: directory for name in names if (directory := directories[name])}
        for names in (ROOM_DATASETS, OBJECT_DATASETS)
    )
    if not rooms and not objects:
        raise click.UsageError("Expected --s3dis, --scannet, --modelnet, --scanobjectnn or --shapenet, got none.")
    study = AblationStudy(
        rooms,
        output_directory,
        protocol,
        count_per_combination,
        steps,
        device,
        cached_points,
        objects,
        method_names,
        folds,
    )
    for section in study.iter_markdown_sections(table_names):
        click.echo(section)
