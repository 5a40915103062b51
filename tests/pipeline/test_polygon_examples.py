from pathlib import Path

import laspy
import numpy as np
import pyproj
import pytest
import shapely

import fewpoint
from fewpoint.io import CloudFile
from fewpoint.io.polygons import read_polygons
from fewpoint.pipeline.polygon_examples import add_polygon_labels
from fewpoint.scans.scan import Scan

from io_samples import UTM_EPSG_CODE, UTM_ORIGIN, write_geojson
from support import compute_miou, read_labels, run_command, run_failing_command

CODES = {"ground": 2, "tree": 5, "roof": 6}
TO_DEGREES = pyproj.Transformer.from_crs(UTM_EPSG_CODE, 4326, always_xy=True)


def write_scan(xyz, crs=UTM_EPSG_CODE):
    header = laspy.LasHeader(point_format=6, version="1.4")
    xyz = np.column_stack(pyproj.Transformer.from_crs(UTM_EPSG_CODE, crs, always_xy=True).transform(*xyz.T))
    header.scales, header.offsets = np.full(3, 0.001), xyz[0].round()
    header.add_crs(pyproj.CRS(crs))
    las = laspy.LasData(header)
    las.x, las.y, las.z = xyz.T
    las.write("scan.laz")


@pytest.fixture
def village(truth):
    """scan.laz in UTM, and polygons.geojson in degrees, with a disk at some points that are seen from above."""
    village = fewpoint.PointCloud(truth.xyz + UTM_ORIGIN, labels=truth.labels)
    write_scan(village.xyz)
    disks = {}
    for x, y, _ in village.xyz[:: len(village) // 150]:
        nearby_codes = set(village.labels[np.hypot(*(village.xyz[:, :2] - (x, y)).T) < 1.5])
        for name, codes in {"ground": [{2}], "tree": [{2, 5}], "roof": [{6}]}.items():
            if nearby_codes in codes and (name != "tree" or village.labels[village.xyz[:, 0] == x][0] == 5):
                disks[shapely.transform(shapely.Point(x, y).buffer(1.2), TO_DEGREES.transform, interleaved=False)] = (
                    name
                )
    write_geojson("polygons.geojson", list(disks), list(disks.values()))
    return village


def label_points():
    (scan,) = add_polygon_labels([], [read_polygons(Path("polygons.geojson"))], CODES, [Scan(CloudFile("scan.laz"))])
    return scan.get_labels(scan.source.read_all(), 0)


def test_the_ground_under_a_tree_is_no_example_of_it(village):
    labels = label_points()
    for code in CODES.values():
        assert np.mean(village.labels[labels == code] == code) > 0.9


@pytest.mark.parametrize("crs", [25833, 4978])
def test_the_scans_coordinate_system_does_not_matter(village, crs):
    expected = label_points()
    write_scan(village.xyz, crs)
    assert np.mean(label_points() == expected) > 0.995


def test_large_polygons_are_thinned(village, monkeypatch):
    monkeypatch.setattr("fewpoint.pipeline.polygon_examples.MAX_EXAMPLE_POINT_COUNT", 500)
    labels = label_points()
    assert 200 < np.count_nonzero(labels >= 0) <= 500 and set(labels) == {-1, *CODES.values()}


def test_segment_learns_named_classes(village):
    run_command("segment scan.laz --examples polygons.geojson -o out.laz")
    is_scored = np.isin(village.labels, list(CODES.values()))
    assert compute_miou(read_labels("out.laz")[is_scored], village.labels[is_scored]) > 80
    assert fewpoint.read("out.laz").names == {code: name for name, code in CODES.items()}


def test_polygons_that_miss_the_scan_are_refused(village):
    fewpoint.write("local.laz", village)
    assert "declares no coordinate system" in run_failing_command(
        "segment local.laz --examples polygons.geojson -o a.laz"
    )
    assert "--context" in run_failing_command("fit polygons.geojson -o a.model")
