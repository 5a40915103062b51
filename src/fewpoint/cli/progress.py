"""Displays of progress on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

PROGRESS_LINE_INTERVAL = 5  # seconds

Item = TypeVar("Item")


def display_progress_bar(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    """For a terminal. The bars of nested loops are stacked, and each disappears when its loop ends."""
    bars = _get_progress_bars()
    bars.start()
    task_id = bars.add_task(description, total=total)
    try:
        for item in items:
            yield item
            bars.advance(task_id)
    finally:
        bars.remove_task(task_id)
        if not bars.tasks:
            bars.stop()


def display_progress_lines(items: Iterable[Item], description: str, total: int | None) -> Iterator[Item]:
    """For a log file."""
    last_line_time = time.monotonic()
    for count, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_line_time > PROGRESS_LINE_INTERVAL:
            last_line_time = time.monotonic()
            print(f"{description}: {count:,} of {total:,}" if total else f"{description}: {count:,}", file=sys.stderr)


@cache
def _get_progress_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
