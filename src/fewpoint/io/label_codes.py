"""Conversion between the codes that a file stores and labels, in which only UNLABELLED means unlabelled."""

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud, to_integer_codes

UNSIGNED_UNLABELLED = 2**32 - 1  # -1 in an unsigned 32-bit field, such as PCL's `label`


def get_unlabelled_code(unlabelled: int | str | None) -> int | None:
    """Return the code that the `unlabelled` read option names, if any."""
    return None if unlabelled is None or unlabelled == "none" else int(unlabelled)


def parse_codes(values: np.ndarray) -> np.ndarray:
    """Convert the values of a label field to int32 codes."""
    if values.dtype == np.uint32:
        values = np.where(values == UNSIGNED_UNLABELLED, np.int64(UNLABELLED), values)
    return to_integer_codes(values)


def decode_labels(codes: np.ndarray, unlabelled: int | str | None) -> np.ndarray:
    """Map negative codes, and the code that `unlabelled` names, to UNLABELLED."""
    is_unlabelled = codes < 0
    unlabelled_code = get_unlabelled_code(unlabelled)
    if unlabelled_code is not None:
        is_unlabelled |= codes == unlabelled_code
    return np.where(is_unlabelled, np.int32(UNLABELLED), codes)


def encode_labels(cloud: PointCloud, is_asprs: bool = False) -> np.ndarray:
    """Return the (point_count,) int32 codes to store. A point that stays unlabelled keeps the code that it had.

    is_asprs: the target is the LAS classification, in which 0 means unlabelled and no code is negative.
    """
    assert cloud.labels is not None
    source = cloud.source
    is_unlabelled = cloud.labels < 0
    fill_code = get_unlabelled_code(source.unlabelled) if source else None
    if fill_code is None or (is_asprs and fill_code < 0):
        fill_code = 0 if is_asprs else UNLABELLED
    codes = np.where(is_unlabelled, np.int32(fill_code), cloud.labels)
    if source is None or source.codes is None or source.has_asprs_codes != is_asprs:
        return codes
    was_unlabelled = source.codes == 0 if is_asprs else source.codes < 0
    return np.where(is_unlabelled & was_unlabelled, source.codes, codes)
