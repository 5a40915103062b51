"""How unlike every cell of an example a cell is: in its shape and surroundings, and in its attributes."""

from collections.abc import Sequence

import numpy as np

from fewpoint.core.linalg import compute_squared_distances
from fewpoint.core.parallel import run_in_chunks
from fewpoint.geometry.columns import Columns
from fewpoint.geometry.groups import compute_group_maxima
from fewpoint.geometry.hashing import hash_positions
from fewpoint.methods.search.cells import Cells
from fewpoint.methods.search.config import CONFIG

_AXIS_STEP = 1 << 20  # a key is an int64: the layer, then 20 bits of x, then 20 bits of y
_KEY_MARGIN = 1 << 10  # keeps the keys of a cell's neighbors in its layer
_ADJACENT_DISTANCE = 1.5
_COUNT_SLACK = 2
_BATCH_SIZE = 512  # cells whose distances to the references fit the CPU cache


def compute_context_novelties(cells: Cells, examples: Sequence[Cells]) -> np.ndarray:
    """Return each cell's distance to the most similar cell of `examples`, in shape, height and surroundings."""
    top = max(example.heights.max() for example in examples)
    references = [_compute_context_features(example, top)[_select_references(example)] for example in examples]
    return _compute_nearest_distances(_compute_context_features(cells, top), np.concatenate(references))


def compute_attribute_novelties(cells: Cells, example: Cells, uses_attributes: np.ndarray) -> np.ndarray:
    """Return each cell's distance to the most similar cell of `example`, in the attributes of the (4,) mask."""
    if not uses_attributes.any():
        return np.zeros(len(cells))
    attributes, example_attributes = (
        (source.attributes / CONFIG.cell_attributes)[:, uses_attributes].astype(np.float32)
        for source in (cells, example)
    )
    distances = _compute_nearest_distances(attributes, example_attributes[_select_references(example)])
    return np.minimum(distances, CONFIG.max_attribute_novelty)


def _select_references(example: Cells) -> np.ndarray:
    return np.argsort(hash_positions(np.floor(example.xyz)), kind="stable")[: CONFIG.reference_count]


def _compute_context_features(cells: Cells, top: float) -> np.ndarray:
    """Return (cell_count, feature_count) features, in units of their tolerances. `top` is the examples' height."""
    layers = (cells.heights / max(top / CONFIG.layer_count, CONFIG.min_layer_thickness)).astype(np.int64)
    disk_counts = count_layer_neighbors(cells.xyz, layers, CONFIG.ring_radii)
    ring_counts = np.diff(disk_counts, axis=1, prepend=0)
    features = [
        cells.shapes / CONFIG.cell_shape,
        np.log(ring_counts + _COUNT_SLACK) / CONFIG.ring_count,
        np.minimum(cells.heights / top, CONFIG.max_context_height) / CONFIG.cell_height,
        np.minimum(_compute_local_tops(cells) / top, CONFIG.max_context_height) / CONFIG.cell_height,
    ]
    return np.column_stack(features).astype(np.float32)


def count_layer_neighbors(xyz: np.ndarray, layers: np.ndarray, radii: tuple[int, ...]) -> np.ndarray:
    """Return (cell_count, len(radii)) counts of the occupied columns in each cell's layer, within each radius."""
    x, y = (np.floor(values).astype(np.int64) for values in xyz.T[:2])
    keys = (layers * _AXIS_STEP + x - x.min() + _KEY_MARGIN) * _AXIS_STEP + y - y.min() + _KEY_MARGIN
    keys, key_index = np.unique(keys, return_inverse=True)
    counts = np.zeros((len(radii), len(keys)), np.int64)
    for radius_counts, radius in zip(counts, radii, strict=True):
        for dx in range(-radius, radius + 1):
            centers, max_dy = keys + dx * _AXIS_STEP, int(np.sqrt(radius**2 - dx**2))
            radius_counts += np.searchsorted(keys, centers + max_dy, "right") - np.searchsorted(keys, centers - max_dy)
    return counts.T[key_index]


def _compute_local_tops(cells: Cells) -> np.ndarray:
    """Return the greatest height in each cell's column and the adjacent ones."""
    columns = Columns.from_positions(cells.xyz)
    tops = compute_group_maxima(columns.column_index, cells.heights)
    _, sources, targets = columns.connect(_ADJACENT_DISTANCE)
    local_tops = tops.copy()
    np.maximum.at(local_tops, sources, tops[targets])
    np.maximum.at(local_tops, targets, tops[sources])
    return local_tops[columns.column_index]


def _compute_nearest_distances(rows: np.ndarray, references: np.ndarray) -> np.ndarray:
    squared_distances, center = np.empty(len(rows)), references.mean(axis=0)
    centered_references = references - center

    def fill_batch(start: int, stop: int) -> None:
        squared_distances[start:stop] = compute_squared_distances(centered_references, rows[start:stop] - center).min(0)

    run_in_chunks(fill_batch, len(rows), step=_BATCH_SIZE)
    return np.sqrt(squared_distances.clip(0))
