"""The measurements of objects, accumulated over the chunks of a scan."""

from collections.abc import Callable

import numpy as np

from fewpoint.geometry.groups import find_group_minimizers
from fewpoint.geometry.hashing import hash_positions, sample_per_class
from fewpoint.instances.diameter import BREAST_HEIGHT, MIN_POINT_COUNT, SLICE_HALF_HEIGHT, fit_stem_section
from fewpoint.instances.footprints import DIRECTION_COUNT, compute_areas, extend_outlines, fit_rectangles
from fewpoint.terrain.model import Terrain

# Positions are in the file's coordinates, and all other lengths in meters.
OBJECT_RECORD = np.dtype(
    [
        ("instance", "i8"),
        ("class", "i4"),
        ("x", "f8"),  # on the ground under the stem, or else under the centroid
        ("y", "f8"),
        ("z", "f8"),
        ("point_count", "i8"),
        ("height", "f8"),  # of the highest point, above the ground under the stem or else under that point
        ("footprint_area", "f8"),  # of the convex outline from above
        ("diameter", "f8"),  # at breast height; NaN where no stem is seen
        ("box_x", "f8"),  # the center of the upright box
        ("box_y", "f8"),
        ("box_z", "f8"),
        ("box_length", "f8"),
        ("box_width", "f8"),
        ("box_height", "f8"),
        ("box_azimuth", "f8"),
        ("first_point", "i8"),  # the index in the scan of the object's first point
    ]
)
PUBLIC_COLUMNS = [name for name in OBJECT_RECORD.fields or () if name != "first_point"]
_SUMS = np.dtype(
    [
        ("point_count", "i8"),
        ("class", "i4"),
        ("first_point", "i8"),
        ("origin", "f8", 3),  # the first point, to which the sums and the outline are relative
        ("file_origin", "f8", 3),  # the same point in the file's coordinates
        ("xy_sum", "f8", 2),
        ("min_z", "f8"),
        ("top", "f8", 3),
    ]
)
_MAX_SLICE_POINT_COUNT = 2000  # of one object
_SLICE_HASH_STEPS_PER_METER = 9973.1
_NEWTON_ITERATION_COUNT = 4
_DIFFERENCE_STEP = 1e-6  # in file units, which may be degrees

Transform = Callable[[np.ndarray], np.ndarray]  # from (n, 3) file coordinates to meters with z up


