"""Timing of calls and of processes. Only the standard library is imported, because a child inherits its peak memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fewpoint.core.errors import FewpointError

MAX_CALL_COUNT = 50
MAX_RSS_PER_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e3  # macOS reports bytes, and Linux kilobytes


class Measurement(NamedTuple):
    seconds: float
    megabytes: float  # the process's peak resident memory


def measure_call(run: Callable[[], object], min_total_seconds: float, max_warm_up_seconds: float) -> float:
    """Return the median seconds of calls that together take `min_total_seconds`.

    The first call loads or compiles code, and does not count. If it exceeds `max_warm_up_seconds`, it is the only one.
    """

    def time_once() -> float:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    warm_up_seconds = time_once()
    if warm_up_seconds > max_warm_up_seconds:
        return warm_up_seconds
    durations = [time_once()]
    while sum(durations) < min_total_seconds and len(durations) < MAX_CALL_COUNT:
        durations.append(time_once())
    return statistics.median(durations)


def measure_process(
    arguments: Sequence[str], directory: Path, environment: Mapping[str, str] | None = None
) -> tuple[Measurement, str]:
    """Run a program in `directory`, with `environment` added to ours. Return its cost and its standard output."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(
            arguments, cwd=directory, stdout=stdout, stderr=stderr, env={**os.environ, **(environment or {})}
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            last_line = "".join(stderr.readlines()[-1:]).strip()
            raise FewpointError(f"{arguments[0]}: expected exit status 0, got {process.returncode}: {last_line}")
        return Measurement(seconds, usage.ru_maxrss / MAX_RSS_PER_MEGABYTE), stdout.read()
