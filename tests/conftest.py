import os
import subprocess
import sys

import hypothesis
import numpy as np
import pytest

import fewpoint
from fewpoint.datasets.synthetic import generate_room, generate_village

from support import SHARED_DATA, strip_labels

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The directory of third-party scans and reference outputs beside the checkout."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the evaluation data is not beside the checkout")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


@pytest.fixture(scope="session")
def example():
    return generate_village(1, size=48, density=6)


@pytest.fixture(scope="session")
def truth():
    return generate_village(2, size=48, density=6)


@pytest.fixture(scope="session")
def model(example):
    return fewpoint.Segmenter().fit(example)


@pytest.fixture
def village_files(example, truth):
    """example.laz, scan.laz and truth.laz in the test's directory."""
    for name, cloud in {"example": example, "scan": strip_labels(truth), "truth": truth}.items():
        fewpoint.write(f"{name}.laz", cloud)


@pytest.fixture(scope="session")
def room_directory(tmp_path_factory):
    """Generated rooms as N × 7 arrays with S3DIS's codes."""
    directory = tmp_path_factory.mktemp("rooms")
    s3dis_codes = np.array([0, 0, 1, 0, 2, 7, 8, 10])
    for seed in range(3):
        cloud = generate_room(seed, density=600)
        np.save(
            directory / f"room_{seed}.npy",
            np.column_stack([cloud.xyz, np.round(cloud.rgb * 255), s3dis_codes[cloud.labels]]),
        )
    return directory


@pytest.fixture
def dask_cluster():
    """A scheduler and two workers on loopback: a client, and the workers' processes."""
    dask, environment = [sys.executable, "-m", "dask"], os.environ | {"NUMBA_NUM_THREADS": "1"}
    loopback_options = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    lines = [f"scheduler {loopback_options} --port 0 --scheduler-file dask.json"]
    lines += [f"worker {loopback_options} --scheduler-file dask.json --nthreads 1 --no-nanny"] * 2
    processes = [subprocess.Popen(dask + line.split(), env=environment, stderr=subprocess.DEVNULL) for line in lines]
    try:
        from distributed import Client

        with Client(scheduler_file="dask.json", timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, 60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
