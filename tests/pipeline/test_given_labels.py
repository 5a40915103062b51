"""`evaluate` scores only the labels that a run predicted."""

import json
import shutil
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import fewpoint
from fewpoint.datasets.synthetic import sample_clicks
from fewpoint.pipeline.given_labels import GivenPoints

from support import compute_miou, read_labels, run_command, strip_labels


def evaluate_files(arguments):
    return json.loads(run_command(f"evaluate {arguments} --json").stdout)


def test_a_scans_own_examples_are_left_out(village_files, truth):
    is_given = truth.xyz[:, 0] < 24
    fewpoint.write("half.laz", truth.with_labels(np.where(is_given, truth.labels, -1)))
    run_command("segment half.laz -o out.laz")
    report = evaluate_files("out.laz truth.laz")
    assert (report["excluded"], report["points"]) == (is_given.sum(), np.sum(~is_given))
    assert report["miou"] == compute_miou(read_labels("out.laz")[~is_given], truth.labels[~is_given])
    assert evaluate_files("out.laz truth.laz --include-examples")["points"] == len(truth)

    shutil.copyfile("out.laz", "copy.laz")  # a copy has no record
    assert evaluate_files("copy.laz truth.laz --examples half.laz") == report
    Path("half.laz").unlink()
    assert "has changed or moved" in run_command("evaluate out.laz truth.laz").stderr


def test_cut_outs_are_found_by_position(village_files, truth):
    clicks = sample_clicks(truth.labels, 30)
    for code in (2, 6):
        fewpoint.write(f"{code}.laz", strip_labels(truth)[clicks == code])
    run_command("segment scan.laz --examples 2=2.laz --examples 6=6.laz -o out.laz")
    assert evaluate_files("out.laz truth.laz")["excluded"] == 60


def test_copies_of_existing_labels_give_no_score(village_files, truth):
    fewpoint.write("tile.laz", truth.with_labels(np.where(truth.labels == 2, 2, 1)))
    run_command("segment tile.laz --examples example.laz --only 1 --output-field guess -o out.laz")
    report = evaluate_files("out.laz tile.laz --predicted-field guess --unlabelled 1")
    assert report["miou"] is None and report["excluded"] == np.sum(truth.labels == 2)
    assert evaluate_files("out.laz truth.laz --predicted-field guess")["points"] == np.sum(truth.labels != 2)


def test_a_model_is_not_scored_on_its_own_example(village_files):
    run_command("fit example.laz -o a.model")
    run_command("segment example.laz truth.laz --model a.model -o out")
    result = run_command("evaluate out/example.laz example.laz")
    assert not result.stdout and "There is no score" in result.stderr
    assert evaluate_files("out/truth.laz truth.laz")["excluded"] == 0


@given(st.lists(st.booleans(), min_size=1, max_size=60), st.integers(1, 20), st.integers(1, 20))
def test_bits_are_written_and_read_in_any_runs(values, write_size, read_size):
    mask = np.array(values)
    points = GivenPoints(np.zeros(len(mask) // 8 + 1, np.uint8))
    for start in range(0, len(mask), write_size):
        points.add_mask(start, mask[start : start + write_size])
    runs = [points.get_mask(start, min(start + read_size, len(mask))) for start in range(0, len(mask), read_size)]
    assert np.array_equal(np.concatenate(runs), mask)
