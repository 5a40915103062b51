"""Progress of long loops. The library reports it, and an application chooses whether to display it."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, TypeVar

Item = TypeVar("Item")
# Set by the application. Takes the items, a description and their count if known, and yields the same items.
display: Callable[[Iterable[Any], str, int | None], Iterable[Any]] | None = None


def track_progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    if total is None and isinstance(items, Sized):
        total = len(items)
    return iter(display(items, description, total) if display and total != 1 else items)
