"""The options and the output format that the benchmark commands share."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from fewpoint.cli import options
from fewpoint.cli.console import print_json, print_table

EXISTING_PATH = click.Path(exists=True, path_type=Path)

data_argument = click.argument("data", type=EXISTING_PATH)
run_options = options.combine_decorators(options.device, options.seed, options.as_json)


def create_output_option(contents: str) -> options.Decorator:
    """Return the option for a study's `output_directory`, whose help starts with `contents`."""
    return click.option(
        "-o",
        "--output",
        "output_directory",
        type=options.PATH,
        required=True,
        metavar="DIRECTORY",
        help=f"{contents} A second run resumes.",
    )


def print_rows(rows: Iterable[Mapping[str, object]], as_json: bool) -> None:
    """Print rows under the union of their keys."""
    table = list(rows)
    if as_json:
        return print_json(table)
    header = list(dict.fromkeys(key for row in table for key in row))
    print_table(header, ([row.get(key, "") for key in header] for row in table))
