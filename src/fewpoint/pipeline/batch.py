"""Run one task on many files: plan the outputs, skip those that are up to date, and isolate failures."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fewpoint.core.errors import FewpointError
from fewpoint.core.progress import track_progress
from fewpoint.io import ReadOptions
from fewpoint.io.paths import is_same_file, list_input_files, plan_outputs
from fewpoint.pipeline.adjoining import Survey, detect_surveys
from fewpoint.pipeline.cluster import Cluster, LostTask, connect_cluster
from fewpoint.pipeline.halos import GetHaloWidth, SurveyTile, prepare_survey_tiles
from fewpoint.pipeline.jobs import FileOutcome, JobSpec, Result, ScanOpener, ScanTask, run_job
from fewpoint.pipeline.local_workers import LocalWorkers, start_local_workers
from fewpoint.pipeline.provenance import (
    OutputState,
    Provenance,
    compute_digest,
    compute_run_key,
    get_file_stamp,
    get_output_state,
    write_record,
)
from fewpoint.pipeline.publish import publish_output
from fewpoint.pipeline.remote import run_remote_job
from fewpoint.pipeline.scratch import open_scratch_directory
from fewpoint.scans.tiling import TileRunner

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BatchOptions:
    output: str | None  # a file for one input, or a directory; None for a task that writes nothing
    force: bool = False
    resume: bool = False
    adjoining: bool | None = None  # whether the inputs are tiles of one survey; detected from their bounds if None
    scheduler: str | None = None  # the address of a Dask scheduler
    scratch: Path | None = None  # the parent of the scratch directory; the output directory if None
    output_format: str | None = None  # the extension of the outputs in a directory; each input's own if None
    uses_processes: bool = False  # for many small files; each one imports the main module, which must allow that


@dataclass(frozen=True)
class _FilePlan:
    provenance: Provenance
    state: OutputState | None  # None unless the run is resumed


@contextmanager
def open_batch(
    paths: Iterable[str | Path], options: BatchOptions, read_options: ReadOptions, dependencies: Sequence[Path] = ()
) -> Iterator["Batch"]:
    """Check the outputs, create the scratch directories and connect to the cluster, all before any work.

    paths: files and directories.
    dependencies: the other files that the run reads, such as models and examples. No output replaces one, and
        a change of one makes every output outdated.
    """
    inputs = list_input_files(paths)
    if options.output is None:
        if options.resume:
            raise FewpointError("`resume=True` skips outputs that are up to date, so it needs `output=`.")
        outputs = {path: path for path in inputs}
        # A cluster's workers need a directory that they share, which the system's temporary one is not.
        output_directory = options.scratch or (inputs[0].parent if options.scheduler else Path(tempfile.gettempdir()))
    else:
        outputs = plan_outputs(
            inputs, options.output, options.force, options.resume, dependencies, options.output_format
        )
        output_directory = next(iter(outputs.values())).parent
    with ExitStack() as stack:
        # Outputs are staged on their own file system, where a rename is atomic.
        staging_directory = stack.enter_context(open_scratch_directory(output_directory))
        scratch_directory = staging_directory
        if options.scratch:
            scratch_directory = stack.enter_context(open_scratch_directory(options.scratch))
        cluster = workers = None
        if options.scheduler:
            cluster = stack.enter_context(connect_cluster(options.scheduler, [staging_directory, scratch_directory]))
        elif options.uses_processes:
            workers = stack.enter_context(start_local_workers(list(outputs)))
        opener = ScanOpener(read_options, scratch_directory)
        yield Batch(outputs, options, tuple(dependencies), opener, staging_directory, cluster, workers)


@dataclass(frozen=True)
class Batch:
    outputs: dict[Path, Path]  # by input; the input itself if the task writes nothing
    options: BatchOptions
    dependencies: tuple[Path, ...]
    opener: ScanOpener
    staging_directory: Path
    cluster: Cluster | None
    workers: LocalWorkers | None

    @property
    def inputs(self) -> list[Path]:
        return list(self.outputs)

    @property
    def runner(self) -> TileRunner:
        runner = TileRunner(self.opener.scratch_directory)
        return replace(runner, map_tiles=self.cluster.map) if self.cluster else runner

    def run(
        self, task: ScanTask[Result], settings: object, get_halo_width: GetHaloWidth | None = None
    ) -> Iterator[FileOutcome[Result]]:
        """Yield the outcome of every input, as soon as its output has its final name.

        settings: a value whose `repr` has every setting that affects the outputs, and no memory address.
        get_halo_width: the distance up to which the task's result for a point depends on others. With None, files
            are always processed independently.
        """
        surveys = self.find_surveys() if get_halo_width else []
        plans = self._plan_files(settings, surveys)
        pending = {path: plan for path, plan in plans.items() if plan.state is not OutputState.UP_TO_DATE}
        if self.options.resume:
            log.info("%d of %d outputs are up to date.", len(plans) - len(pending), len(plans))
        yield from (FileOutcome(path, self.outputs[path]) for path in plans if path not in pending)

        tiles: dict[Path, SurveyTile] = {}
        for survey in surveys:
            if get_halo_width and not pending.keys().isdisjoint(survey.neighbors):
                tiles |= self._prepare_tiles(survey, pending, get_halo_width)
        specs = {}
        for index, path in enumerate(pending):
            staging_path = self.staging_directory / str(index) / self.outputs[path].name
            specs[path] = JobSpec(path, self.outputs[path], staging_path, tiles.get(path))
        for outcome in track_progress(self._run_jobs(task, list(specs.values())), "Files", len(specs)):
            yield self._publish(outcome, specs[outcome.input_path], plans[outcome.input_path])

    def is_up_to_date(self, settings: object) -> bool:
        """Return whether `run` with these `settings`, and no halo, would skip every input."""
        return all(plan.state is OutputState.UP_TO_DATE for plan in self._plan_files(settings, []).values())

    def find_surveys(self) -> list[Survey]:
        """Return the groups of inputs that adjoin."""
        if self.options.adjoining is False or len(self.outputs) == 1:
            return []
        if self.options.adjoining:
            return [Survey({path: [] for path in self.outputs}, min_corner=None)]
        surveys = detect_surveys(self.inputs, lambda path: self.opener.open(path).file)
        if tile_count := sum(len(survey.neighbors) for survey in surveys):
            log.info("%d files adjoin, and are processed as tiles; `adjoining=False` separates them.", tile_count)
        return surveys

    def _plan_files(self, settings: object, surveys: Sequence[Survey]) -> dict[Path, _FilePlan]:
        run_key = compute_run_key([settings, self.opener.read_options], self.dependencies)
        is_in_place = {path: is_same_file(path, output_path) for path, output_path in self.outputs.items()}
        # A tile also depends on its neighbors. An input that the run itself replaces is identified by name alone.
        identities = {path: path.name if is_in_place[path] else get_file_stamp(path) for path in self.outputs}
        tile_keys = {}
        for survey in surveys:
            # Declared tiles have no list of neighbors, so each depends on all.
            shared = survey.min_corner or compute_digest(sorted(identities.values()))
            for path, neighbors in survey.neighbors.items():
                tile_keys[path] = compute_digest([run_key, shared, sorted(identities[other] for other in neighbors)])
        plans = {}
        for path, output_path in self.outputs.items():
            provenance = Provenance.from_input(path, tile_keys.get(path, run_key))
            state = get_output_state(output_path, provenance, is_in_place[path]) if self.options.resume else None
            plans[path] = _FilePlan(provenance, state)
        return plans

    def _prepare_tiles(
        self, survey: Survey, pending: dict[Path, _FilePlan], get_halo_width: GetHaloWidth
    ) -> dict[Path, SurveyTile]:
        halo_directory = Path(tempfile.mkdtemp(prefix="halos-", dir=self.opener.scratch_directory))
        halo_directory.chmod(halo_directory.parent.stat().st_mode)  # workers may run as another user
        return prepare_survey_tiles(
            list(survey.neighbors), pending, lambda path: self.opener.open(path).scan, get_halo_width, halo_directory
        )

    def _run_jobs(self, task: ScanTask[Result], specs: list[JobSpec]) -> Iterator[FileOutcome[Result]]:
        """A worker takes a whole file. A streamed file is tiled in this process, and workers take its tiles."""
        local_specs = specs
        if self.cluster:
            is_streamed = {spec.input_path: self._is_streamed(spec.input_path) for spec in specs}
            local_specs = [spec for spec in specs if is_streamed[spec.input_path]]
            remote_specs = [spec for spec in specs if not is_streamed[spec.input_path]]
            yield from self._run_on_workers(self.cluster, task, remote_specs)
        elif self.workers:
            for index, outcome in enumerate(self.workers.run_jobs(task, specs, self.opener)):
                local_specs = specs[index + 1 :]
                yield outcome
        for spec in local_specs:
            yield run_job(task, spec, self.opener, self.runner)

    def _run_on_workers(
        self, cluster: Cluster, task: ScanTask[Result], specs: list[JobSpec]
    ) -> Iterator[FileOutcome[Result]]:
        run_spec = partial(run_remote_job, task, Path.cwd(), self.opener.read_options, self.opener.scratch_directory)
        for value in cluster.map_isolated(run_spec, specs):
            if isinstance(value, LostTask):
                spec = value.item
                yield FileOutcome(spec.input_path, spec.output_path, error=f"{spec.input_path}: {value.reason}")
            else:
                for message in value.warnings:
                    log.warning("%s", message)
                yield value.outcome

    def _is_streamed(self, path: Path) -> bool:
        try:
            return self.opener.open(path).file.is_streamed
        except FewpointError:
            return False  # the file's own job reports it

    def _publish(self, outcome: FileOutcome[Result], spec: JobSpec, plan: _FilePlan) -> FileOutcome[Result]:
        if outcome.error or self.options.output is None:
            return outcome
        try:
            may_replace = self.options.force or plan.state is OutputState.OUTDATED
            publish_output(spec.staging_path, spec.output_path, may_replace)
        except FewpointError as error:
            return replace(outcome, result=None, error=str(error))
        write_record(spec.output_path, plan.provenance)
        return outcome
