"""Open example files: labeled scans, or one cut-out file per class."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import concatenate_clouds
from fewpoint.core.errors import FewpointError
from fewpoint.estimators.example_names import collect_class_names
from fewpoint.estimators.unlabelled import check_unlabelled
from fewpoint.io import CloudFile, ReadOptions
from fewpoint.io.paths import is_same_file, list_input_files, parse_example_argument
from fewpoint.io.polygons import is_polygon_file, read_polygons
from fewpoint.io.sidecars import list_sidecar_files
from fewpoint.pipeline.class_codes import assign_class_codes
from fewpoint.pipeline.jobs import ScanOpener
from fewpoint.pipeline.noise_labels import ignore_noise_labels
from fewpoint.scans.chunk import ECHO_FIELDS
from fewpoint.scans.context import OpenContext, locate_examples
from fewpoint.scans.scan import Scan

log = logging.getLogger(__name__)

MAX_FULLY_SEARCHED_COUNT = 8  # among more scans, one whose declared bounds miss the examples is not read


class ExampleFile(NamedTuple):
    path: Path
    class_name: str | None  # the name or code of all its points; None if the file has its own labels


@dataclass(frozen=True)
class ExampleSources:
    """The files to learn from."""

    files: tuple[ExampleFile, ...] = ()
    contexts: tuple[Path, ...] = ()  # scans that the examples were cut from, besides those that the run labels

    @classmethod
    def from_arguments(cls, arguments: Sequence[str], contexts: Sequence[Path] = ()) -> "ExampleSources":
        """Each argument is PATH or CLASS=PATH, where PATH is a file or a directory."""
        files = [
            ExampleFile(path, argument.class_name)
            for argument in map(parse_example_argument, arguments)
            for path in list_input_files([argument.path])
        ]
        return cls(tuple(files), tuple(list_input_files(contexts)))

    @property
    def paths(self) -> list[Path]:
        sidecars = (sidecar for file in self.files for sidecar in list_sidecar_files(file.path))
        return [*(file.path for file in self.files), *sidecars, *self.contexts]


class OpenedExamples(NamedTuple):
    located: list[Scan]  # the scans that examples were cut from, with only those examples' labels
    standalone: list[Scan]
    names: dict[int, str]  # the given names, and those of the cut-outs

    @property
    def scans(self) -> list[Scan]:
        return self.located + self.standalone


def open_examples(
    sources: ExampleSources,
    names: dict[int, str],
    opener: ScanOpener,
    input_paths: Sequence[Path] = (),
    max_code: int | None = None,
    classes: tuple[int, ...] | None = None,
) -> OpenedExamples:
    """Open the examples, and locate them in the contexts and in `input_paths`, the scans that the run labels.

    max_code: the largest code that the outputs can store, for classes that are given by name.
    classes: the only codes that the run may assign.
    """
    read_options = replace(opener.read_options, is_label_field_optional=False)
    # The up axis describes the inputs. For other files it is only a hint, so that upright examples stay upright.
    up_hint = read_options.up if input_paths else None
    trusts_bounds = len(input_paths) + len(sources.contexts) > MAX_FULLY_SEARCHED_COUNT

    def open_scan(path: Path, options: ReadOptions) -> Scan:
        if up_hint and not any(is_same_file(path, input_path) for input_path in input_paths):
            return Scan(CloudFile(path, replace(options, up=None), opener.scratch_directory), up_hint=up_hint)
        return Scan(CloudFile(path, options, opener.scratch_directory))

    def open_context(path: Path, example_bounds: np.ndarray, _: float) -> Scan | None:
        scan = open_scan(path, replace(read_options, label_field=None))
        assert isinstance(scan.source, CloudFile)
        if trusts_bounds and _are_disjoint(scan.source.read_bounds(), example_bounds):
            return None
        return scan if scan.statistics.point_count else None

    def iter_scans_under_polygons() -> Iterator[Scan]:
        for path in input_paths:
            with suppress(FewpointError):  # the file's own job reports it
                yield opener.open(path).scan
        for path in sources.contexts:
            if not any(is_same_file(path, input_path) for input_path in input_paths):
                yield open_scan(path, replace(read_options, label_field=None))

    cloud_files = [file for file in sources.files if not is_polygon_file(file.path)]
    polygons = [
        read_polygons(path, read_options.label_field, name) for path, name in sources.files if is_polygon_file(path)
    ]
    labeled = [open_scan(file.path, read_options) for file in cloud_files if file.class_name is None]
    for scan in labeled:
        _check_labels(scan)

    names = collect_class_names(labeled, names)
    class_files = [(path, name) for path, name in cloud_files if name is not None]
    used_codes = {code for scan in labeled for code in scan.statistics.class_counts}
    labeled = [ignore_noise_labels(scan, classes) for scan in labeled]
    class_names = [name for _, name in class_files] + [name for file in polygons for name in file.class_names]
    codes = assign_class_codes(class_names, names, used_codes, max_code)
    cut_outs = [
        _label_cut_out(open_scan(path, replace(read_options, label_field=None)), codes[name])
        for path, name in class_files
    ]

    candidates: list[OpenContext] = [partial(_open_input, opener, path, trusts_bounds) for path in input_paths]
    candidates += [partial(open_context, path) for path in sources.contexts]
    located, remaining = locate_examples(labeled + cut_outs, candidates)
    if polygons:
        from fewpoint.pipeline.polygon_examples import add_polygon_labels

        located = add_polygon_labels(located, polygons, codes, iter_scans_under_polygons())
    standalone = [scan for scan in remaining if scan not in cut_outs]
    if clouds := [next(scan.iter_clouds()) for scan in remaining if scan in cut_outs]:
        log.warning("The files of single classes form one cloud. If they were cut from a scan, give it as `context=`.")
        standalone.append(
            Scan(concatenate_clouds(clouds, [*ECHO_FIELDS, "withheld", *read_options.feature_fields]), up_hint=up_hint)
        )
    return OpenedExamples(located, standalone, names)


def _check_labels(scan: Scan) -> None:
    check_unlabelled(scan.iter_clouds())
    if not scan.statistics.class_counts:
        raise FewpointError(
            f"{scan.name}: expected an example with labels, got no labelled points. Label a few points of each class, "
            "name their field with `label_field=`, or give one file per class as CLASS=FILE."
        )


def _label_cut_out(scan: Scan, code: int) -> Scan:
    assert isinstance(scan.source, CloudFile)
    cloud = scan.source.read_all()
    if not len(cloud):
        raise FewpointError(f"{scan.name}: expected at least 1 point, got 0.")
    return replace(scan, source=cloud.with_labels(np.full(len(cloud), code)))


def _open_input(
    opener: ScanOpener, path: Path, trusts_bounds: bool, example_bounds: np.ndarray, min_point_count: float
) -> Scan | None:
    """Return the scan, unless it is unreadable or cannot contain any example."""
    try:
        if trusts_bounds and _are_disjoint(opener.open(path).file.read_bounds(), example_bounds):
            return None
        if len(opener.open(path).file) < min_point_count:
            return None
        scan = opener.inspect_scan(path)
        return scan if scan.statistics.point_count else None
    except FewpointError:
        return None  # the file's own job reports it


def _are_disjoint(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((first[0] > second[1]).any() or (first[1] < second[0]).any())
