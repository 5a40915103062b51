"""Split the classes of files into objects, and write their table.

Adjoining files are split together, as one scan, before any is written. So an object has one identifier in all of them.
"""

import logging
import tempfile
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.estimators.instance_segmenter import InstanceSegmenter
from fewpoint.instances.config import MethodName
from fewpoint.instances.identifiers import INSTANCE_FIELD, NO_OBJECT, find_written_field, read_identifiers
from fewpoint.instances.splitting import ReadIdentifiers, ScanObjects, measure_objects
from fewpoint.io import CloudFile, ReadOptions
from fewpoint.io.class_names import find_class_names, read_class_names
from fewpoint.io.paths import check_output, is_same_file
from fewpoint.pipeline.batch import Batch, BatchOptions, open_batch
from fewpoint.pipeline.jobs import FileOutcome, ScanJob
from fewpoint.pipeline.object_table import ObjectTable, check_single_crs, check_table_format, write_object_table
from fewpoint.pipeline.provenance import OutputState, Provenance, get_file_stamp, get_output_state, write_record
from fewpoint.pipeline.survey_source import SurveySource, UnreadableTileError
from fewpoint.pipeline.writer import ChunkPrediction, ScanWriter
from fewpoint.scans.scan import Scan

log = logging.getLogger(__name__)

_IDENTIFIER_TYPE = np.dtype(np.uint32)


@dataclass(frozen=True)
class InstanceOptions:
    example: Path | None = None
    instance_field: str = INSTANCE_FIELD  # of the example
    table: Path | None = None
    names: Mapping[int, str] = field(default_factory=dict)


class InstanceSummary(NamedTuple):
    point_count: int
    object_counts: Counter[int]  # for each class, of the objects that have points in the file
    methods: Mapping[int, MethodName]
    names: Mapping[int, str]
    table: ObjectTable | None = None  # if one is requested, and the file was split on its own


Outcomes = Generator[FileOutcome[InstanceSummary], None, list[ObjectTable]]


def split_files(
    segmenter: InstanceSegmenter,
    paths: Sequence[str | Path],
    options: InstanceOptions,
    batch_options: BatchOptions,
    read_options: ReadOptions,
) -> Iterator[FileOutcome[InstanceSummary]]:
    """Yield the outcome of each input, and then write the table."""
    with open_batch(paths, batch_options, read_options, [options.example] if options.example else []) as batch:
        if options.table:
            _check_table(options.table, batch)
        segmenter.check_classes(batch.opener.iter_readable_clouds(batch.inputs))
        if options.example:
            file = CloudFile(options.example, replace(read_options, up=None), batch.opener.scratch_directory)
            segmenter.fit_scan(Scan(file, up_hint=read_options.up), options.instance_field)
        run = _InstanceRun(segmenter, options, batch)
        tables: list[ObjectTable] = []
        joined_paths: set[Path] = set()
        for survey in batch.find_surveys():
            tiles = list(survey.neighbors)
            tables += yield from run.split_survey(tiles)
            joined_paths.update(tiles)
        tables += yield from run.split_separately([path for path in batch.inputs if path not in joined_paths])
        if options.table and tables:
            write_object_table(options.table, tables)
            write_record(options.table, _get_table_provenance(batch))
            log.info("%s: %s objects.", options.table, f"{sum(len(table.records) for table in tables):,}")


@dataclass(frozen=True)
class SplitTask:
    """Splits one file on its own."""

    segmenter: InstanceSegmenter
    options: InstanceOptions

    def __call__(self, job: ScanJob) -> InstanceSummary:
        writer = ScanWriter(job, new_fields=[INSTANCE_FIELD])
        with self.segmenter.open_objects(job.scan, job.runner) as objects:
            table = _measure_split_scan(self.segmenter, self.options, job.scan, objects, [job.output_path])
            counts = _write_identifiers(writer, objects.read_identifiers)
        names = read_class_names(job.file, self.options.names)
        return InstanceSummary(len(job.scan), counts, objects.methods, names, table)


