"""SemanticKITTI's .label files: a uint32 for each point of a sweep, with the class in the low 16 bits and the
instance in the high 16 bits. The positions stay in the sweep's .bin file.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fewpoint.core.cloud import UNLABELLED, PointCloud
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.io.field_names import XYZ
from fewpoint.io.field_rules import FieldRules, ValueRange
from fewpoint.io.formats import kitti
from fewpoint.io.options import ReadOptions
from fewpoint.io.output_schema import OutputSchema, check_class_codes
from fewpoint.io.sidecars import SWEEP_DIRECTORY, SWEEP_SUFFIX, find_label_file, find_sweep_file
from fewpoint.io.table import Table

RECORD_TYPE = np.dtype([("label", "<u2"), ("instance", "<u2")])
MAX_VALUE = 65535
UNLABELLED_CODE = 0

_CLASS_TABLE = """
    1 outlier 10 car 11 bicycle 13 bus 15 motorcycle 16 on-rails 18 truck 20 other-vehicle 30 person 31 bicyclist
    32 motorcyclist 40 road 44 parking 48 sidewalk 49 other-ground 50 building 51 fence 52 other-structure
    60 lane-marking 70 vegetation 71 trunk 72 terrain 80 pole 81 traffic-sign 99 other-object 252 moving-car
    253 moving-bicyclist 254 moving-person 255 moving-motorcyclist 256 moving-on-rails 257 moving-bus
    258 moving-truck 259 moving-other-vehicle
"""
CLASS_NAMES = dict(zip(map(int, _CLASS_TABLE.split()[::2]), _CLASS_TABLE.split()[1::2], strict=True))


def _add_labels(table: Table, label_path: Path) -> Table:
    with error_context(label_path):
        if (byte_count := label_path.stat().st_size) != RECORD_TYPE.itemsize * len(table):
            raise FewpointError(
                f"expected {RECORD_TYPE.itemsize} bytes for each of the sweep's {len(table):,} points, "
                f"got {byte_count:,} bytes."
            )
        records = np.fromfile(label_path, RECORD_TYPE)
    codes = records["label"].astype(np.int32)
    table.columns["label"] = np.where(codes == UNLABELLED_CODE, np.int32(UNLABELLED), codes)
    if records["instance"].any():
        table.columns["instance"] = records["instance"].copy()
    present_codes = set(np.flatnonzero(np.bincount(codes)).tolist()) - {UNLABELLED_CODE}
    if present_codes - {1} and present_codes <= CLASS_NAMES.keys():  # remapped or private codes have other meanings
        table.class_names = {"label": {code: CLASS_NAMES[code] for code in sorted(present_codes)}}
    return table


def read_sweep_table(path: Path, read_options: ReadOptions) -> Table:
    """Read a .bin file, with its labels if it has any."""
    table = kitti.read_table(path, read_options)
    label_path = find_label_file(path)
    return _add_labels(table, label_path) if label_path and not table.find_roles().label else table


def read_table(path: Path, read_options: ReadOptions) -> Table:
    """Read a .label file, with the positions of its sweep."""
    if sweep_path := find_sweep_file(path):
        with error_context(sweep_path):
            return _add_labels(kitti.read_table(sweep_path, read_options), path)
    if not read_options.are_positions_optional:
        raise FewpointError(
            f"expected the sweep {path.with_suffix(SWEEP_SUFFIX).name} in the same directory or in "
            f"../{SWEEP_DIRECTORY}, got none; a .label file has no positions."
        )
    missing_values = np.full(path.stat().st_size // RECORD_TYPE.itemsize, np.nan, np.float32)
    return _add_labels(Table(dict.fromkeys(XYZ, missing_values)), path)


def get_field_rules(cloud: PointCloud) -> FieldRules:
    is_sweep = cloud.source is not None and cloud.source.format in ("kitti", "semantic_kitti")
    return FieldRules(
        class_codes=ValueRange(1, MAX_VALUE, is_integer=True),
        stores_class_names=is_sweep,  # its codes imply them
        only_attributes=("instance",),
        losses=() if is_sweep else ("the points themselves, so keep the input",),
    )


def write_cloud(file: BinaryIO, chunks: Iterable[PointCloud], schema: OutputSchema) -> None:
    (cloud,) = chunks
    if cloud.labels is None:
        raise FewpointError("expected a cloud with labels for a .label file, got none.")
    check_class_codes(cloud.labels, "label", get_field_rules(cloud))
    records = np.zeros(len(cloud), RECORD_TYPE)
    records["label"] = np.maximum(cloud.labels, UNLABELLED_CODE)
    instances = cloud.get_attribute(schema.new_fields.get("instance", "instance"))
    if instances is not None:
        if not ValueRange(0, MAX_VALUE, is_integer=True).can_store(instances):
            raise FewpointError(f"expected instances in 0..{MAX_VALUE}, got {instances.min()}..{instances.max()}.")
        records["instance"] = instances
    file.write(records.tobytes())
