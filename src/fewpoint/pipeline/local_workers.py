"""Worker processes for a batch of many small files, whose time goes to Python code that threads cannot share."""

import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib import import_module
from logging.handlers import QueueHandler
from pathlib import Path
from queue import SimpleQueue

from fewpoint.core.parallel import get_thread_count
from fewpoint.pipeline.jobs import FileOutcome, JobSpec, Result, ScanOpener, ScanTask, run_job
from fewpoint.scans.tiling import TileRunner

MIN_FILES_PER_WORKER = 12  # a worker's start takes as long as about this many small files
MAX_FILE_SIZE = 4 << 20  # bytes; the threads of one process share a larger file well, in less memory
_FILES_PER_REQUEST = 2
_PRELOADED_MODULES = ("fewpoint.io.formats.las", "fewpoint.methods.fused.factories", "fewpoint.pipeline.segmentation")

_log_records: SimpleQueue[logging.LogRecord] = SimpleQueue()  # of a worker


@dataclass(frozen=True)
class LocalWorkers:
    executor: ProcessPoolExecutor

    def run_jobs(
        self, task: ScanTask[Result], specs: Sequence[JobSpec], opener: ScanOpener
    ) -> Iterator[FileOutcome[Result]]:
        """Yield the outcomes of the first of `specs`, in order and after their log records. The caller runs the rest.

        It stops if a worker dies, and yields nothing for a task that would start PyTorch or CUDA in every worker.
        """
        if _is_torch_loaded():
            return
        run_spec = partial(_run_worker_job, pickle.dumps((task, opener)))
        try:
            for outcome, records in self.executor.map(run_spec, specs, chunksize=_FILES_PER_REQUEST):
                for record in records:
                    logging.getLogger(record.name).handle(record)
                yield outcome
        except BrokenExecutor:
            self.executor.shutdown()  # so that no worker still writes a staged file


@contextmanager
def start_local_workers(paths: Sequence[Path]) -> Iterator[LocalWorkers | None]:
    """Yield None unless workers are faster for `paths`. They start at once, while the caller fits its model."""
    worker_count = min(get_thread_count(), len(paths) // MIN_FILES_PER_WORKER)
    if worker_count < 2 or not all(path.is_file() and path.stat().st_size <= MAX_FILE_SIZE for path in paths):
        yield None
        return
    log_level = logging.getLogger("fewpoint").getEffectiveLevel()
    # A forked child would inherit the LAZ codec's thread pool without its threads.
    executor = ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn"), _start_worker, (log_level,))
    try:
        for _ in range(worker_count):
            executor.submit(os.getpid)  # each request starts a process
        yield LocalWorkers(executor)
    finally:
        executor.shutdown(cancel_futures=True)


def _is_torch_loaded() -> bool:
    return "torch" in sys.modules


def _start_worker(log_level: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers
    os.environ["NUMBA_NUM_THREADS"] = "1"
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logger = logging.getLogger("fewpoint")
    logger.handlers = [QueueHandler(_log_records)]
    logger.setLevel(log_level)
    for name in _PRELOADED_MODULES:
        import_module(name)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


_load_cached = lru_cache(1)(pickle.loads)  # a model caches the heads that it fits for other attributes


def _run_worker_job(pickled_task: bytes, spec: JobSpec) -> tuple[FileOutcome[Result], list[logging.LogRecord]]:
    task, opener = _load_cached(pickled_task)
    outcome = run_job(task, spec, opener, TileRunner(opener.scratch_directory))
    return outcome, [_log_records.get() for _ in range(_log_records.qsize())]
