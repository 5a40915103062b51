"""A bounded sample of a class, as dense as the scan where possible, that does not depend on the point order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewpoint.geometry.hashing import hash_positions
from fewpoint.geometry.spacing import estimate_point_spacing
from fewpoint.instances.config import CONFIG
from fewpoint.instances.identifiers import NO_OBJECT
from fewpoint.instances.voxels import Voxels, sum_points
from fewpoint.terrain.model import Terrain

_HASH_BITS = np.uint64(32)
_POSITION_STEPS_PER_METER = 9973.1  # no multiple of a usual coordinate step, so rounding errors change no hash
_POSITION_PHASE = 0.3183
_TOP_PERCENTILE = 95


class PatchSampler:
    """Keeps whole square patches in the order of their hashes, and a random share of the last one."""

    def __init__(self) -> None:
        self.xyz = np.empty((0, 3))
        self.instances = np.empty(0, np.int64)
        self._keys = np.empty(0, np.uint64)

    def add_points(self, xyz: np.ndarray, instances: np.ndarray | None = None) -> None:
        """`xyz` is (point_count, 3), in meters."""
        patches = np.floor(xyz[:, :2] / CONFIG.patch_width_meters + _POSITION_PHASE)
        keys = hash_positions(patches).astype(np.uint64) << _HASH_BITS
        is_full = len(self._keys) == CONFIG.sample_point_count
        rows = np.flatnonzero(keys <= self._keys[-1]) if is_full else np.arange(len(xyz))
        if len(rows) > CONFIG.sample_point_count:  # later patches cannot be kept, so their points need no hashes
            last_key = np.partition(keys[rows], CONFIG.sample_point_count)[CONFIG.sample_point_count]
            rows = rows[keys[rows] <= last_key]
        keys = keys[rows] | hash_positions(np.floor(xyz[rows] * _POSITION_STEPS_PER_METER + _POSITION_PHASE))
        keys = np.concatenate([self._keys, keys])
        order = np.argsort(keys)[: CONFIG.sample_point_count]
        self._keys = keys[order]
        self.xyz = np.concatenate([self.xyz, xyz[rows]])[order]
        new_instances = np.full(len(rows), NO_OBJECT) if instances is None else instances[rows]
        self.instances = np.append(self.instances, new_instances)[order]


@dataclass(frozen=True)
class ClassSample:
    """Lengths are in meters."""

    xyz: np.ndarray  # (point_count > 0, 3)
    instances: np.ndarray  # (point_count,) of an example; 0 is no object
    other_xyz: np.ndarray  # (other_count, 3) a sample of the classes that are not split
    terrain: Terrain

    @cached_property
    def spacing(self) -> float:
        return estimate_point_spacing(self.xyz).spacing

    @cached_property
    def top_height(self) -> float:
        """The height above the ground that nearly all of the points lie under."""
        return max(float(np.percentile(self.terrain.compute_height(self.xyz), _TOP_PERCENTILE)), 0.0)

    def voxelize(self, voxel_size: float, has_support: bool = False) -> tuple[Voxels, np.ndarray]:
        """Return the voxels, and each point's voxel index."""
        sums, _, voxel_index = sum_points(self.xyz, voxel_size)
        support = sum_points(self.other_xyz, voxel_size)[0] if has_support and len(self.other_xyz) else None
        return Voxels.from_sums(sums, sums.compute_heights(self.terrain, voxel_size), voxel_size, support), voxel_index
