import logging
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import fewpoint
from fewpoint.datasets.synthetic import generate_village, sample_clicks
from fewpoint.io import ReadOptions
from fewpoint.pipeline.cluster import Cluster, LostTask
from fewpoint.pipeline.jobs import FileOutcome, JobSpec
from fewpoint.pipeline.remote import RemoteOutcome, run_remote_job

from support import compute_miou, read_labels, run_command, start_command, strip_labels


def read_contents(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


def test_a_cluster_labels_as_a_local_run_does(dask_cluster, model, stream_small_files):
    client, workers = dask_cluster
    model.save("village.model")
    village = generate_village(5, size=120, density=3)
    Path("tiles").mkdir()
    for index in range(6):
        fewpoint.write(f"tiles/{index}.laz", strip_labels(village)[village.xyz[:, 0] // 20 == index])
    command = "segment tiles --model village.model"
    run_command(f"{command} -o local")
    with start_command(f"{command} --scheduler {client.scheduler.address} -o remote", stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        workers[0].kill()
        run.stdout.read()
    assert run.returncode == 0 and read_contents("remote") == read_contents("local")

    fewpoint.write("village.laz", replace(village, labels=sample_clicks(village.labels, 20)))
    stream_small_files()
    run_command("segment village.laz -o local.laz")
    run_command(f"segment village.laz --scheduler {client.scheduler.address} -o remote.laz")
    assert Path("remote.laz").read_bytes() == Path("local.laz").read_bytes()
    assert compute_miou(read_labels("remote.laz"), village.labels) > 75


def test_a_worker_returns_its_warnings():
    def warn(job):
        logging.getLogger("fewpoint.io").warning("%s: dropped", job.output_path)
        return len(job.scan)

    fewpoint.write("a.ply", fewpoint.PointCloud([[0, 0, 0]]))
    spec = JobSpec(Path("a.ply"), Path("out.ply"), Path("staging/out.ply"), None)
    remote = run_remote_job(warn, Path.cwd(), ReadOptions(), None, spec)
    assert remote == RemoteOutcome(FileOutcome(Path("a.ply"), Path("out.ply"), 1), ["out.ply: dropped"])


def test_an_item_that_kills_its_worker_fails_alone():
    distributed = pytest.importorskip("distributed")
    import dask

    def exit_on_first_item(item):
        if item == 0:
            os._exit(1)
        return item

    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),  # blames the queued items at the first death
        distributed.LocalCluster(**options) as local_cluster,
        distributed.Client(local_cluster, set_as_default=False) as client,
    ):
        values = list(Cluster(client).map_isolated(exit_on_first_item, range(5)))
    assert [value.item for value in values if isinstance(value, LostTask)] == [0]
    assert sorted(value for value in values if not isinstance(value, LostTask)) == [1, 2, 3, 4]


def test_a_run_ends_when_no_worker_is_left(dask_cluster, monkeypatch):
    monkeypatch.setattr("fewpoint.pipeline.cluster.WORKER_TIMEOUT", 2)
    (lost_task,) = Cluster(dask_cluster[0]).map_isolated(os._exit, [1])
    assert "`resume=True`" in lost_task.reason
