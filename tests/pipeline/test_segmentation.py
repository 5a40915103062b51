"""The labels must not depend on whether a scan is in memory, streamed, or split into files."""

import json
from pathlib import Path

import laspy
import numpy as np
import pytest

import fewpoint
from fewpoint.datasets.synthetic import generate_village, sample_clicks
from fewpoint.scans.tile import BLOCK_WIDTH

from support import read_labels, run_command, run_failing_command, strip_labels

SEAM_X = 73


@pytest.fixture(scope="module")
def village():
    cloud = generate_village(5, size=160, density=3)
    return cloud[np.random.default_rng(0).permutation(len(cloud))]


@pytest.fixture(autouse=True)
def model_file(model):
    model.save("village.model")


@pytest.mark.parametrize("source", ["--model village.model", "--examples marked.laz", ""])
def test_streamed_and_in_memory_runs_agree(village, model, stream_small_files, source):
    fewpoint.write("marked.laz", village.with_labels(sample_clicks(village.labels, 20)))
    run_command(f"segment marked.laz {source} -o whole.laz")
    stream_small_files()
    run_command(f"segment marked.laz {source} --confidence -o tiled.laz")
    assert not list(Path().glob(".fewpoint*"))
    is_equal = read_labels("whole.laz") == read_labels("tiled.laz")
    voxel_xy = (village.xyz - village.xyz.min(0))[:, :2] / model.example_scale.resolution
    is_near_border = ((voxel_xy + 8) % BLOCK_WIDTH < 16).any(1)
    assert is_equal.mean() >= 0.99 and is_equal[is_near_border].mean() >= 0.99
    assert np.array_equal(fewpoint.read("tiled.laz").xyz, fewpoint.read("marked.laz").xyz)


def test_a_streamed_scan_keeps_its_protected_labels_in_any_format(village, stream_small_files):
    is_water = np.arange(len(village)) % 7 == 0
    fewpoint.write("scan.laz", village.with_labels(np.where(is_water, 9, 1)))
    stream_small_files()
    (report,) = json.loads(run_command("segment scan.laz --model village.model --json -o out.laz").stdout)
    run_command("segment scan.laz --model village.model -o out.ply")
    assert report["kept"] == {"9": is_water.sum()} and report["points"] == len(village)
    assert np.array_equal(read_labels("out.laz") == 9, is_water)
    assert np.array_equal(read_labels("out.ply"), read_labels("out.laz"))
    run_failing_command("segment scan.laz --model village.model --output-field Classification -o other.laz")
    assert not list(Path().glob(".fewpoint*"))


def test_info_evaluate_and_render_stream(village, stream_small_files):
    fewpoint.write("village.laz", village)
    fewpoint.write("other.laz", village.with_labels(np.roll(village.labels, 1)))
    commands = ["info village.laz --json", "evaluate other.laz village.laz --json"]
    expected = [json.loads(run_command(command).stdout) for command in commands]
    run_command("render village.laz -o whole.png")
    stream_small_files()
    assert [json.loads(run_command(command).stdout) for command in commands] == expected
    run_command("render village.laz -o streamed.png")
    assert Path("whole.png").read_bytes() == Path("streamed.png").read_bytes()


def test_adjoining_files_show_no_seam(village):
    fewpoint.write("village.laz", strip_labels(village))
    las, is_left = laspy.read("village.laz"), village.xyz[:, 0] < SEAM_X
    Path("tiles").mkdir()
    las[is_left].write("tiles/left.laz")
    las[~is_left].write("tiles/right.laz")
    run_command("segment village.laz --model village.model -o whole.laz")

    def compute_seam_agreement(flag):
        run_command(f"segment tiles --model village.model {flag} --force -o out")
        labels = np.empty(len(village), int)
        labels[is_left], labels[~is_left] = read_labels("out/left.laz"), read_labels("out/right.laz")
        return np.mean((labels == read_labels("whole.laz"))[np.abs(village.xyz[:, 0] - SEAM_X) < 5])

    agreement = compute_seam_agreement("")
    assert agreement == compute_seam_agreement("--adjoining") > 0.995
    assert compute_seam_agreement("--no-adjoining") < agreement
    run_command("segment tiles/left.laz --model village.model -o alone.laz")
    assert Path("alone.laz").read_bytes() == Path("out/left.laz").read_bytes()
