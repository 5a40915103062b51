"""The work on one file of a batch, in this process or on a cluster's worker."""

import logging
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.io import CloudFile, ReadOptions
from fewpoint.pipeline.halos import SurveyTile
from fewpoint.scans.coordinate_frame import CoordinateFrame
from fewpoint.scans.scan import Scan
from fewpoint.scans.tiling import TileRunner

log = logging.getLogger(__name__)

Result = TypeVar("Result")


@dataclass(frozen=True)
class ScanJob:
    """What a task gets for one input. It writes through a ScanWriter, and the batch then publishes the file."""

    file: CloudFile
    scan: Scan  # of `file`, with the halo from adjoining files if there are any
    output_path: Path  # for messages, and for the format
    staging_path: Path  # where the output is written
    runner: TileRunner


ScanTask = Callable[[ScanJob], Result]  # it and its result must be picklable, for a cluster


@dataclass(frozen=True)
class FileOutcome(Generic[Result]):
    """Has a result, an error message, or neither if a resumed run found the output up to date."""

    input_path: Path
    output_path: Path
    result: Result | None = None
    error: str | None = None


class OpenedScan(NamedTuple):
    file: CloudFile
    scan: Scan


class ScanOpener:
    """Opens scans, and caches the last one, which a run over one file would otherwise read several times."""

    def __init__(self, read_options: ReadOptions, scratch_directory: Path | None) -> None:
        self.read_options = read_options
        self.scratch_directory = scratch_directory
        self._cached: OpenedScan | None = None
        self._frames: dict[Path, CoordinateFrame] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_cached": None}

    def open(self, path: Path) -> OpenedScan:
        if self._cached is None or self._cached.file.path != path:
            self._cached = None  # free its points before the next are read
            file = CloudFile(path, self.read_options, self.scratch_directory)
            self._cached = OpenedScan(file, Scan(file, given_frame=self._frames.get(path)))
        return self._cached

    def inspect_scan(self, path: Path) -> Scan:
        """Open a scan ahead of its job. Its frame is kept, as detecting it can cost as much as the labeling."""
        scan = self.open(path).scan
        self._frames[path] = scan.frame
        return scan

    def iter_readable_clouds(self, paths: Iterable[Path]) -> Iterator[PointCloud]:
        """Yield the chunks of all files. An unreadable file is skipped, since its own job reports it."""
        for path in paths:
            try:
                yield from self.open(path).file.iter_chunks()
            except FewpointError:
                continue


@dataclass(frozen=True)
class JobSpec:
    """The picklable description from which a ScanJob is opened."""

    input_path: Path
    output_path: Path
    staging_path: Path
    survey_tile: SurveyTile | None


def run_job(task: ScanTask[Result], spec: JobSpec, opener: ScanOpener, runner: TileRunner) -> FileOutcome[Result]:
    """Run `task` on one file. Any exception becomes the outcome's error."""
    try:
        with error_context(spec.input_path):
            file, scan = opener.open(spec.input_path)
            if not len(scan):
                raise FewpointError("expected at least 1 point, got 0.")
            if spec.survey_tile:
                scan = spec.survey_tile.attach_to(scan)
            spec.staging_path.parent.mkdir(exist_ok=True)
            result = task(ScanJob(file, scan, spec.output_path, spec.staging_path, runner))
    except FewpointError as error:
        message = str(error).replace(str(spec.staging_path), str(spec.output_path))
    except MemoryError:
        message = f"{spec.input_path}: out of memory. Large LAS and LAZ files are streamed, and need the least."
    except Exception as error:  # a bug that one file triggers must not cost the others' results
        log.error("%s: internal error.", spec.input_path, exc_info=True)
        frame = traceback.extract_tb(error.__traceback__)[-1]
        message = f"{spec.input_path}: unexpected {error!r} at {Path(frame.filename).name}:{frame.lineno}."
    else:
        return FileOutcome(spec.input_path, spec.output_path, result)
    return FileOutcome(spec.input_path, spec.output_path, error=message)
