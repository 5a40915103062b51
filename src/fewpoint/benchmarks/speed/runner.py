"""Time each case in a process of its own, so that its peak memory is its own too."""

import shlex
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from fewpoint.benchmarks.speed.cases import CASES, GIVEN_SIZE, INPUTS, SYNTHETIC_SIZES, Case, Script, select_cases
from fewpoint.benchmarks.speed.timing import Measurement, measure_process
from fewpoint.core.errors import require_extra
from fewpoint.core.progress import track_progress

MIN_COMMAND_SECONDS = 3.0  # a command is repeated until its runs add up to this, and the median run counts
MAX_COMMAND_RUN_COUNT = 10
MIN_CALL_SECONDS = 1.5
MAX_WARM_UP_SECONDS = 10.0
OUTPUT_DIRECTORY_NAME = "out"

Row = dict[str, str | float]


@dataclass
class Workspace:
    """A directory with the input files of one size, and the baselines that were already measured in it."""

    directory: Path
    size: str
    given_paths: list[str]
    written_inputs: set[str] = field(default_factory=set)
    process_baselines: dict[Script, Measurement] = field(default_factory=dict)
    call_baselines: dict[Script, Measurement] = field(default_factory=dict)

    def write_inputs(self, case: Case) -> None:
        for name in case.input_writers:
            if name not in self.written_inputs:
                code = f"from {INPUTS} import {name}; {name}({self.size!r}, *{self.given_paths})"
                measure_process([sys.executable, "-c", code], self.directory)
                self.written_inputs.add(name)

    def measure_command(
        self, arguments: Sequence[str], clear_cache: bool = False, is_serial: bool = False
    ) -> Measurement:
        runs: list[Measurement] = []
        while sum(run.seconds for run in runs) < MIN_COMMAND_SECONDS and len(runs) < MAX_COMMAND_RUN_COUNT:
            output_directory = self._clear_output_directory()
            environment = {"NUMBA_CACHE_DIR": str(output_directory)} if clear_cache else {}
            environment |= {"NUMBA_NUM_THREADS": "1"} if is_serial else {}
            runs.append(measure_process(arguments, self.directory, environment)[0])
        return statistics.median_high(runs)

    def measure_statement(self, script: Script) -> Measurement:
        """Return the seconds of the script's statement alone, and the memory of its whole process."""
        self._clear_output_directory()
        code = (
            f"from fewpoint.benchmarks.speed.timing import measure_call\n{script.setup}\n"
            f"print(measure_call(lambda: {script.statement}, {MIN_CALL_SECONDS}, {MAX_WARM_UP_SECONDS}))"
        )
        measurement, output = measure_process([sys.executable, "-c", code], self.directory)
        return measurement._replace(seconds=float(output.splitlines()[-1]))

    def measure_case(self, case: Case, peer_arguments: Sequence[str]) -> Iterator[Row]:
        """A command is compared with a whole process, and a Python call with a call."""
        baseline_name, baseline = case.baseline
        if case.command:
            command, *arguments = case.command.split()
            command_line = [sys.executable, "-m", "fewpoint", command, *arguments]
            measurement = self.measure_command(command_line, case.clear_cache)
            if case.compares_cores:
                yield _make_row("command", measurement, "one core", self.measure_command(command_line, is_serial=True))
            elif peer_arguments and case.has_peer:
                yield _make_row("command", measurement, "the peer", self.measure_command([*peer_arguments, *arguments]))
            else:
                if baseline not in self.process_baselines:
                    self.process_baselines[baseline] = self.measure_command([sys.executable, "-c", "\n".join(baseline)])
                yield _make_row("command", measurement, baseline_name, self.process_baselines[baseline])
        if case.script:
            if baseline not in self.call_baselines:
                self.call_baselines[baseline] = self.measure_statement(baseline)
            measurement = self.measure_statement(case.script)
            yield _make_row(case.script_interface, measurement, baseline_name, self.call_baselines[baseline])

    def _clear_output_directory(self) -> Path:
        output_directory = self.directory / OUTPUT_DIRECTORY_NAME
        shutil.rmtree(output_directory, ignore_errors=True)
        output_directory.mkdir()
        return output_directory


def measure_speed(
    only: Sequence[str], sizes: Sequence[str], peer: str | None, scan: Path | None, example: Path | None
) -> Iterator[Row]:
    """Yield a row for each size, case and interface.

    only: texts, one of which a case's name must contain. If empty, all cases run.
    peer: a command line that takes the arguments of `fewpoint segment`.
    scan, example: files to use in place of the synthetic ones.
    """
    # The cases run in a temporary directory, so relative paths would not resolve.
    peer_arguments = [str(Path(word).absolute()) if Path(word).is_file() else word for word in shlex.split(peer or "")]
    given_paths = [str(path.absolute()) for path in (scan, example) if path]
    cases = select_cases(CASES, only)
    if not given_paths and any(case.needs_torch for case in cases):
        _check_torch_installed()
    for size in [GIVEN_SIZE] if given_paths else sizes or SYNTHETIC_SIZES:
        with tempfile.TemporaryDirectory(prefix="fewpoint-") as directory:
            workspace = Workspace(Path(directory), size, given_paths)
            for case in track_progress([case for case in cases if size in case.sizes], f"Cases, {size}"):
                workspace.write_inputs(case)
                for row in workspace.measure_case(case, peer_arguments):
                    yield {"Case": case.name, "Size": size, **row}


def _check_torch_installed() -> None:
    """Importing PyTorch here would add to every case's peak memory."""
    with require_extra("torch"):
        if find_spec("torch") is None:
            raise ModuleNotFoundError(name="torch")


def _make_row(interface: str, measurement: Measurement, baseline_name: str, baseline: Measurement) -> Row:
    return {
        "Interface": interface,
        "ms": 1000 * measurement.seconds,
        "MB": round(measurement.megabytes),
        "Baseline": baseline_name,
        "Baseline ms": 1000 * baseline.seconds,
        "Baseline MB": round(baseline.megabytes),
        "Speed-up": baseline.seconds / measurement.seconds,
    }
