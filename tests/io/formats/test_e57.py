import sys

import numpy as np
import pytest

import fewpoint

pye57 = pytest.importorskip("pye57")

FRACTIONS = np.linspace(0, 1, 5)


def write_scans(intensity_ranges, **further_fields):
    with pye57.E57("scan.e57", mode="w") as file:
        for index, (minimum, maximum) in enumerate(intensity_ranges):
            fields = {f"cartesian{axis}": FRACTIONS + 1 for axis in "XYZ"}
            fields["intensity"] = minimum + FRACTIONS * (maximum - minimum)
            pose = {"rotation": np.array([1.0, 0, 0, 0]), "translation": np.array([10.0 * index, 0, 0])}
            file.write_scan_raw(fields | further_fields, **pose)


def test_different_intensity_ranges_are_unified():
    write_scans([(0, 1), (-2048, 2048)])
    cloud = fewpoint.read("scan.e57")
    np.testing.assert_allclose(cloud.intensity, np.tile(FRACTIONS, 2))
    assert cloud.attributes["original_intensity"][5:].tolist() == [-2048, -1024, 0, 1024, 2048]
    np.testing.assert_allclose(cloud.xyz[5:, 0], FRACTIONS + 11)


def test_equal_intensity_ranges_keep_their_values():
    write_scans([(0, 200), (0, 200)])
    assert fewpoint.read("scan.e57").intensity.tolist() == [0, 50, 100, 150, 200] * 2


def test_invalid_points_are_withheld_in_laz():
    write_scans([(0, 1)], cartesianInvalidState=np.array([0, 2, 0, 0, 1], np.int8))
    fewpoint.write("out.laz", fewpoint.read("scan.e57"))
    assert fewpoint.read("out.laz").attributes["withheld"].tolist() == [0, 1, 0, 0, 1]


def test_a_platform_without_pye57_gets_a_remedy(monkeypatch):
    write_scans([(0, 1)])
    monkeypatch.setitem(sys.modules, "pye57", None)
    monkeypatch.delitem(sys.modules, "fewpoint.io.formats.e57", raising=False)
    with pytest.raises(fewpoint.FewpointError, match=r"scan\.e57: reading E57 needs pye57"):
        fewpoint.read("scan.e57")
