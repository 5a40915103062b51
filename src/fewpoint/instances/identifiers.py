"""The field that holds each point's object identifier."""

import re

import numpy as np

from fewpoint.core.cloud import PointCloud, normalize_field_name
from fewpoint.core.errors import FewpointError

INSTANCE_FIELD = "instance"
NO_OBJECT = 0
_MAX_IDENTIFIER = 2**53  # whole numbers up to it are exact in float64; larger values are nodata markers
# An output whose input had the field already gets a prefix, and then a number.
_WRITTEN_NAME = re.compile(rf"(fewpoint)?{INSTANCE_FIELD}\d*")


def is_instance_field(name: str) -> bool:
    return bool(_WRITTEN_NAME.fullmatch(normalize_field_name(name)))


def find_written_field(cloud: PointCloud) -> str | None:
    """Return the name of the field that the latest splitting wrote, or None if the cloud has none."""
    names = [name for name in cloud.attributes if is_instance_field(name)]
    return names[-1] if names else None


def read_identifiers(cloud: PointCloud, field_name: str = INSTANCE_FIELD) -> np.ndarray:
    """Return the (point_count,) int64 identifiers in a field of `cloud`."""
    values = cloud.get_attribute(field_name)
    if values is None:
        raise FewpointError(
            f"expected a field {field_name!r} with an identifier for each object, got "
            f"{', '.join(cloud.attributes) or 'no further fields'}; name the field with `instance_field=`."
        )
    return to_identifiers(values, len(cloud))


def to_identifiers(values: np.ndarray, point_count: int) -> np.ndarray:
    """Convert `values` to (point_count,) int64. Negative and nodata values become NO_OBJECT."""
    if values.shape != (point_count,) or values.dtype.kind not in "iuf":
        raise FewpointError(
            f"expected {point_count:,} numbers as object identifiers, got {values.dtype} of shape {values.shape}."
        )
    values = np.where((values > NO_OBJECT) & (values.astype(np.float64) <= _MAX_IDENTIFIER), values, NO_OBJECT)
    if values.dtype.kind == "f" and (is_fractional := values != np.round(values)).any():
        raise FewpointError(f"expected whole numbers as object identifiers, got {values[is_fractional][0]}.")
    return values.astype(np.int64)