class ObjectAccumulator:
    """Takes the points of objects in any number of chunks. Its memory grows with the largest identifier."""

    def __init__(self, terrain: Terrain, to_meters: Transform) -> None:
        self._terrain = terrain
        self._to_meters = to_meters
        self._sums = np.zeros(0, _SUMS)
        self._outlines = np.zeros((0, DIRECTION_COUNT, 2), np.float32)
        self._slice_objects = np.empty(0, np.int64)
        self._slice_xyz = np.empty((0, 3))

    def add_points(
        self, file_xyz: np.ndarray, objects: np.ndarray, labels: np.ndarray, point_indices: np.ndarray
    ) -> None:
        """Add points, each with its object's non-negative int64 identifier, its class code and its index."""
        if not len(objects):
            return
        self._reserve(objects.max() + 1)
        sums, xyz = self._sums, self._to_meters(file_xyz)
        unseen = np.flatnonzero(sums["point_count"][objects] == 0)
        new_objects, first_rows = np.unique(objects[unseen], return_index=True)
        first_values = {"class": labels, "first_point": point_indices, "origin": xyz, "file_origin": file_xyz}
        for name, values in first_values.items():
            sums[name][new_objects] = values[unseen[first_rows]]

        offsets = xyz - sums["origin"][objects]
        sums["point_count"] += np.bincount(objects, minlength=len(sums))
        for axis in range(2):
            sums["xy_sum"][:, axis] += np.bincount(objects, offsets[:, axis], len(sums))
        lowest, highest = (find_group_minimizers(objects, sign * offsets[:, 2]) for sign in (1, -1))
        sums["min_z"][objects[lowest]] = np.minimum(sums["min_z"][objects[lowest]], offsets[lowest, 2])
        highest = highest[offsets[highest, 2] > sums["top"][objects[highest], 2]]
        sums["top"][objects[highest]] = offsets[highest]
        extend_outlines(self._outlines, objects, offsets[:, :2])
        self._add_slice(xyz, objects)

    def compute_table(self) -> np.ndarray:
        """Return an OBJECT_RECORD for each identifier that has points, in ascending order."""
        identifiers = np.flatnonzero(self._sums["point_count"])
        sums, outlines = self._sums[identifiers], self._outlines[identifiers]
        table = np.zeros(len(sums), OBJECT_RECORD)
        if not len(table):
            return table
        table["instance"] = identifiers
        for name in ("class", "point_count", "first_point"):
            table[name] = sums[name]
        stem_xy, table["diameter"] = self._fit_stems(identifiers)
        has_stem = ~np.isnan(table["diameter"])[:, None]
        origins, tops = sums["origin"], sums["origin"] + sums["top"]
        xy = np.where(has_stem, stem_xy, origins[:, :2] + sums["xy_sum"] / sums["point_count"][:, None])
        table["height"] = tops[:, 2] - self._terrain.compute_elevation(np.where(has_stem, stem_xy, tops[:, :2]))
        positions = np.column_stack([xy, self._terrain.compute_elevation(xy)])
        table["x"], table["y"], table["z"] = self._to_file(positions, sums["file_origin"]).T

        table["footprint_area"] = compute_areas(outlines)
        box_xy, table["box_length"], table["box_width"], table["box_azimuth"] = fit_rectangles(outlines)
        table["box_height"] = sums["top"][:, 2] - sums["min_z"]
        box_centers = origins + np.column_stack([box_xy, sums["min_z"] + table["box_height"] / 2])
        table["box_x"], table["box_y"], table["box_z"] = self._to_file(box_centers, sums["file_origin"]).T
        return table

    def _reserve(self, count: int) -> None:
        if (missing := count - len(self._sums)) > 0:
            self._sums = np.concatenate([self._sums, np.zeros(missing, _SUMS)])
            self._outlines = np.pad(self._outlines, ((0, missing), (0, 0), (0, 0)))

    def _add_slice(self, xyz: np.ndarray, objects: np.ndarray) -> None:
        """Keep a bounded sample of each object's points around breast height, whatever their order."""
        in_slice = np.abs(self._terrain.compute_height(xyz) - BREAST_HEIGHT) < SLICE_HALF_HEIGHT
        objects = np.append(self._slice_objects, objects[in_slice])
        xyz = np.concatenate([self._slice_xyz, xyz[in_slice]])
        kept = sample_per_class(objects, hash_positions(xyz * _SLICE_HASH_STEPS_PER_METER), _MAX_SLICE_POINT_COUNT)
        self._slice_objects, self._slice_xyz = objects[kept], xyz[kept]

    def _fit_stems(self, identifiers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (object_count, 2) centers and the diameters of the stems, with NaN where there is none."""
        centers, diameters = np.full((len(identifiers), 2), np.nan), np.full(len(identifiers), np.nan)
        starts, stops = (np.searchsorted(self._slice_objects, bound) for bound in (identifiers, identifiers + 1))
        for row in np.flatnonzero(stops - starts >= MIN_POINT_COUNT):
            points = self._slice_xyz[starts[row] : stops[row]]
            breast_z = self._terrain.compute_elevation(np.median(points, axis=0, keepdims=True))[0] + BREAST_HEIGHT
            if section := fit_stem_section(points - [0, 0, breast_z]):
                centers[row], diameters[row] = section
        return centers, diameters

    def _to_file(self, xyz: np.ndarray, nearby_file_xyz: np.ndarray) -> np.ndarray:
        """Invert the transform by Newton's method, which serves projections and permuted axes alike."""
        file_xyz = nearby_file_xyz
        start = self._to_meters(file_xyz)
        differences = [self._to_meters(file_xyz + step) - start for step in _DIFFERENCE_STEP * np.eye(3)]
        inverses = np.linalg.pinv(np.stack(differences, axis=2) / _DIFFERENCE_STEP)
        for _ in range(_NEWTON_ITERATION_COUNT):
            file_xyz = file_xyz + np.einsum("nij,nj->ni", inverses, xyz - self._to_meters(file_xyz))
        return file_xyz
