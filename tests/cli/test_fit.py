import json
from pathlib import Path

import pytest

import fewpoint

from support import run_command, run_failing_command

pytestmark = pytest.mark.usefixtures("village_files")


def test_a_model_labels_as_its_examples_do():
    report = json.loads(run_command("fit example.laz --names 6=roof --json -o a.model").stdout)
    assert (report["output"], report["classes"], report["names"]["6"]) == ("a.model", [2, 3, 5, 6, 8], "roof")
    assert "6 roof" in run_command("segment scan.laz --model a.model -o from_model.laz").stdout
    run_command("segment scan.laz --examples example.laz --names 6=roof -o from_examples.laz")
    assert Path("from_model.laz").read_bytes() == Path("from_examples.laz").read_bytes()


@pytest.mark.parametrize("examples", ["example.laz", ".", "leaf=example.laz", "truth.laz --context example.laz"])
def test_a_model_never_replaces_an_example(examples):
    assert "which this run reads" in run_failing_command(f"fit {examples} --force -o example.laz")


def test_fit_and_segment_print_their_estimates():
    result = run_command("fit example.laz --names 6=roof -o a.model")
    assert result.stdout == "a.model\n" and "cross-validation: " in result.stderr and "6 roof = " in result.stderr
    assert "(good)" in run_command("segment scan.laz --model a.model -o a.laz").stdout
    (entry,) = json.loads(run_command("segment scan.laz --model a.model -o b.laz --json").stdout)
    expected = fewpoint.load("a.model").estimate_quality(fewpoint.read("scan.laz"))
    assert entry["estimate"] == json.loads(json.dumps(expected.to_json()))
