from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint.rendering.tile_map import MapTile, draw_tile_map

from support import run_command, run_failing_command, strip_labels

MARKUP = "<script>alert(1)</script><b&amp;"


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.references, self.text = [], [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.references += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(autouse=True)
def model_file(village_files, model):
    model.save("a.model")


def test_a_report_of_tiles_is_self_contained_and_its_names_stay_text(truth):
    Path("tiles").mkdir()
    is_left = truth.xyz[:, 0] < 24
    fewpoint.write("tiles/<i>left.laz", strip_labels(truth)[is_left])
    fewpoint.write(
        "tiles/right.laz", fewpoint.PointCloud(truth.xyz, 1 - truth.rgb, intensity=truth.intensity)[~is_left]
    )
    Path("names.json").write_text(f'{{"6": "{MARKUP}"}}')
    run_command("segment tiles --model a.model --names names.json -o out --report out/report.html")
    page = ParsedPage("out/report.html")
    assert not {"script", "b", "i", "link"} & set(page.tags) and MARKUP in page.text and "Estimated IoU" in page.text
    assert (page.tags.count("img"), page.tags.count("rect")) == (4, 2)
    assert all(reference.startswith(("data:", "#")) for reference in page.references)
    assert "1. right.laz" in page.text and "2. <i>left.laz" in page.text


@pytest.mark.parametrize("source", ["--model a.model", "--preset aerial"])
def test_a_report_changes_no_output(source):
    run_command(f"segment scan.laz {source} -o plain.laz")
    run_command(f"segment scan.laz {source} -o out.laz --report report.html")
    assert Path("out.laz").read_bytes() == Path("plain.laz").read_bytes()
    assert f"{np.sum(fewpoint.read('out.laz').labels == 2):,}" in ParsedPage("report.html").text


@pytest.mark.parametrize(
    ("path", "message"), [("old.html", "exists"), ("scan.laz --force", ".html"), ("missing/a.html", "does not exist")]
)
def test_an_unusable_path_is_refused_before_the_work(path, message):
    Path("old.html").write_text("kept")
    assert message in run_failing_command(f"segment scan.laz --model a.model -o out.laz --report {path}")


def test_scans_on_top_of_each_other_have_no_map():
    assert draw_tile_map([MapTile(name, np.array([[0.0, 0, 0], [5, 5, 3]]), "red", None) for name in "ab"]) is None


def test_a_scan_without_bounds_is_left_off_the_map():
    box = np.array([[0.0, 0, 0], [5, 5, 3]])
    tiles = [MapTile("a", bounds, "red", None) for bounds in (box, np.full((2, 3), np.inf), box + [5, 0, 0])]
    assert draw_tile_map(tiles).count("<rect") == 2 and ">3<" in draw_tile_map(tiles)
