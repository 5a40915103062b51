"""fewpoint demo"""

from pathlib import Path

import click

from fewpoint.cli import options


@click.command()
@click.option(
    "-o",
    "--output",
    "output_directory",
    type=options.PATH,
    default="fewpoint-demo",
    show_default=True,
    metavar="DIRECTORY",
)
@click.option("--force", is_flag=True, help="Replace files of the same names that an earlier demo did not write.")
def demo(output_directory: Path, force: bool) -> None:
    """Learn from a few labels in one made-up village, and label another."""
    from fewpoint.rendering.demo import run_demo

    click.echo(run_demo(output_directory, force))
