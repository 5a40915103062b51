from pathlib import Path

import pytest

import fewpoint


def test_every_block_is_read_and_checked():
    text = "1\n1 2 3 -100\n2\n4 5 6 0\n7 8 9 100\n"
    Path("scan.pts").write_text(text)
    assert fewpoint.read("scan.pts").intensity.tolist() == [-100, 0, 100]
    Path("scan.pts").write_text(text.removesuffix("7 8 9 100\n"))
    with pytest.raises(fewpoint.FewpointError, match="declares 3 points, but the data holds 2"):
        fewpoint.read("scan.pts")


def test_file_without_a_count_is_plain_text():
    Path("scan.pts").write_text("x y z label\n1 2 3 4\n")
    assert fewpoint.read("scan.pts").labels.tolist() == [4]
