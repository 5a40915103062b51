import gc
import json
from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint.benchmarks.click_latency import create_click_callback
from fewpoint.benchmarks.labelling import iter_additions
from fewpoint.datasets.synthetic import generate_village, sample_clicks

from support import run_command


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr("fewpoint.benchmarks.labelling.SEED_COUNT", 1)
    Path("site").mkdir()
    for name, seed in {"a": 1, "b": 2}.items():
        fewpoint.write(f"site/{name}.laz", generate_village(seed, size=32, density=4))
    Path("site/site.json").write_text('{"transfer": {"a": ["b"]}, "clicks": ["b"]}')


def test_each_addition_lies_in_one_class(truth):
    _, *additions = iter_additions(truth.xyz, truth.labels, np.random.default_rng(0))
    assert all(len(np.unique(truth.labels[addition.point_indices])) == 1 for addition in additions)
    assert {len(indices) for kind, indices in additions if kind == "click"} == {1}
    assert max(len(indices) for kind, indices in additions if kind == "stroke") > 5


@pytest.mark.usefixtures("site")
@pytest.mark.parametrize("flags", ["", "--fill"])
def test_additions(flags):
    rows = json.loads(run_command(f"benchmark additions site --json {flags}").stdout)
    assert [(row["Addition"], row["Count"]) for row in rows] == [("click", 3), ("stroke", 3), ("box", 3), ("all", 9)]
    assert rows[-1]["Worst change"] == min(row["Worst change"] for row in rows[:-1])


@pytest.mark.usefixtures("site")
def test_corrections():
    (row,) = json.loads(run_command("benchmark corrections site --json").stdout)
    assert row["Errors after (%)"] < row["Errors before (%)"]


@pytest.mark.usefixtures("site")
def test_corners(monkeypatch):
    monkeypatch.setattr("fewpoint.benchmarks.corners.SEED_COUNT", 1)
    scores = {row["In a corner"]: row["IoU"] for row in json.loads(run_command("benchmark corners site --json").stdout)}
    assert len(scores) == 4
    assert scores["All classes, clicks"] > 70


def test_click_callback_saves_each_click(truth):
    fewpoint.write("clicks.laz", truth.with_labels(sample_clicks(truth.labels, 5)))
    click = create_click_callback(Path("clicks.laz"), Path("out.laz"))
    click()
    click()
    del click
    gc.collect()
    assert len(Path("out.laz.labelling").read_text().splitlines()) == 3
    assert not list(Path().glob(".*.lock"))
