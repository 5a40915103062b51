"""fewpoint render"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fewpoint.cli import options
from fewpoint.cli.console import print_line, raise_for_failures
from fewpoint.core.errors import FewpointError

if TYPE_CHECKING:
    from fewpoint.io import ReadOptions


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@options.output("PICTURE.png", "The picture to write, or a directory for a picture of each scan.")
@click.option("--view", type=click.Choice(["both", "top", "oblique"]), default="both", show_default=True)
@click.option("--colour-by", metavar="WHAT", help="labels, colour, intensity, height, or a field such as instance.")
@click.option("--width", type=click.IntRange(200, 8000), default=900, show_default=True, help="Pixels a view.")
@options.names
@options.read_options
def render(
    files: tuple[Path, ...],
    output: str,
    force: bool,
    view: str,
    colour_by: str | None,
    width: int,
    names: dict[int, str],
    read_options: "ReadOptions",
) -> None:
    """Draw scans as PNG files with a legend. Rooms lose their ceiling and near walls."""
    from fewpoint.io import CloudFile
    from fewpoint.io.paths import list_input_files, plan_picture_outputs
    from fewpoint.rendering.figure import save_image
    from fewpoint.rendering.image import CAMERAS
    from fewpoint.rendering.preview import render_file

    outputs = plan_picture_outputs(list_input_files(files), output, force)
    views = list(CAMERAS) if view == "both" else [view]
    failures = []
    for path, picture_path in outputs.items():
        try:
            save_image(render_file(CloudFile(path, read_options), views, colour_by, names, width), picture_path)
        except FewpointError as error:
            failures.append(str(error))
        else:
            print_line(str(picture_path))
    raise_for_failures(failures, len(outputs))
