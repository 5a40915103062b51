import os
import subprocess
from pathlib import Path

import pytest

import fewpoint
from fewpoint.datasets.synthetic import generate_village
from fewpoint.io import ReadOptions
from fewpoint.pipeline import local_workers
from fewpoint.pipeline.batch import BatchOptions, open_batch

from support import start_command, strip_labels
from worker_tasks import TaskThatKillsWorkers


@pytest.fixture
def small_files():
    Path("scans").mkdir()
    for seed in range(2 * local_workers.MIN_FILES_PER_WORKER):
        fewpoint.write(f"scans/{seed:02}.laz", strip_labels(generate_village(seed, size=30, density=2)))


def test_workers_give_the_same_files_and_messages_as_one_process(small_files, model):
    model.save("village.model")
    Path("scans/05.laz").write_bytes(b"not a scan")
    results = []
    for thread_count in "12":
        environment = os.environ | {"NUMBA_NUM_THREADS": thread_count}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with start_command("segment scans --model village.model -o out", env=environment, **pipes) as run:
            stdout, stderr = run.communicate()
        messages = [line for line in stderr.splitlines() if ".laz" in line]
        results.append((run.returncode, stdout, messages, {p.name: p.read_bytes() for p in Path("out").iterdir()}))
        Path("out").rename(f"out_{thread_count}")
    assert results[0] == results[1]
    assert len(results[0][3]) == 23 and any("05.laz" in line for line in results[0][2])


def test_the_parent_finishes_the_files_of_a_dead_worker(small_files, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    monkeypatch.setattr(local_workers, "_is_torch_loaded", lambda: False)
    with open_batch(["scans"], BatchOptions("out", uses_processes=True), ReadOptions()) as batch:
        outcomes = list(batch.run(TaskThatKillsWorkers(os.getpid()), "settings"))
    assert [outcome.input_path for outcome in outcomes] == sorted(Path("scans").iterdir())
    assert outcomes[0].result != os.getpid() == outcomes[9].result
    assert len(list(Path("out").iterdir())) == len(outcomes)
