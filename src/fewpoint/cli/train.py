"""`fewpoint train`: Seg-PN and Meta-3DSeg."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fewpoint.cli import options, paper_options
from fewpoint.core.errors import require_extra

if TYPE_CHECKING:
    from fewpoint.io import ReadOptions

_steps_option = click.option("--steps", type=options.POSITIVE, help="The number of training steps.")
_output_option = options.output("WEIGHTS", "The weights to write. WEIGHTS.checkpoint holds the run until it ends.")


@click.group()
def train() -> None:
    """Train Seg-PN or Meta-3DSeg. The same command resumes an interrupted run."""


@train.command("seg-pn")
@click.argument("data", nargs=-1, required=True, type=options.PATH)
@_output_option
@options.dataset(required=False)
@click.option(
    "--head",
    type=click.Choice(["correction", "quest"]),
    default="correction",
    show_default=True,
    help="A learned correction to Seg-NN, or the paper's QUEST.",
)
@paper_options.paper_forms
@paper_options.cached_points
@options.episodes
@_steps_option
@options.read_options
@options.device
@options.seed
def run_seg_pn_training(
    data: tuple[Path, ...],
    output: str,
    force: bool,
    dataset: str | None,
    fold: int | None,
    head: str,
    paper_forms: tuple[str, ...],
    cached_points: int | None,
    steps: int | None,
    read_options: "ReadOptions",
    device: str,
    seed: int,
    **episode_options: Any,
) -> None:
    """Train on a data set's training classes, or on your own labelled scans.

    \b
      fewpoint train seg-pn s3dis/ --dataset s3dis --fold 0 -o fold_0.weights
      fewpoint train seg-pn labelled_rooms/ -o rooms.weights
    """
    from fewpoint.datasets.rooms import DATASETS, get_fold_classes, load_blocks
    from fewpoint.datasets.scan_blocks import load_scan_blocks
    from fewpoint.io.paths import check_output, list_input_files

    if (dataset is None) != (fold is None):
        raise click.UsageError("Expected both --dataset and --fold, or neither.")
    if head != "quest" and (paper_forms or cached_points):
        raise click.UsageError(f"--paper-form and --cached-points apply only to --head quest, got --head {head}.")
    check_output(Path(output), force)
    with require_extra("torch"):
        from fewpoint.networks.seg_pn import SegPNConfig
        from fewpoint.training.seg_pn import train_seg_pn

    config = SegPNConfig(head).with_paper_forms(paper_forms)
    if dataset is None or fold is None:
        blocks, classes = load_scan_blocks(list_input_files(data), read_options)
    else:
        blocks = [block for directory in data for block in load_blocks(directory, dataset)]
        classes = get_fold_classes(dataset, 1 - fold)  # `fold` has the test classes
        if head == "correction":  # QUEST's encoder is the same for every data set
            config = SegPNConfig(head, encoder=dict(DATASETS[dataset].encoder_options))
    score = train_seg_pn(blocks, classes, Path(output), config, steps, seed, device, cached_points, **episode_options)
    click.echo(f"{output}: validation mIoU {score:.1f}, on training classes")


@train.command("meta-3dseg")
@click.argument("data", type=options.PATH)
@_output_option
@click.option(
    "--setting",
    type=click.Choice(["A", "B", "C", "D"], case_sensitive=False),
    default="D",
    show_default=True,
    help="A: pre-training. B: learned means. C: and deviations. D: and point scores.",
)
@paper_options.preset
@click.option("--leave-out", multiple=True, metavar="CATEGORY", help="A category not to train on.")
@click.option("--ways", type=options.POSITIVE, default=1, show_default=True, help="Categories a task.")
@click.option(
    "--shots", type=options.POSITIVE, default=10, show_default=True, help="The most examples a category in a task."
)
@_steps_option
@options.device
@options.seed
def run_meta_3dseg_training(
    data: Path,
    output: str,
    force: bool,
    setting: str,
    preset: str,
    leave_out: tuple[str, ...],
    ways: int,
    shots: int,
    steps: int | None,
    device: str,
    seed: int,
) -> None:
    """Train on labelled shapes: a directory for each category, or ShapeNetPart.

    \b
      fewpoint train meta-3dseg shapes/ --preset small --leave-out airplane -o parts.weights
    """
    from fewpoint.datasets.shapes import list_part_categories
    from fewpoint.io.paths import check_output

    check_output(Path(output), force)
    with require_extra("torch"):
        from fewpoint.training.meta_3dseg import train_meta_3dseg

    categories = list_part_categories(data, leave_out=leave_out)
    score = train_meta_3dseg(categories, Path(output), setting, preset, ways, shots, steps, seed, device)
    click.echo(f"{output}: validation mIoU {score:.1f}, on training categories")
