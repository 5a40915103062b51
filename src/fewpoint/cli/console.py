"""Messages on standard error, and results on standard output."""

import io
import json
import logging
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

import click

from fewpoint.cli.progress import display_progress_bar, display_progress_lines
from fewpoint.core import progress

_KEYWORD_ARGUMENT = re.compile(r"`(?P<name>[a-z_]+)=(?P<value>[^`]*)`")


def to_command_line_terms(message: str) -> str:
    """Rewrite each Python keyword argument in a message, such as `scale=0.001` in backticks, as its flag."""

    def format_flag(match: re.Match[str]) -> str:
        name = match["name"].replace("_", "-")
        if match["value"] == "False":
            return f"--no-{name}"
        value = "" if match["value"] == "True" else match["value"].strip("'\"")
        return f"--{name} {value}".strip()

    return _KEYWORD_ARGUMENT.sub(format_flag, message)


class _StandardErrorHandler(logging.Handler):
    """Looks up the stream for each record, since a progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(to_command_line_terms(record.getMessage()), file=sys.stderr)


def escape_unencodable_output() -> None:
    """Print an escape sequence for a character that the console's encoding lacks, instead of raising."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # standard error's default


def start_console() -> None:
    logger = logging.getLogger("fewpoint")
    logger.handlers = [_StandardErrorHandler()]
    logger.setLevel(logging.INFO)
    progress.display = display_progress_bar if sys.stderr.isatty() else display_progress_lines


def print_line(text: str = "") -> None:
    """Unlike click.echo, this follows a progress bar's redirection of the stream."""
    print(text, flush=True)


def print_json(result: object) -> None:
    print_line(json.dumps(result, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Align the first column to the left and the others to the right. Floats get one decimal."""
    lines = [list(header), *([_format_cell(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first_cell, *other_cells in lines:
        print_line("  ".join([first_cell.ljust(widths[0]), *map(str.rjust, other_cells, widths[1:])]))


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.1f}"
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def format_class(code: int, names: Mapping[int, str] | None) -> str:
    return "unlabelled" if code < 0 else f"{code} {(names or {}).get(code, '')}".strip()


def format_class_counts(counts: Mapping[int, int], names: Mapping[int, str] | None) -> str:
    return ", ".join(f"{format_class(code, names)} ({count:,})" for code, count in sorted(counts.items()))


def raise_for_failures(failures: Sequence[str], file_count: int) -> None:
    """End a run over `file_count` files with the messages of those that failed, if any did."""
    if failures:
        heading = f"{len(failures)} of {file_count} files failed:\n" if file_count > 1 else ""
        raise click.ClickException(heading + to_command_line_terms("\n".join(failures)))
