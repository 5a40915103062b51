"""Which labels of an output were given to its run, and not predicted. Scoring those would measure nothing.

An output's record names the files that had them, so it stays small however many points they are.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.io import CloudFile, ReadOptions
from fewpoint.io.polygons import is_polygon_file, read_polygons
from fewpoint.pipeline.examples import ExampleFile
from fewpoint.pipeline.provenance import get_file_stamp, read_attribute, write_attribute
from fewpoint.pipeline.relabel import RelabelOptions, get_existing_labels, get_replaceable_mask
from fewpoint.scans.context import locate_examples
from fewpoint.scans.scan import Scan

log = logging.getLogger(__name__)

_ATTRIBUTE_NAME = "given"


class LabelSource(NamedTuple):
    """A file whose labelled points a run was given. Every field is a JSON value."""

    path: str  # absolute
    stamp: str
    label_field: str | None
    columns: str | None
    unlabelled: int | str | None
    is_input: bool = False  # it has the output's points, in their order
    is_one_class: bool = False  # all its points are examples
    predicted_codes: Sequence[int] | None = None  # the input's points with these codes were predicted all the same

    @classmethod
    def from_path(cls, path: Path, options: ReadOptions) -> "LabelSource":
        return cls(str(path.absolute()), get_file_stamp(path), options.label_field, options.columns, options.unlabelled)

    @classmethod
    def from_example(cls, file: ExampleFile, options: ReadOptions) -> "LabelSource":
        if file.class_name is None:
            return cls.from_path(file.path, options)
        return cls.from_path(file.path, options)._replace(label_field=None, is_one_class=True)

    @classmethod
    def from_input(cls, file: CloudFile, predicted_codes: Sequence[int] | None = None) -> "LabelSource":
        return cls.from_path(file.path, file.read_options)._replace(is_input=True, predicted_codes=predicted_codes)

    def open_file(self) -> CloudFile:
        options = ReadOptions(self.label_field, self.columns, self.unlabelled)
        return CloudFile(self.path, replace(options, is_label_field_optional=self.is_input))

    def get_given_mask(self, cloud: PointCloud) -> np.ndarray:
        """Return a (point_count,) mask for a chunk of the file."""
        is_given = (get_existing_labels(cloud) >= 0) | self.is_one_class
        if self.predicted_codes is not None:
            is_given &= ~get_replaceable_mask(cloud, (), RelabelOptions(only=tuple(self.predicted_codes)))
        return is_given


def write_label_sources(output_path: Path, label_field: str | None, sources: Sequence[LabelSource]) -> None:
    """Record the sources of the given labels in the output's field `label_field`; None is its usual one."""
    if sources:
        write_attribute(output_path, _ATTRIBUTE_NAME, [get_file_stamp(output_path), label_field, sources])


def read_label_sources(output: CloudFile) -> list[LabelSource]:
    """Return the recorded sources that still have the content that the run read."""
    try:
        output_stamp, label_field, entries = read_attribute(output.path, _ATTRIBUTE_NAME)
        sources = [LabelSource(*entry) for entry in entries]
    except (ValueError, TypeError):
        return []
    if output_stamp != get_file_stamp(output.path) or (label_field and label_field != output.read_options.label_field):
        return []
    changed = [source for source in sources if source.stamp != get_file_stamp(Path(source.path))]
    if changed:
        log.warning(
            "%s: its examples are scored too, because %s has changed or moved. Name them with `examples=`.",
            output.path,
            changed[0].path,
        )
    return [source for source in sources if source not in changed]


@dataclass(frozen=True)
class GivenPoints:
    """A set of a file's points, at one bit each."""

    bits: np.ndarray  # (ceil(point_count / 8),) uint8

    def add_mask(self, start: int, mask: np.ndarray) -> None:
        packed = np.packbits(np.concatenate([np.zeros(start % 8, bool), mask]))
        self.bits[start // 8 : start // 8 + len(packed)] |= packed

    def get_mask(self, start: int, stop: int) -> np.ndarray:
        return np.unpackbits(self.bits[start // 8 : stop // 8 + 1]).view(bool)[start % 8 :][: stop - start]


def find_given_points(sources: Sequence[LabelSource], file: CloudFile) -> GivenPoints:
    """Return the points of `file` that are labelled in `sources`: by their order in an input, and else by position."""
    points = GivenPoints(np.zeros(len(file) // 8 + 1, np.uint8))
    examples = []
    for source in sources:
        if is_polygon_file(Path(source.path)):
            from fewpoint.pipeline.polygon_examples import mark_polygon_examples

            polygons = read_polygons(Path(source.path), source.label_field, "0" if source.is_one_class else None)
            _add_labelled_points(points, mark_polygon_examples(polygons, Scan(file)))
            continue
        source_file = source.open_file()
        if not source.is_input:
            examples.append(_open_masked_scan(source, source_file, file.read_options.up))
        elif len(source_file) == len(file):
            _add_labelled_points(points, _open_masked_scan(source, source_file, None))
    if examples:
        for located in locate_examples(examples, [lambda *_: Scan(file)])[0]:
            _add_labelled_points(points, located)
    return points


def _open_masked_scan(source: LabelSource, file: CloudFile, up_hint: str | None) -> Scan:
    """Return the scan whose given points have the label 0, and whose others have none."""
    return Scan(file, lambda cloud, _: source.get_given_mask(cloud).astype(np.int32) - 1, up_hint)


def _add_labelled_points(points: GivenPoints, scan: Scan) -> None:
    start = 0
    for cloud in scan.iter_clouds():
        labels = scan.get_labels(cloud, start)
        assert labels is not None
        points.add_mask(start, labels >= 0)
        start += len(cloud)
