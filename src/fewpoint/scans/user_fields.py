"""The user's own per-point fields, such as NDVI, as inputs of features."""

from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import PointCloud, normalize_field_name
from fewpoint.core.errors import FewpointError
from fewpoint.io.field_names import INTENSITY_NAMES
from fewpoint.scans.chunk import Chunk

MAX_VALID_MAGNITUDE = 1e30
NODATA_VALUES = (-9999, -32768, -99999)
_NEAR_INFRARED_NAMES = ("nir", "infrared", "nearinfrared")  # LAS's name, PDAL's, and CloudCompare's
_MISSING_LEVEL = 0.5


class FieldScaling(NamedTuple):
    """A monotone map from a field's values to 0..1. A model stores it, so a value means the same in every scan."""

    name: str
    values: list[float]  # ascending
    levels: list[float]  # the result for each of `values`

    def compute_levels(self, chunk: Chunk) -> np.ndarray:
        """Return (point_count,) float32 levels. A missing value gets the middle one."""
        levels = np.interp(read_field(chunk, self.name), self.values, self.levels)
        return np.nan_to_num(levels, nan=_MISSING_LEVEL).astype(np.float32)


def find_field(cloud: PointCloud, name: str) -> np.ndarray | None:
    """Return a field by any spelling or usual synonym. Readers store a field such as reflectance as the intensity."""
    key = normalize_field_name(name)
    for candidate in (name, *(_NEAR_INFRARED_NAMES if key in _NEAR_INFRARED_NAMES else ())):
        if (values := cloud.get_attribute(candidate)) is not None:
            return values
    is_las = cloud.source is not None and cloud.source.format == "las"  # whose intensity has no other name
    return cloud.intensity if key == "intensity" or ((key,) in INTENSITY_NAMES and not is_las) else None


def read_field(chunk: Chunk, name: str) -> np.ndarray:
    """Return (point_count,) float64 values, with NaN for nodata."""
    values = find_field(chunk.cloud, name)
    if values is None:
        choices = ", ".join(chunk.cloud.attributes) or "there are none"
        raise FewpointError(f"expected a field {name!r} for `features=`, got only other fields ({choices}).")
    if values.ndim != 1 or values.dtype.kind not in "iufb":
        raise FewpointError(f"expected one number per point in the field {name!r}, got {values.dtype} {values.shape}.")
    values = (values if chunk.mask is None else values[chunk.mask]).astype(np.float64)
    values[~(np.abs(values) < MAX_VALID_MAGNITUDE) | np.isin(values, NODATA_VALUES)] = np.nan
    return values
