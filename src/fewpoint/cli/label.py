"""The `label` command."""

import signal
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fewpoint.cli import options

if TYPE_CHECKING:
    from fewpoint.io import ReadOptions

DEMO_OUTPUT = "fewpoint-demo.laz"
DEMO_SEED = 2  # stored demo work depends on it


@click.command()
@click.argument("scans", nargs=-1, type=options.PATH)
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    help="The file to export to, or a directory for several tiles. Edits are saved in OUT.labelling.",
)
@click.option("--force", is_flag=True, help="Let Export replace what is at OUT now.")
@click.option("--fresh/--no-fresh", default=None, help="Whether to ignore the labels in the file.")
@click.option("--model", type=options.PATH, help="Start from this model's prediction, and correct it.")
@click.option("--preset", type=click.Choice(["aerial"]), help="Start from this preset's prediction, and correct it.")
@click.option("--scale", type=float, help="Converts the scan to the model's unit, or to metres for a preset.")
@options.names
@options.resolution
@options.read_options
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: any free one]")
@click.option("--browser/--no-browser", default=True, help="Whether to open the page.")
def label(
    scans: tuple[Path, ...],
    output: str | None,
    force: bool,
    fresh: bool | None,
    model: Path | None,
    preset: str | None,
    scale: float | None,
    names: dict[int, str],
    resolution: float | None,
    read_options: "ReadOptions",
    port: int,
    browser: bool,
) -> None:
    """Label a scan, or the tiles of a survey, in the browser: click, see the result, correct it.

    With no file, it opens a generated village. Naming the same scans and output resumes the work, with its options.

    \b
      fewpoint label tile.laz -o labelled.laz
      fewpoint label tiles/ --model town.model -o labelled/
    """
    from fewpoint.annotation.edit_log import StartOptions
    from fewpoint.annotation.launcher import serve_page
    from fewpoint.annotation.workspace import Workspace
    from fewpoint.datasets.synthetic import VILLAGE_CLASS_NAMES, generate_village
    from fewpoint.io import write
    from fewpoint.io.paths import list_input_files, plan_outputs

    if scans and not output:
        raise click.UsageError("Name the output with -o.")
    if model and preset:
        raise click.UsageError("Pass --model or --preset, not both.")
    start_options = StartOptions(
        fresh=fresh,
        names=names or None,
        resolution=resolution,
        model=str(model.absolute()) if model else None,
        preset=preset,
        scale=scale,
        label_field=read_options.label_field,
        columns=read_options.columns,
        unlabelled=read_options.unlabelled,
        up=read_options.up,
    )
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if not scans:
            scans = (Path(stack.enter_context(tempfile.TemporaryDirectory())) / "village.ply",)
            write(scans[0], replace(generate_village(DEMO_SEED), labels=None))
            start_options = replace(start_options, names=names or VILLAGE_CLASS_NAMES, up="z")
        # The edit log decides which existing outputs may be replaced.
        scan_outputs = plan_outputs(list_input_files(scans), output or DEMO_OUTPUT, force=True)
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        serve_page(Workspace(scan_outputs, start_options, force), port, browser, click.echo)
