"""The command `parts`."""

import json
from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint import PointCloud
from fewpoint.datasets.synthetic import generate_stool
from fewpoint.pipeline import parts as part_pipeline

from shape_support import generate_solid, label_halves, write_convex_mesh, write_part_categories
from support import compute_miou, invoke_command, read_labels, run_command, run_failing_command


@pytest.fixture
def shape_files():
    fewpoint.write("stool.ply", generate_stool(0))
    fewpoint.write("unlabelled.ply", PointCloud(generate_stool(1).xyz))
    Path("collinear.off").write_text("OFF\n3 1 0\n0 0 0\n1 0 0\n2 0 0\n3 0 1 2\n")


def test_a_mesh_is_written_as_a_labelled_mesh():
    example = generate_solid("box", 0, 2000)
    fewpoint.write("example.ply", PointCloud(example, labels=label_halves(example)))
    write_convex_mesh("box.off", generate_solid("box", 1))
    run_command("fit --task parts example.ply -o parts.model")
    assert "box.ply" in run_command("parts box.off --model parts.model -o out").stdout
    mesh = fewpoint.read("out/box.ply")
    assert np.array_equal(mesh.faces, fewpoint.read("box.off").faces)
    assert np.mean(mesh.labels == label_halves(mesh.xyz)) > 0.85


@pytest.mark.usefixtures("shape_files")
@pytest.mark.parametrize("batch_size", [1, 128])
def test_a_failed_shape_does_not_stop_the_others(batch_size, monkeypatch):
    monkeypatch.setattr(part_pipeline, "SHAPE_BATCH_SIZE", batch_size)
    result = invoke_command("parts stool.ply collinear.off unlabelled.ply --examples stool.ply -o out")
    assert result.exit_code == 1
    assert "collinear.off: expected a mesh with a positive surface area" in result.stderr
    assert sorted(path.name for path in Path("out").iterdir()) == ["stool.ply", "unlabelled.ply"]
    expected = fewpoint.PartSegmenter().fit(fewpoint.read("stool.ply")).predict(fewpoint.read("unlabelled.ply"))
    assert np.array_equal(read_labels("out/unlabelled.ply"), expected)


@pytest.mark.usefixtures("shape_files")
def test_wrong_examples_models_and_weights_are_refused():
    run_command("fit stool.ply -o scans.model")
    messages = {
        "--examples unlabelled.ply": "unlabelled.ply: expected labelled parts",
        "--model scans.model": "a model for scans",
        "--examples stool.ply --method meta-3dseg --weights scans.model": "meta-3dseg weights",
    }
    for arguments, message in messages.items():
        assert message in run_failing_command(f"parts unlabelled.ply {arguments} -o out.ply")


@pytest.mark.parametrize(("setting", "ways"), [("A", 1), ("B", 1), ("C", 1), ("D", 2)])
def test_meta_3dseg_labels_parts_with_trained_weights(setting, ways):
    write_part_categories("parts")
    run_command(
        f"train meta-3dseg parts --preset small --setting {setting} --ways {ways} --shots 2 --steps 5 -o weights"
    )
    run_command(
        "parts parts/stool/05.ply --examples parts/stool/00.ply --method meta-3dseg --weights weights -o out.ply"
    )
    assert compute_miou(read_labels("out.ply"), read_labels("parts/stool/05.ply")) > 70


@pytest.fixture
def annotated_stool():
    """A query with parts 1 to 3 in the wrong order, and with code 9, which the example lacks, on its first points."""
    stool = generate_stool(1)
    labels = stool.labels % 3 + 1
    labels[:50] = 9
    fewpoint.write("annotated.ply", stool.with_labels(labels))
    return stool


@pytest.mark.usefixtures("shape_files")
def test_codes_that_the_examples_lack_stay_unless_all_are_selected(annotated_stool):
    command = "parts annotated.ply --examples stool.ply"
    (report,) = json.loads(run_command(f"{command} -o default.ply --json").stdout)
    assert report["kept"] == {"9": 50}
    run_command(f"{command} -o all.ply --only all")
    assert compute_miou(read_labels("all.ply"), annotated_stool.labels) > 85
    assert read_labels("default.ply").tolist() == [9] * 50 + read_labels("all.ply")[50:].tolist()


@pytest.mark.usefixtures("shape_files")
def test_an_output_field_keeps_the_existing_labels(annotated_stool):
    run_command("parts annotated.ply --examples stool.ply --output-field part -o out.ply")
    assert np.array_equal(read_labels("out.ply"), read_labels("annotated.ply"))
    assert compute_miou(read_labels("out.ply", label_field="part"), annotated_stool.labels) > 85


@pytest.mark.usefixtures("shape_files")
def test_a_run_that_may_change_nothing_stops():
    stool = generate_stool(1)
    fewpoint.write("other_codes.ply", stool.with_labels(stool.labels + 10))
    assert "--only all" in run_failing_command("parts other_codes.ply --examples stool.ply -o out.ply")


@pytest.mark.usefixtures("shape_files")
def test_a_label_field_of_zeros_counts_as_empty():
    stool = generate_stool(1)
    fewpoint.write("zeros.ply", stool.with_labels(np.zeros(len(stool), int)))
    run_command("parts zeros.ply --examples stool.ply -o out.ply")
    assert compute_miou(read_labels("out.ply"), stool.labels) > 85


@pytest.mark.usefixtures("shape_files")
def test_only_the_examples_need_the_label_field():
    stool = generate_stool(0)
    fewpoint.write("example.ply", PointCloud(stool.xyz, attributes={"part": stool.labels}))
    run_command("parts unlabelled.ply --examples example.ply --label-field part -o out.ply")
    assert compute_miou(read_labels("out.ply"), generate_stool(1).labels) > 85


@pytest.mark.usefixtures("shape_files")
def test_an_example_is_never_replaced():
    assert "stool.ply" in run_failing_command("parts unlabelled.ply --examples stool.ply -o stool.ply --force")
