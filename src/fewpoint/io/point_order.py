"""Restoring the correspondence of two files' points, where a format does not keep it."""

from dataclasses import replace

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.io.cloud_file import CloudFile
from fewpoint.io.options import MEMORY_PER_POINT, check_memory
from fewpoint.io.registry import COPC_EXTENSION, get_extension


def align_files(first: CloudFile, second: CloudFile) -> tuple[CloudFile, CloudFile]:
    """Return the files with their points in one order, and with positions, so that their labels can be compared.

    COPC reorders points, so they are then matched by position, in memory. A .label file without its sweep takes the
    other file's positions. Any other files are returned unchanged.
    """
    if len(first) != len(second) or not len(first):
        return first, second
    if "semantic_kitti" in (first.format.name, second.format.name):
        return _borrow_positions(first, second), _borrow_positions(second, first)
    copc_file = next((file for file in (first, second) if get_extension(file.path) == COPC_EXTENSION), None)
    if copc_file is None or all(map(_have_same_positions, first.iter_chunks(), second.iter_chunks())):
        return first, second
    check_memory(MEMORY_PER_POINT * len(first))
    origin = next(copc_file.iter_chunks())
    assert origin.source is not None
    grid = (origin.xyz[0], origin.source.coordinate_step)
    return _sort_by_position(first, *grid), _sort_by_position(second, *grid)


def _have_same_positions(first: PointCloud, second: PointCloud) -> bool:
    return np.array_equal(first.xyz, second.xyz)


def _borrow_positions(file: CloudFile, other: CloudFile) -> CloudFile:
    if file.format.name != "semantic_kitti" or file.read_all().get_finite_mask().any():
        return file
    has_positions = other.read_all().get_finite_mask().any()
    return file.with_cloud(
        replace(file.read_all(), xyz=other.read_all().xyz if has_positions else np.zeros((len(file), 3)))
    )


def _sort_by_position(file: CloudFile, origin: np.ndarray, step: float) -> CloudFile:
    """Sort the points on the COPC file's grid, which absorbs its rounding. Unusable points come last."""
    positions, labels = [], []
    for chunk in file.iter_chunks():
        if chunk.labels is None:
            return file
        is_usable = chunk.get_usable_mask()
        positions.append(np.where(is_usable[:, None], chunk.xyz, np.nan))
        labels.append(np.where(is_usable, chunk.labels, UNLABELLED))
    xyz = np.concatenate(positions)
    order = np.lexsort(np.round((xyz - origin) / step).T)
    source = chunk.source and replace(chunk.source.select_rows(slice(0)), codes=None)  # only its header still applies
    return file.with_cloud(
        PointCloud(xyz[order], labels=np.concatenate(labels)[order], up=chunk.up, units=chunk.units, source=source)
    )
