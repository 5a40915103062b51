import json

import numpy as np
import pytest

from fewpoint.core.metrics import compute_part_miou

from shape_support import write_part_categories, write_solid_classes
from support import run_command


def test_part_benchmark_scores_the_test_split():
    write_part_categories("parts")
    report = json.loads(run_command("benchmark parts parts --shots 1 --points 512 --json").stdout)
    assert report["miou"] > 80
    assert report["categories"]["bench"]["shapes"] == 2


def test_an_absent_part_that_is_not_predicted_has_an_iou_of_one():
    miou = compute_part_miou(np.array([1, 1, 2, 2]), np.array([1, 1, 1, 2]), np.array([1, 2, 3]))
    assert miou == pytest.approx(100 * (2 / 3 + 1 / 2 + 1) / 3)


@pytest.mark.parametrize("arguments", ["", "--ways 2 --shots 1 --episodes 2"])
def test_classification_benchmark_scores_splits_and_episodes(arguments):
    write_solid_classes("solids")
    assert json.loads(run_command(f"benchmark classify solids {arguments} --json").stdout)["accuracy"] == 100
