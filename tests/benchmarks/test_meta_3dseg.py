import json
from pathlib import Path

import pytest

from shape_support import write_part_categories
from support import run_command, run_failing_command

COMMAND = "benchmark meta parts -o weights --preset medium --steps 1 --leave-out stool --shots 1"


@pytest.fixture(autouse=True)
def write_categories(monkeypatch):
    monkeypatch.setattr("fewpoint.networks.meta_3dseg.MIN_TUNING_STEP_COUNT", 2)
    write_part_categories("parts")


def test_only_the_chosen_settings_are_trained_and_scored():
    rows = json.loads(run_command(f"{COMMAND} --setting b --points 64 --points 128 --draws 2 --json").stdout)
    assert [(row["Method"], row["Points"]) for row in rows] == [("meta-3dseg B", 64), ("meta-3dseg B", 128)]
    assert all(row["stool"] == pytest.approx(row["mIoU"]) and row["Deviation"] > 0 for row in rows)
    assert [path.name[0] for path in Path("weights").iterdir()] == ["B"]


def test_fused_needs_no_training():
    (row,) = json.loads(run_command(f"{COMMAND} --setting fused --points 128 --json").stdout)
    assert list(row) == ["Method", "Shots", "stool", "mIoU", "Accuracy"]
    assert not Path("weights").exists()


def test_a_training_category_is_not_scored():
    assert "expected one of stool, got 'bench'" in run_failing_command(f"{COMMAND} --category bench")
