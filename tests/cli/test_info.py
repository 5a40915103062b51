import json
from pathlib import Path

import numpy as np
import pytest

import fewpoint

from io_samples import make_cloud
from support import invoke_command, run_command, run_failing_command


def test_text_and_json_show_the_same_file():
    fewpoint.write("a.ply", fewpoint.PointCloud([[0, 0, 0.5], [1, 2, 3]] * 600, labels=[2, 5, 5] * 400))
    report = json.loads(run_command("info a.ply --json").stdout)
    assert (report["points"], report["min"], report["labels"]) == (1200, [0, 0, 0.5], {"2": 400, "5": 800})
    lines = [" ".join(line.split()) for line in run_command("info a.ply --names 5=tree").stdout.splitlines()]
    assert {"Points 1,200", "Min 0, 0, 0.5", "Colour no", "5 tree 800"} <= set(lines)


def test_a_directory_lists_every_file_and_names_the_corrupt_one():
    assert "got none" in run_failing_command("info .")
    for name in ("a.ply", "c.laz"):
        fewpoint.write(name, make_cloud())
    assert "Total: 80 points in 2 files" in run_command("info .").stdout
    Path("b.laz").write_bytes(b"LASF")
    result = invoke_command("info . --json")
    assert result.exit_code == 1 and "1 of 3 files failed" in result.stderr
    assert [(entry["file"], entry.get("points")) for entry in json.loads(result.stdout)] == [
        ("a.ply", 40),
        ("b.laz", None),
        ("c.laz", 40),
    ]


def test_stored_names_are_shown_and_given_names_replace_them():
    fewpoint.write("a.laz", fewpoint.PointCloud(np.eye(3), labels=[2, 3, 3], names={2: "sol", 3: "forêt", 4: "eau"}))
    assert "3 forêt" in run_command("info a.laz").stdout
    assert json.loads(run_command("info a.laz --json --names 2=soil").stdout)["names"] == {"2": "soil", "3": "forêt"}


@pytest.mark.parametrize("name", ["scans-fused.model", "parts-seg-nn.model", "classes-fused.model"])
def test_a_model_is_described(name):
    path = Path(__file__).parents[1] / "stored" / "version_1" / name
    model, report = fewpoint.load(path), json.loads(run_command("info --json", path).stdout)
    assert (report["kind"], report["method"]) == (model.kind, model.method)
    assert list(report["classes"]) == list(map(str, model.classes_))
    assert "Examples" in run_command("info", path).stdout
