from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fewpoint
from fewpoint.core.cloud import compute_bounds
from fewpoint.io import CloudFile
from fewpoint.pipeline.adjoining import PROBE_FILE_COUNT, FileExtent, detect_surveys, group_tiles


def make_extent(name, x_range, y_range=(0, 50), z_range=(0, 20), point_count=50_000):
    return FileExtent(Path(name), np.array([x_range, y_range, z_range], float).T, point_count)


def list_groups(*extents):
    return [[path.name for path in survey.neighbors] for survey in group_tiles(extents)]


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(2, 4), st.permutations([0, 1, 2]), st.booleans())
def test_any_grid_cut_from_one_cloud_is_one_survey(seed, row_count, column_count, axes, is_angular):
    xyz = np.random.default_rng(seed).random((8000, 3)) * [row_count, column_count, 0.2]
    cells = xyz[:, 0].astype(int) * column_count + xyz[:, 1].astype(int)
    xyz = (xyz * ([1e-4, 1e-4, 50] if is_angular else 50))[:, axes]
    extents = [
        FileExtent(Path(str(cell)), compute_bounds(xyz[cells == cell]), np.count_nonzero(cells == cell))
        for cell in np.unique(cells)
    ]
    (survey,) = group_tiles(extents)
    assert len(survey.neighbors) == row_count * column_count
    assert Path("1") in survey.neighbors[Path("0")]


def test_flat_gridded_tiles_adjoin():
    tiles = [make_extent(name, (x, x + 99), (0, 99), (5, 5), 10_000) for name, x in {"a": 0, "b": 100}.items()]
    assert list_groups(*tiles) == [["a", "b"]]


@pytest.mark.parametrize(
    "other",
    [
        make_extent("repeat scan", (0, 50)),
        make_extent("flight strip", (45, 95)),
        make_extent("flight strip with a stray", (45, 1e6)),
        make_extent("crop", (10, 10.1), (10, 10.1), (5, 5), 100),
        make_extent("room behind a wall", (51, 100)),
        make_extent("another floor", (50, 100), z_range=(30, 50)),
    ],
    ids=lambda extent: extent.path.name,
)
def test_overlapping_and_separate_files_are_not_tiles(other):
    assert list_groups(make_extent("a", (0, 50)), other) == []


def test_a_repeat_scan_joins_no_survey_through_a_neighbor():
    ranges = {"a": (0, 50), "a again": (0, 50), "b": (50, 100), "c": (100, 150), "x": (900, 950), "y": (950, 999)}
    assert list_groups(*(make_extent(name, x_range) for name, x_range in ranges.items())) == [["b", "c"], ["x", "y"]]


def test_las_tiles_are_detected_from_their_headers(truth, monkeypatch):
    paths = [Path("a.laz"), Path("b.laz"), Path("corrupt.laz")]
    is_left = truth.xyz[:, 0] < 24
    fewpoint.write(paths[0], truth[is_left])
    fewpoint.write(paths[1], truth[~is_left])
    paths[2].write_bytes(b"LASF")
    monkeypatch.setattr(CloudFile, "iter_chunks", None)
    monkeypatch.setattr(CloudFile, "read_all", None)
    (survey,) = detect_surveys(paths, CloudFile)
    assert list(survey.neighbors) == paths[:2]


def test_only_the_first_of_many_overlapping_files_are_read(truth):
    fewpoint.write("room.ply", truth[::20])
    opened_paths = []

    def open_file(path):
        opened_paths.append(path)
        return CloudFile("room.ply")

    assert detect_surveys([Path(f"{index}.ply") for index in range(100)], open_file) == []
    assert len(opened_paths) == PROBE_FILE_COUNT
