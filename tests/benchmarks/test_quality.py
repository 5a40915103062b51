import json
from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint.benchmarks.conditions import CONDITIONS
from fewpoint.benchmarks.label_errors import compute_found_share
from fewpoint.benchmarks.quality import RunOutput, score_run, summarize_scores
from fewpoint.benchmarks.site_runs import SiteRun
from fewpoint.quality.estimate import QualityEstimate

from support import run_command


def test_the_commands_score_a_site(village_files):
    Path("site.json").write_text('{"transfer": {"example": ["truth"]}, "clicks": []}')
    estimates, rejections, checks = (
        json.loads(run_command(f"benchmark {name} . --json").stdout)[-1] for name in ("quality", "unseen", "check")
    )
    assert estimates["Runs"] == 1 and estimates["ECE (%)"] < 5 and estimates["Poor, of over 80"] == "0 of 1"
    assert rejections["Runs"] == 5 and rejections["Left-out class (%)"] > 50 and rejections["Other points (%)"] < 15
    assert checks["In the top 2 %"] > 80


def test_the_measures_of_a_known_run():
    truth = np.repeat([2, 3], 50)
    cloud = fewpoint.PointCloud(np.zeros((100, 3)))
    run = SiteRun("a", cloud.with_labels(truth), cloud, truth)
    output = RunOutput(np.full(100, 2), np.full(100, 0.9), QualityEstimate({2: 60, 3: 20}, [], []))
    row = summarize_scores([score_run(run, output)])
    assert (row["ECE (%)"], row["mIoU error"]) == pytest.approx((40, 15)) and row["Poor, of under 50"] == "1 of 1"


def test_tied_scores_find_their_share_by_chance():
    assert compute_found_share(np.zeros(1000), np.arange(1000) < 10) == pytest.approx(2)


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_condition_changes_a_copy(name, truth):
    original_xyz = truth.xyz.copy()
    changed = CONDITIONS[name].transform(truth, {"ground": 2, "building": 6}, np.random.default_rng(0))
    assert np.array_equal(truth.xyz, original_xyz) and not np.array_equal(changed.xyz, original_xyz)
    assert set(changed.labels) - {-1} == set(truth.labels)
