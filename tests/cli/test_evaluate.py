import json
from pathlib import Path

import numpy as np
import pytest

import fewpoint

from support import invoke_command, run_command, run_failing_command

PREDICTED = [1, 1, 2, 2, 2, 7]
TRUTH = [1, 1, 1, 2, 2, -1]


def write_labels(name, labels):
    Path(name).parent.mkdir(exist_ok=True)
    fewpoint.write(name, fewpoint.PointCloud(np.arange(3.0 * len(labels)).reshape(-1, 3), labels=labels))


def test_scores_of_two_files():
    write_labels("a.ply", PREDICTED)
    write_labels("b.ply", TRUTH)
    report = json.loads(run_command("evaluate a.ply b.ply --json").stdout)
    assert report["miou"] == pytest.approx(200 / 3) and report["accuracy"] == 80
    assert report["classes"]["1"]["precision"] == 100 and report["classes"]["2"]["recall"] == 100
    assert report["confusions"] == [{"truth": 1, "predicted": 2, "points": 1}]
    assert "1 leaf" in run_command("evaluate a.ply b.ply --names 1=leaf").stdout


def test_files_without_a_partner_are_named_on_either_side():
    for name in ("out/a.ply", "out/b.ply"):
        write_labels(name, PREDICTED)
    for name in ("truth/a.ply", "truth/b.las", "truth/c.ply"):
        write_labels(name, TRUTH)
    assert "truth/c.ply" in run_command("evaluate out truth").stderr
    assert not run_command("evaluate out/a.ply truth").stderr
    for name in ("out/x.ply", "out/y.ply"):
        write_labels(name, PREDICTED)
    result = invoke_command("evaluate out truth --json")
    report = json.loads(result.stdout)
    assert report["points"] == 10 and report["unpaired"] == ["out/x.ply", "out/y.ply", "truth/c.ply"]
    assert result.exit_code == 1 and all(name in result.stderr for name in report["unpaired"])


@pytest.mark.parametrize(("truth_labels", "expected"), [(TRUTH[:3], "same points"), ([-1] * 6, "nothing to score")])
def test_an_unusable_truth_is_refused(truth_labels, expected):
    write_labels("a.ply", PREDICTED)
    write_labels("b.ply", truth_labels)
    assert expected in run_failing_command("evaluate a.ply b.ply")
