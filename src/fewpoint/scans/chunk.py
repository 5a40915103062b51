"""A run of a scan's points, ready for feature extraction."""

from dataclasses import dataclass, replace

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.parallel import select_rows
from fewpoint.scans.coordinate_frame import CoordinateFrame

ECHO_FIELDS = ("number_of_returns", "return_number")
# Model files store these names.
COLOR, INTENSITY, ECHOES = "colour", "intensity", "echoes"
TERRAIN = "terrain"  # derived from the positions, for a scan that shows ground
ATTRIBUTE_GROUPS = frozenset({COLOR, INTENSITY, ECHOES, TERRAIN})


@dataclass(frozen=True)
class Chunk:
    """The selected points of `cloud`, in the scan's coordinate frame."""

    cloud: PointCloud
    start: int | None  # the index of the cloud's first point in the scan; None for points of an adjoining scan
    mask: np.ndarray | None  # (len(cloud),) the selected points; None selects all
    xyz: np.ndarray  # (point_count, 3) float64
    labels: np.ndarray | None  # (point_count,)

    @classmethod
    def from_cloud(
        cls, cloud: PointCloud, start: int | None, frame: CoordinateFrame, labels: np.ndarray | None
    ) -> "Chunk":
        """Select the points that have a position and are not withheld. `labels` has an entry for every point."""
        chunk = cls(cloud, start, None, cloud.xyz, labels).select(cloud.get_usable_mask())
        return replace(chunk, xyz=frame.transform(chunk.xyz))

    def __len__(self) -> int:
        return len(self.xyz)

    def select(self, mask: np.ndarray) -> "Chunk":
        """Return the chunk with only the points of the (point_count,) `mask`."""
        if mask.all():
            return self
        cloud_mask = mask
        if self.mask is not None:
            cloud_mask = self.mask.copy()
            cloud_mask[self.mask] = mask
        xyz = select_rows(self.xyz, mask)
        return Chunk(self.cloud, self.start, cloud_mask, xyz, None if self.labels is None else self.labels[mask])

    def get_point_indices(self) -> np.ndarray:
        """Return each point's index in the scan, or -1 for the points of an adjoining scan."""
        if self.start is None:
            return np.full(len(self), -1)
        if self.mask is None:
            return np.arange(self.start, self.start + len(self.cloud))
        return np.flatnonzero(self.mask) + self.start

    def get_attributes(self) -> dict[str, np.ndarray]:
        """Return the finite values of each attribute group that the cloud has.

        Color is (point_count, 3). Echoes are (point_count, 2): the pulse has several returns; this is not its last.
        """
        return_count, return_number = map(self.cloud.get_attribute, ECHO_FIELDS)
        echoes = None
        if return_count is not None:
            return_number = return_count if return_number is None else return_number
            echoes = np.array([return_count > 1, return_count > return_number]).T
        attributes = {}
        for group, values in {COLOR: self.cloud.rgb, INTENSITY: self.cloud.intensity, ECHOES: echoes}.items():
            if values is not None:
                values = self._apply_mask(values)
                attributes[group] = np.nan_to_num(values, posinf=0, neginf=0) if values.dtype.kind == "f" else values
        return attributes

    def _apply_mask(self, values: np.ndarray) -> np.ndarray:
        return values if self.mask is None else select_rows(values, self.mask)
