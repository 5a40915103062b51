"""Detect from their bounds which files are adjoining tiles of one survey.

Tiles that were cut from one cloud meet with a gap of at most about one point spacing, and overlap no other file. Rooms
that are a wall apart, repeat scans, flight strips and buffered tiles do not qualify.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewpoint.core.errors import FewpointError
from fewpoint.core.progress import track_progress
from fewpoint.io import CloudFile

GAP_TOLERANCE = 1.5  # mean point spacings; gridded tiles are exactly one apart
PROBE_FILE_COUNT = 4  # if this many leading files all overlap each other, the remaining files are not opened


class FileExtent(NamedTuple):
    path: Path
    bounds: np.ndarray  # (2, 3) in file coordinates
    point_count: int


class Survey(NamedTuple):
    """A connected group of tiles. If the user declared it, no bounds were read, and it has only its tiles."""

    neighbors: dict[Path, list[Path]]  # each tile, and the tiles that it touches
    min_corner: tuple[float, ...] | None  # in file coordinates


class _Contact(NamedTuple):
    first: int
    second: int
    is_overlap: bool  # otherwise they meet at a face, an edge or a corner


def detect_surveys(paths: Sequence[Path], open_file: Callable[[Path], CloudFile]) -> list[Survey]:
    """Return the groups of at least two adjoining tiles. Only the header of a LAS or LAZ file is read."""
    extents: list[FileExtent] = []
    for path in track_progress(paths, "Bounds") if len(paths) > 1 else ():
        try:
            file = open_file(path)
            extent = FileExtent(path, file.read_bounds(), len(file))
        except FewpointError:
            continue  # the file's own job reports it
        if extent.point_count and np.isfinite(extent.bounds).all():
            extents.append(extent)
            if len(extents) == PROBE_FILE_COUNT and _all_overlap(extents):
                return []
    return group_tiles(extents)


def _all_overlap(extents: Sequence[FileExtent]) -> bool:
    pair_count = len(extents) * (len(extents) - 1) // 2
    return sum(contact.is_overlap for contact in _iter_contacts(extents)) == pair_count


def group_tiles(extents: Sequence[FileExtent]) -> list[Survey]:
    """Return the connected components of the files that touch another and overlap none, in the order of `extents`."""
    overlapping: set[int] = set()
    touching = []
    for contact in _iter_contacts(extents):
        if contact.is_overlap:
            overlapping.update((contact.first, contact.second))
        else:
            touching.append(contact)
    neighbors: dict[int, list[int]] = {}
    for first, second, _ in touching:
        if first not in overlapping and second not in overlapping:
            neighbors.setdefault(first, []).append(second)
            neighbors.setdefault(second, []).append(first)

    surveys = []
    visited: set[int] = set()
    for seed in sorted(neighbors):
        if seed in visited:
            continue
        members = [seed]
        visited.add(seed)
        for member in members:  # a breadth-first search: the list grows during the loop
            members.extend(index for index in neighbors[member] if index not in visited)
            visited.update(neighbors[member])
        neighbor_paths = {
            extents[member].path: [extents[index].path for index in sorted(neighbors[member])]
            for member in sorted(members)
        }
        min_corner = np.min([extents[member].bounds[0] for member in members], axis=0)
        surveys.append(Survey(neighbor_paths, tuple(min_corner.tolist())))
    return surveys


def _iter_contacts(extents: Sequence[FileExtent]) -> Iterator[_Contact]:
    """Yield the pairs of boxes that touch or overlap. Axes are treated alike, since units and up are not known yet."""
    if not extents:
        return
    order = np.argsort([extent.bounds[0, 0] for extent in extents], kind="stable")
    low, high = np.array([extents[index].bounds for index in order]).transpose(1, 0, 2)
    sizes = high - low
    tolerances = GAP_TOLERANCE * sizes / np.sqrt([[extents[index].point_count] for index in order])
    sweep_ends = np.searchsorted(low[:, 0], high[:, 0] + tolerances[:, 0].max(), "right")
    for row, sweep_end in enumerate(sweep_ends):
        others = np.arange(row + 1, sweep_end)
        gaps = np.maximum(low[row], low[others]) - np.minimum(high[row], high[others])
        max_gap = np.maximum(tolerances[row], tolerances[others])
        max_overlap = np.minimum(tolerances[row], tolerances[others])  # a far stray inflates one file's tolerance
        is_contained = -gaps >= np.minimum(sizes[row], sizes[others])
        is_overlap = ((gaps < -max_overlap) | is_contained).all(axis=1)
        for index in np.flatnonzero((gaps <= max_gap).all(axis=1)):
            yield _Contact(int(order[row]), int(order[others[index]]), bool(is_overlap[index]))
