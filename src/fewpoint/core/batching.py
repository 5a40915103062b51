"""Batches from an iterable of unknown length."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def iter_batches(items: Iterable[Item], batch_size: int) -> Iterator[list[Item]]:
    """Yield lists of `batch_size` items, of which the last may be shorter, as `itertools.batched` of Python 3.12."""
    remaining = iter(items)
    while batch := list(itertools.islice(remaining, batch_size)):
        yield batch
