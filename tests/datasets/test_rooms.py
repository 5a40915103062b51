from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint.datasets.rooms import get_fold_classes, load_blocks
from fewpoint.datasets.synthetic import generate_room

from support import run_failing_command

S3DIS_NAMES = {0: "ceiling", 1: "floor", 2: "wall", 7: "table", 8: "chair", 10: "bookcase"}


def test_every_s3dis_layout_gives_the_same_blocks(room_directory):
    rows = np.load(room_directory / "room_0.npy").round(3)
    Path("arrays").mkdir()
    np.save("arrays/room.npy", rows)
    annotations_directory = Path("raw/Area_1/office_1/Annotations")
    annotations_directory.mkdir(parents=True)
    for code, name in S3DIS_NAMES.items():
        np.savetxt(annotations_directory / f"{name}_1.txt", rows[rows[:, 6] == code, :6], "%.3f")
    expected = load_blocks("arrays", "s3dis")
    for _ in ("parsed", "cached"):
        actual = load_blocks("raw", "s3dis")
        assert [block.point_count for block in actual] == pytest.approx(
            [block.point_count for block in expected], abs=12
        )
        assert actual[0].class_counts.keys() == expected[0].class_counts.keys()
        assert actual[0].rgb.mean() == pytest.approx(expected[0].rgb.mean(), abs=0.01)


def test_ready_cut_blocks_are_not_cut_again(room_directory):
    Path("cut/data").mkdir(parents=True)
    np.save("cut/data/room_block_0.npy", np.load(room_directory / "room_0.npy")[:3000])
    assert [block.point_count for block in load_blocks("cut", "s3dis")] == [3000]


def test_scannet_colors_come_from_the_unlabelled_mesh():
    room = generate_room(0)
    Path("scans/scene0000_00").mkdir(parents=True)
    stem = "scans/scene0000_00/scene0000_00_vh_clean_2"
    nyu40_ids = np.where(room.labels == 6, 5, 40)  # chair, and a class outside the benchmark
    fewpoint.write(f"{stem}.labels.ply", fewpoint.PointCloud(room.xyz, room.rgb * 0, nyu40_ids))
    assert "true colours" in run_failing_command("benchmark episodes scans --dataset scannet --fold 0")
    fewpoint.write(f"{stem}.ply", fewpoint.PointCloud(room.xyz, room.rgb))
    blocks = load_blocks("scans", "scannet")
    assert {code for block in blocks for code in block.class_counts} == {0, 3}
    assert blocks[0].rgb.max() > 0


def test_folds_are_those_of_the_paper():
    assert get_fold_classes("s3dis", 0) == {
        3: "beam",
        11: "board",
        10: "bookcase",
        0: "ceiling",
        8: "chair",
        4: "column",
    }
    assert len(get_fold_classes("scannet", 0).keys() | get_fold_classes("scannet", 1).keys()) == 20


def test_a_directory_without_rooms_lists_the_layouts():
    assert "Annotations" in run_failing_command("benchmark episodes . --dataset s3dis --fold 0")
