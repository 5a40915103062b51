import laspy
import numpy as np
import pytest

import fewpoint
from fewpoint.datasets.synthetic import generate_room, sample_clicks

from support import compute_miou, read_labels, run_command, run_failing_command, strip_labels


def rotate_to_y_up(cloud):
    return fewpoint.PointCloud(cloud.xyz[:, [0, 2, 1]] * [1, 1, -1], cloud.rgb, cloud.labels, cloud.intensity)


def test_named_cut_outs_are_described_in_their_context(example, truth):
    clicks = sample_clicks(example.labels, 40)
    fewpoint.write("plot.laz", strip_labels(example))
    for name, code in {"ground": 2, "leaf": 5, "roof": 6}.items():
        fewpoint.write(f"{name}.laz", strip_labels(example[clicks == code]))
    command = "fit ground=ground.laz leaf=leaf.laz roof=roof.laz -o a.model --context"
    assert "plto.laz: No such file" in run_failing_command(command, "plto.laz")
    run_command(command, "plot.laz")
    model = fewpoint.load("a.model")
    assert model.names == {2: "ground", 6: "roof", 23: "leaf"}
    assert np.mean(model.predict(truth)[truth.labels == 5] == 23) > 0.9


def test_many_named_classes_fit_a_legacy_point_format(truth):
    fewpoint.write("new.las", strip_labels(truth))
    laspy.convert(laspy.read("new.las"), point_format_id=3, file_version="1.2").write("legacy.las")
    arguments = []
    for index in range(11):
        fewpoint.write(f"{index}.ply", strip_labels(truth)[index::1000])
        arguments += ["--examples", f"class{index}={index}.ply"]
    run_command("segment legacy.las -o out.las", *arguments)
    assert set(read_labels("out.las")) == set(range(21, 32))


@pytest.mark.parametrize("suffix", ["laz", "ply"])
def test_cut_outs_score_as_the_same_labels_inside_the_scan(shared_data, suffix):
    scan = fewpoint.read(shared_data / "sites/town/tile_77055_627760.laz")
    rng = np.random.default_rng(0)
    patch_labels = np.full(len(scan), -1)
    arguments = []
    for code in np.unique(scan.labels[scan.labels >= 0]):
        indices = np.flatnonzero(scan.labels == code)
        for center in rng.choice(indices, 3):
            patch_labels[indices[np.linalg.norm(scan.xyz[indices] - scan.xyz[center], axis=1) < 2]] = code
        fewpoint.write(f"{code}.{suffix}", strip_labels(scan[patch_labels == code]))
        arguments += ["--examples", f"{code}={code}.{suffix}"]
    fewpoint.write("marked.laz", scan.with_labels(patch_labels))
    fewpoint.write("plain.laz", scan.with_labels(np.full(len(scan), -1)))
    run_command("segment marked.laz -o inside.laz")
    run_command("segment plain.laz -o cut.laz", *arguments)
    expected = compute_miou(read_labels("inside.laz"), scan.labels)
    assert compute_miou(read_labels("cut.laz"), scan.labels) == pytest.approx(expected, abs=1)


def test_the_up_option_turns_only_what_lies_that_way():
    example, scan = generate_room(0, 150), generate_room(1, 150)
    fewpoint.write("upright.laz", example)
    fewpoint.write("y_up.laz", rotate_to_y_up(example))
    fewpoint.write("scan.laz", strip_labels(rotate_to_y_up(scan)))
    expected = compute_miou(fewpoint.Segmenter().fit(example).predict(scan), scan.labels)
    for name in ("upright.laz", "y_up.laz"):
        run_command(f"segment scan.laz --examples {name} --up y --force -o out.laz")
        assert compute_miou(read_labels("out.laz"), scan.labels) > expected - 3


def test_a_room_saved_with_y_up_is_detected(shared_data):
    scan = fewpoint.read(shared_data / "sites/offices/office_12.laz")
    fewpoint.write("y_up.ply", strip_labels(rotate_to_y_up(scan)))
    fewpoint.write("upright.ply", strip_labels(scan))
    result = run_command("segment y_up.ply upright.ply -o out --examples", shared_data / "sites/offices/office_2.laz")
    assert "y_up.ply: Up is y" in result.stderr
    expected = compute_miou(read_labels("out/upright.ply"), scan.labels)
    assert compute_miou(read_labels("out/y_up.ply"), scan.labels) > expected - 2
    assert np.array_equal(fewpoint.read("out/y_up.ply").xyz, rotate_to_y_up(scan).xyz)
