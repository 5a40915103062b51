from pathlib import Path

import numpy as np

import fewpoint

from io_samples import make_ptx_header


def test_scans_are_posed_and_may_differ_in_color():
    first_scan = make_ptx_header(1, 2, "10 0 0") + "1 2 3 0.5\n0 0 0 0.5\n"
    second_scan = make_ptx_header(1, 1, "0 20 0") + "1 2 3 0.5 255 0 0\n"
    Path("scan.ptx").write_text(f"{first_scan}\n{second_scan}")
    cloud = fewpoint.read("scan.ptx")
    np.testing.assert_array_equal(cloud.xyz, [[11, 2, 3], [np.nan] * 3, [1, 22, 3]])
    assert cloud.rgb[:, 0].tolist() == [0, 0, 1]
