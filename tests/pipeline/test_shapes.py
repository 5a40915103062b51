"""The command `classify`."""

import json
from pathlib import Path

import pytest

import fewpoint
from fewpoint import PointCloud

from shape_support import generate_solid, write_solid_classes
from support import invoke_command, run_command, run_failing_command


@pytest.mark.parametrize("method", ["fused", "seg-nn", "point-nn"])
def test_classify_agrees_with_the_truth_and_with_python(method):
    write_solid_classes("solids")
    run_command(f"fit --task classify solids --method {method} -o classes.model")
    rows = json.loads(run_command("classify solids/ball/test solids/box/test --model classes.model --json").stdout)
    assert [row["class"] for row in rows] == ["ball", "ball", "box", "box"]
    expected = fewpoint.load("classes.model").predict_proba([fewpoint.read(row["file"]) for row in rows]).max(1)
    assert [row["confidence"] for row in rows] == pytest.approx(expected, abs=6e-4)


def test_classify_reports_failed_shapes_and_empty_classes():
    write_solid_classes("solids")
    fewpoint.write("unlabelled.ply", PointCloud(generate_solid("ball", 9)))
    Path("collinear.off").write_text("OFF\n3 1 0\n0 0 0\n1 0 0\n2 0 0\n3 0 1 2\n")
    result = invoke_command("classify collinear.off unlabelled.ply --examples solids")
    assert result.exit_code == 1
    assert "unlabelled.ply" in result.stdout
    assert "collinear.off" in result.stderr
    Path("solids/cone").mkdir()
    assert "cone: " in run_failing_command("classify unlabelled.ply --examples solids")