@dataclass(frozen=True)
class WriteTask:
    """Writes one file of a survey, whose identifiers are stored already."""

    identifier_path: Path  # the _IDENTIFIER_TYPE of each point of the survey
    offsets: Mapping[Path, int]  # the index of each file's first point, by absolute path
    methods: Mapping[int, MethodName]
    names: Mapping[int, str]

    def __call__(self, job: ScanJob) -> InstanceSummary:
        def read_stored(cloud: PointCloud, start: int) -> np.ndarray:
            offset = (self.offsets[job.file.path.absolute()] + start) * _IDENTIFIER_TYPE.itemsize
            return np.fromfile(self.identifier_path, _IDENTIFIER_TYPE, len(cloud), offset=offset)

        counts = _write_identifiers(ScanWriter(job, new_fields=[INSTANCE_FIELD]), read_stored)
        return InstanceSummary(len(job.scan), counts, self.methods, self.names)


def _write_identifiers(writer: ScanWriter, read_chunk_identifiers: ReadIdentifiers) -> Counter[int]:
    """Write the output, and return the number of objects of each class in it."""
    object_classes: dict[int, int] = {}

    def predict_chunk(cloud: PointCloud, start: int) -> ChunkPrediction:
        identifiers = read_chunk_identifiers(cloud, start)
        if cloud.labels is not None and len(cloud):
            classes = np.full(identifiers.max() + 1, -1, np.int32)
            classes[identifiers] = cloud.labels
            classes[NO_OBJECT] = -1
            present = np.flatnonzero(classes >= 0)
            object_classes.update(zip(present.tolist(), classes[present].tolist(), strict=True))
        return ChunkPrediction(fields={INSTANCE_FIELD: identifiers})

    writer.write(predict_chunk)
    return Counter(object_classes.values())


def _measure_split_scan(
    segmenter: InstanceSegmenter, options: InstanceOptions, scan: Scan, objects: ScanObjects, outputs: Sequence[Path]
) -> ObjectTable | None:
    if not options.table:
        return None
    metric_scan = segmenter.to_metric_scan(scan)
    records = measure_objects(metric_scan, objects.terrain, objects.read_identifiers)
    return _describe_records(records, scan, outputs, options.names)


def _describe_records(
    records: np.ndarray, scan: Scan, outputs: Sequence[Path], names: Mapping[int, str]
) -> ObjectTable:
    offsets = scan.source.offsets if isinstance(scan.source, SurveySource) else np.zeros(1)
    paths = [outputs[index] for index in np.searchsorted(offsets, records["first_point"], "right") - 1]
    cloud = next(scan.iter_clouds())
    return ObjectTable(records, paths, find_class_names(cloud, names), _describe_crs(cloud), scan.frame.is_angular)


def _describe_crs(cloud: PointCloud) -> str | None:
    """Return the URN of the horizontal coordinate system if it has one, else its WKT, or None if none is declared."""
    if not (cloud.source and cloud.units and cloud.source.format == "las"):
        return None
    from fewpoint.io.formats.las_crs import read_crs
    from fewpoint.io.formats.las_records import LasRecords

    crs = read_crs(cloud.source.content.header) if isinstance(cloud.source.content, LasRecords) else None
    if crs is None:
        return None
    code = crs.to_2d().to_epsg()
    return f"urn:ogc:def:crs:EPSG::{code}" if code else crs.to_wkt()


def _check_table(path: Path, batch: Batch) -> None:
    """A resumed run replaces the table only if it is an unmodified one of an earlier run."""
    check_table_format(path)
    state = get_output_state(path, _get_table_provenance(batch), False) if batch.options.resume else None
    may_replace = batch.options.force or state in (OutputState.UP_TO_DATE, OutputState.OUTDATED)
    check_output(path, may_replace, [*batch.inputs, *batch.dependencies])
    if path.resolve() in {output.resolve() for output in batch.outputs.values()}:
        raise FewpointError(f"expected `table=` to differ from the outputs, got {path} for both.")
    check_single_crs(path, _iter_declared_crs(batch))


