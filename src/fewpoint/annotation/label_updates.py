"""Sends each tab only the displayed labels that have changed since the version that it holds.

A response is little-endian: the int32 label version; an int32 change count for each requested node; then, for each
node, uint16 values. If the count equals the node's point count, these are all its labels. Otherwise they are the
offsets of the changed points, followed by their labels.
"""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

from fewpoint.annotation.label_state import NO_CLASS
from fewpoint.annotation.octree import Octree
from fewpoint.annotation.result import Detail, Result

MAX_CACHED_NODE_COUNT = 1500  # at 6 bytes a point, about 150 MB


@dataclass
class _NodeLabels:
    version: int
    labels: np.ndarray  # (node_point_count,) uint16
    change_versions: np.ndarray  # (node_point_count,) int32: the version at which each label was last seen to change


class LabelUpdates:
    def __init__(self, octree: Octree) -> None:
        self._octree = octree
        self._cache: OrderedDict[tuple[int, Detail], _NodeLabels] = OrderedDict()

    def encode_updates(
        self, result: Result | None, version: int, held_versions: dict[int, int], detail: Detail
    ) -> bytes:
        """`held_versions` maps node indices to the version that the tab holds, or to -1. `result` is at `version`."""
        change_counts, payloads = [], []
        change_table = None if result is None else result.compute_change_table()
        for node_index, held_version in held_versions.items():
            key = (node_index, detail)
            entry = self._cache.pop(key, None)
            if entry is None or entry.version != version:
                point_indices = self._octree.nodes[node_index].point_indices.astype(np.intp)
                if result is None or change_table is None:
                    labels = np.full(len(point_indices), NO_CLASS, np.uint16)
                else:
                    labels = result.encode_labels(point_indices, change_table, detail)
                entry = _update_entry(entry, labels, version)
            self._cache[key] = entry
            offsets = np.flatnonzero(entry.change_versions > held_version)
            is_sparse = 2 * len(offsets) < len(entry.labels)
            change_counts.append(len(offsets) if is_sparse else len(entry.labels))
            payloads += [offsets, entry.labels[offsets]] if is_sparse else [entry.labels]
        while len(self._cache) > MAX_CACHED_NODE_COUNT:
            self._cache.popitem(last=False)
        header = np.array([version, *change_counts], "<i4")
        return b"".join([header.tobytes(), *(payload.astype("<u2").tobytes() for payload in payloads)])


def _update_entry(entry: _NodeLabels | None, labels: np.ndarray, version: int) -> _NodeLabels:
    if entry is None:
        return _NodeLabels(version, labels, np.full(len(labels), version, np.int32))
    entry.change_versions[entry.labels != labels] = version
    return _NodeLabels(version, labels, entry.change_versions)
