from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint.io import CloudFile, ReadOptions
from fewpoint.io.output_schema import plan_output
from fewpoint.io.paths import list_input_files
from fewpoint.io.point_order import align_files

from support import run_failing_command

SWEEP = np.random.default_rng(0).random((4, 4), np.float32)
STORED = np.array([0, 40, 7 << 16 | 10, 65535 << 16 | 252], "<u4")


def write_sweep(sweep_directory="velodyne", label_directory="labels"):
    for directory, name, array in [(sweep_directory, "0.bin", SWEEP), (label_directory, "0.label", STORED)]:
        Path(directory).mkdir(exist_ok=True)
        array.tofile(Path(directory, name))


@pytest.mark.parametrize("directories", [("velodyne", "labels"), (".", ".")])
def test_either_file_gives_points_classes_and_instances(directories):
    write_sweep(*directories)
    for path in (Path(directories[0], "0.bin"), Path(directories[1], "0.label")):
        cloud = fewpoint.read(path)
        np.testing.assert_array_equal(cloud.xyz, SWEEP[:, :3])
        assert cloud.labels.tolist() == [-1, 40, 10, 252] and cloud.attributes["instance"].tolist() == [0, 0, 7, 65535]
        assert cloud.names == {10: "car", 40: "road", 252: "moving-car"}
    assert len(list_input_files([directories[0]])) == 1


def test_writing_replaces_the_classes_and_keeps_the_instances(caplog):
    write_sweep()
    fewpoint.write("out.label", fewpoint.read("velodyne/0.bin").with_labels([-1, 40, 10, 3]))
    assert np.fromfile("out.label", "<u4").tolist() == [*STORED[:3], 65535 << 16 | 3]
    assert not caplog.text


def test_labels_without_a_sweep_can_only_be_compared():
    write_sweep()
    Path("runs/1").mkdir(parents=True)
    STORED.tofile("runs/1/0.label")
    with pytest.raises(fewpoint.FewpointError, match=r"expected the sweep 0\.bin"):
        fewpoint.read("runs/1/0.label")
    predicted = CloudFile("runs/1/0.label", ReadOptions(are_positions_optional=True))
    for truth in (CloudFile("labels/0.label"), predicted):
        assert all(file.read_all().get_finite_mask().all() for file in align_files(predicted, truth))


def test_no_output_replaces_the_labels_of_an_example():
    write_sweep()
    message = run_failing_command("segment velodyne --examples velodyne/0.bin --format label --force -o labels")
    assert "which this run reads" in message


def test_a_label_file_of_another_size_is_refused():
    write_sweep()
    STORED[:3].tofile("labels/0.label")
    with pytest.raises(fewpoint.FewpointError, match=r"0\.label: expected 4 bytes for each of the sweep's 4 points"):
        fewpoint.read("velodyne/0.bin")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"class_codes": [0]}, "means unlabelled"), ({"class_codes": [65536]}, "65535"), ({"new_fields": ["a"]}, "'a'")],
)
def test_what_cannot_be_stored_is_refused_before_work(arguments, message):
    with pytest.raises(fewpoint.FewpointError, match=message):
        plan_output(fewpoint.PointCloud(SWEEP[:, :3]), "out.label", **arguments)