def _iter_declared_crs(batch: Batch) -> Iterator[tuple[Path, str | None]]:
    for path in batch.inputs:
        with suppress(FewpointError):  # the file's own job reports it
            if (file := batch.opener.open(path).file).format.is_streamable:
                yield path, _describe_crs(file.read_sample())


def _get_table_provenance(batch: Batch) -> Provenance:
    return Provenance.from_input(next(iter(batch.outputs.values())).parent, "table")


@dataclass(frozen=True)
class _InstanceRun:
    segmenter: InstanceSegmenter
    options: InstanceOptions
    batch: Batch

    @property
    def settings(self) -> tuple[object, ...]:
        return "instances", self.segmenter.get_settings(), self.segmenter.scale

    def split_separately(self, paths: Sequence[Path]) -> Outcomes:
        tables = []
        task = SplitTask(self.segmenter, self.options)
        for outcome in self._select_files(paths).run(task, self.settings) if paths else ():
            if self.options.table and not outcome.error:
                table = outcome.result.table if outcome.result else None
                tables.append(table or self._measure_outputs([outcome.output_path]))
            yield outcome
        return sorted(tables, key=lambda table: list(table.paths[:1]))

    def split_survey(self, paths: Sequence[Path]) -> Outcomes:
        batch = self._select_files(paths)
        # Identifiers depend on all tiles. An input that the run itself replaces is identified by name alone.
        stamps = [path.name if is_same_file(path, batch.outputs[path]) else get_file_stamp(path) for path in paths]
        settings = (*self.settings, stamps)
        if batch.is_up_to_date(settings):
            yield from (FileOutcome(path, batch.outputs[path]) for path in paths)
            return [self._measure_outputs(list(batch.outputs.values()))] if self.options.table else []
        with tempfile.NamedTemporaryFile(dir=batch.opener.scratch_directory) as file:
            try:
                task, tables = self._store_survey(paths, Path(file.name))
            except UnreadableTileError as error:
                yield from self.split_separately([error.path])  # its own job reports it
                others = [path for path in paths if path != error.path]
                return (yield from self.split_survey(others)) if others else []
            yield from batch.run(task, settings)
        return tables

    def _store_survey(self, paths: Sequence[Path], identifier_path: Path) -> tuple[WriteTask, list[ObjectTable]]:
        source = SurveySource(paths, self.batch.opener)
        scan = Scan(source)
        with error_context(paths[0]), self.segmenter.open_objects(scan, self.batch.runner) as objects:
            identifier_path.chmod(0o644)  # workers may run as another user
            with identifier_path.open("wb") as file:
                for start, count in zip(np.cumsum([0, *objects.chunk_sizes]), objects.chunk_sizes, strict=False):
                    file.write(objects.read_range(start, count).data)
            outputs = [self.batch.outputs[path] for path in paths]
            table = _measure_split_scan(self.segmenter, self.options, scan, objects, outputs)
        offsets = {path.absolute(): int(offset) for path, offset in zip(paths, source.offsets, strict=False)}
        names = read_class_names(self.batch.opener.open(paths[0]).file, self.options.names)
        return WriteTask(identifier_path, offsets, objects.methods, names), [table] if table else []

    def _measure_outputs(self, outputs: Sequence[Path]) -> ObjectTable:
        """Measure the objects of outputs that a resumed run leaves as they are."""
        opener = self.batch.opener
        scan = Scan(SurveySource(outputs, opener)) if len(outputs) > 1 else opener.open(outputs[0]).scan
        metric_scan = self.segmenter.to_metric_scan(scan)
        records = measure_objects(metric_scan, metric_scan.build_terrain(), _read_written_identifiers)
        return _describe_records(records, scan, outputs, self.options.names)

    def _select_files(self, paths: Sequence[Path]) -> Batch:
        return replace(self.batch, outputs={path: self.batch.outputs[path] for path in paths})


def _read_written_identifiers(cloud: PointCloud, _start: int) -> np.ndarray:
    return read_identifiers(cloud, find_written_field(cloud) or INSTANCE_FIELD)
