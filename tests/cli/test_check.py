import json
from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint.benchmarks.label_errors import change_patches, compute_found_share
from fewpoint.io import cloud_file
from fewpoint.scans import cell_store

from support import invoke_command, list_files, run_command, run_failing_command, strip_labels


@pytest.fixture(autouse=True)
def labels(truth):
    changed = change_patches(truth.xyz, truth.labels, np.random.default_rng(0))
    fewpoint.write("delivered.laz", truth.with_labels(changed))
    return changed


def test_without_an_output_nothing_is_written():
    before = list_files()
    (entry,) = json.loads(run_command("check delivered.laz --json").stdout)
    assert list_files() == before and entry["output"] is None and entry["status"] == "read"
    expected = fewpoint.check_labels(fewpoint.read("delivered.laz")).regions[0]
    assert entry["regions"][0]["position"] == list(expected.position)
    assert f"1. At {expected.position}: {expected.point_count} points" in run_command("check delivered.laz").stdout
    assert "--output" in run_failing_command("check delivered.laz --resume")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_output_keeps_its_labels_and_gains_a_field(labels, truth, is_streamed, monkeypatch):
    if is_streamed:
        monkeypatch.setattr(cloud_file, "MAX_IN_MEMORY_POINT_COUNT", 5000)
        monkeypatch.setattr(cloud_file, "CHUNK_POINT_COUNT", 5000)
        monkeypatch.setattr(cell_store, "MAX_TILE_POINT_COUNT", 5000)
    run_command("check delivered.laz -o out.laz")
    output = fewpoint.read("out.laz")
    assert np.array_equal(output.labels, labels)
    assert compute_found_share(output.attributes["suspect"], labels != truth.labels) > 85
    assert not run_command("check delivered.laz -o out.laz --resume").stdout


def test_a_model_gives_the_second_opinion_and_a_users_field_stays(model, truth):
    model.save("a.model")
    fewpoint.write("own.laz", truth.with_labels(np.full(len(truth), 2)).with_attribute("suspect", np.ones(len(truth))))
    run_command("check own.laz --model a.model -o out.laz")
    attributes = fewpoint.read("out.laz").attributes
    assert attributes["suspect"].all() and np.mean(attributes["fewpoint_suspect"][truth.labels == 6] > 0.5) > 0.8


def test_a_file_without_labels_does_not_stop_the_others(truth):
    fewpoint.write("empty.laz", strip_labels(truth))
    result = invoke_command("check delivered.laz empty.laz --report report.html")
    assert result.exit_code == 1 and "empty.laz: expected labels to check" in result.stderr
    assert all(text in Path("report.html").read_text() for text in ("Looks like", "expected labels to check"))


def test_a_cluster_gives_the_same_result(dask_cluster):
    address = dask_cluster[0].scheduler.address
    assert run_command(f"check delivered.laz --scheduler {address}").stdout == run_command("check delivered.laz").stdout
