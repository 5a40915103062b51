"""Keep points that are labeled as noise out of the examples."""

from functools import partial

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.pipeline.relabel import ASPRS_UNCLASSIFIED
from fewpoint.scans.scan import Scan

ASPRS_NOISE_CODES = frozenset({7, 18})
MIN_CLASS_COUNT = 2


def ignore_noise_labels(scan: Scan, classes: tuple[int, ...] | None) -> Scan:
    """Return `scan` without its noise labels, if `classes` leaves them out and its codes are known to be ASPRS's.

    Noise has no shape of its own, so as a class it would claim points of any other, and those would stay unlabelled.
    A LAS file may use 7 for chairs, but not one whose code 1 the user has declared as unlabelled.
    """
    if classes is None or scan.label_function:
        return scan
    noise_codes = sorted(ASPRS_NOISE_CODES.intersection(scan.statistics.class_counts).difference(classes))
    if not noise_codes or len(scan.statistics.class_counts) - len(noise_codes) < MIN_CLASS_COUNT:
        return scan
    source = next(scan.iter_clouds()).source
    if not (source and source.has_asprs_codes and source.unlabelled == ASPRS_UNCLASSIFIED):
        return scan
    return scan.with_labels(partial(_remove_codes, noise_codes))


def _remove_codes(codes: list[int], cloud: PointCloud, start: int) -> np.ndarray:
    assert cloud.labels is not None
    return np.where(np.isin(cloud.labels, codes), np.int32(UNLABELLED), cloud.labels)
