"""A job as a cluster's worker runs it."""

import logging
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic

from fewpoint.io import ReadOptions
from fewpoint.pipeline.jobs import FileOutcome, JobSpec, Result, ScanOpener, ScanTask, run_job
from fewpoint.scans.tiling import TileRunner


@dataclass(frozen=True)
class RemoteOutcome(Generic[Result]):
    outcome: FileOutcome[Result]
    warnings: list[str]  # such as the fields that the output drops; the user does not see a worker's log


class _WarningCollector(logging.Handler):
    """Collects the warnings of the thread that creates it, since a worker may run several jobs at once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.thread_id = threading.get_ident()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self.thread_id:
            self.messages.append(record.getMessage())


def run_remote_job(
    task: ScanTask[Result],
    working_directory: Path,
    read_options: ReadOptions,
    scratch_directory: Path | None,
    spec: JobSpec,
) -> RemoteOutcome[Result]:
    """`working_directory` is the client's, to which `spec.input_path` is relative."""
    absolute_spec = replace(spec, input_path=working_directory / spec.input_path)
    opener = ScanOpener(read_options, scratch_directory)
    logger = logging.getLogger("fewpoint")
    collector = _WarningCollector()
    logger.addHandler(collector)
    try:
        outcome = run_job(task, absolute_spec, opener, TileRunner(scratch_directory))
    finally:
        logger.removeHandler(collector)
    return RemoteOutcome(replace(outcome, input_path=spec.input_path), collector.messages)
