"""Align proposals with an example over rotations about the vertical and shifts, by a chamfer distance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewpoint.core.jit import kernel
from fewpoint.core.parallel import run_in_chunks
from fewpoint.geometry.edges import query_neighbors
from fewpoint.geometry.groups import average_rows
from fewpoint.geometry.hashing import hash_positions
from fewpoint.methods.search.cells import NORMAL_Z, Cells
from fewpoint.methods.search.config import CONFIG

_TILT_BOUNDS = (0.35, 0.75)  # of the normal's z: upright, sloping and level cells
_TILT_CENTERS = (0.15, 0.55, 0.92)
_X, _Y, _HEIGHT, _TILT = range(4)  # the columns of a sample
_FORWARD, _BACKWARD = range(2)  # the columns of the result
_BATCH_SIZE = 256


@kernel
def _align_samples(
    start: int,
    stop: int,
    samples: np.ndarray,
    distances: np.ndarray,
    references: np.ndarray,
    angles: np.ndarray,
    shifts: np.ndarray,
    max_distance: float,
    out: np.ndarray,
) -> None:
    """`samples` is (object_count, sample_count, 4). `Aligner` has the other layouts. Fill `out` (object_count, 2)."""
    sample_count = samples.shape[1]
    _, x_size, y_size, z_size = distances.shape
    rotated = np.empty((sample_count, 2))
    aligned = np.empty((sample_count, 2))
    for index in range(start, stop):
        sample = samples[index]
        best_sum = np.inf
        for angle in angles:
            cosine, sine = np.cos(angle), np.sin(angle)
            for i in range(sample_count):
                rotated[i, _X] = cosine * sample[i, _X] - sine * sample[i, _Y]
                rotated[i, _Y] = sine * sample[i, _X] + cosine * sample[i, _Y]
            for shift in range(len(shifts)):
                total = 0.0
                for i in range(sample_count):
                    x = min(max(int(rotated[i, _X] + shifts[shift, _X] + x_size / 2), 0), x_size - 1)
                    y = min(max(int(rotated[i, _Y] + shifts[shift, _Y] + y_size / 2), 0), y_size - 1)
                    total += distances[int(sample[i, _TILT]), x, y, min(int(sample[i, _HEIGHT]), z_size - 1)]
                    if total >= best_sum:
                        break
                if total < best_sum:
                    best_sum = total
                    for i in range(sample_count):
                        aligned[i, _X] = rotated[i, _X] + shifts[shift, _X]
                        aligned[i, _Y] = rotated[i, _Y] + shifts[shift, _Y]
        out[index, _FORWARD] = best_sum / sample_count

        total = 0.0
        for j in range(len(references)):
            nearest = max_distance**2
            for i in range(sample_count):
                dx, dy = aligned[i, _X] - references[j, _X], aligned[i, _Y] - references[j, _Y]
                nearest = min(nearest, dx * dx + dy * dy + (sample[i, _HEIGHT] - references[j, _HEIGHT]) ** 2)
            total += np.sqrt(nearest)
        out[index, _BACKWARD] = total / len(references)


@dataclass(frozen=True)
class Aligner:
    """One example, centered on its centroid and along its principal axes. Lengths are in cells."""

    distances: np.ndarray  # (tilt, x, y, height) float32 truncated distances to the example's cells
    references: np.ndarray  # (sample_count, 3) the x, y and height of some of its cells
    shifts: np.ndarray  # (shift_count, 2) a partial view's centroid differs from the example's

    @classmethod
    def from_cells(cls, example: Cells) -> Self:
        xy = example.xyz[:, :2] - example.xyz[:, :2].mean(axis=0)
        positions = np.column_stack([xy @ np.linalg.eigh(xy.T @ xy)[1], example.heights])
        max_distance = CONFIG.max_forward_distance
        x_limit, y_limit, z_limit = np.ceil(np.abs(positions).max(axis=0) + max_distance + 1).astype(int)
        axes = [np.arange(-limit, limit) + 0.5 for limit in (x_limit, y_limit)] + [np.arange(z_limit) + 0.5]
        tilts, *coordinates = np.meshgrid(np.multiply(_TILT_CENTERS, CONFIG.tilt_length), *axes, indexing="ij")
        points = np.column_stack([positions, example.shapes[:, NORMAL_Z] * CONFIG.tilt_length])
        distances = query_neighbors(points, np.stack([*coordinates, tilts], -1).reshape(-1, 4), 1, max_distance)[0]
        shifts = np.stack(np.meshgrid(*np.outer(np.ptp(positions[:, :2], axis=0), CONFIG.relative_shifts)), -1)
        references = _sample_objects(example, np.arange(len(example)), np.zeros(len(example), np.int64))[0]
        return cls(
            np.minimum(distances, max_distance).reshape(tilts.shape).astype(np.float32),
            positions[references],
            shifts.reshape(-1, 2),
        )

    def compute_distances(self, cells: Cells, rows: np.ndarray, objects: np.ndarray) -> np.ndarray:
        """Return the (object_count, 2) mean distances from each object to the example and back, in its best pose.

        The pose minimizes the first, which a partial view does not increase. `objects` groups the cells `rows`.
        """
        indices = _sample_objects(cells, rows, objects)
        xy = cells.xyz[indices, :2] - average_rows(objects, cells.xyz[rows, :2])[:, None]
        samples = np.dstack([xy, cells.heights[indices], np.digitize(cells.shapes[indices, NORMAL_Z], _TILT_BOUNDS)])
        angles = np.linspace(0, 2 * np.pi, CONFIG.angle_count, endpoint=False)
        out = np.empty((len(samples), 2))
        arguments = samples, self.distances, self.references, angles, self.shifts, CONFIG.max_backward_distance, out
        run_in_chunks(_align_samples, len(samples), *arguments, step=_BATCH_SIZE)
        return out


def _sample_objects(cells: Cells, rows: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """Return (object_count, sample_count) pseudo-random cells of each object. Those of a small one repeat."""
    sizes = np.bincount(objects)
    order = np.lexsort((hash_positions(np.floor(cells.xyz[rows])), objects))
    ranks = np.arange(CONFIG.alignment_sample_count) % sizes[:, None]
    return rows[order[(np.cumsum(sizes) - sizes)[:, None] + ranks]]
