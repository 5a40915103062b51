"""The benchmark of whole scans."""

import json
from pathlib import Path

import fewpoint

from support import run_command


def test_sites(example, truth):
    Path("sites/village").mkdir(parents=True)
    fewpoint.write("sites/village/a.laz", example)
    fewpoint.write("sites/village/b.laz", truth)
    Path("sites/village/site.json").write_text('{"transfer": {"a": ["b"]}, "clicks": ["b"]}')
    own, mean = json.loads(
        run_command("benchmark sites sites --task transfer --task clicks --task suggested --json").stdout
    )
    assert mean == own | {"Site": "Mean"} and min(own["transfer"], own["clicks"], own["suggested"]) > 85


def test_suggested_clicks_beat_random_ones_on_real_sites(shared_data):
    for site, name in [("street", "ac"), ("facades", "building_4")]:
        Path(site).mkdir()
        Path(site, "a.laz").symlink_to(shared_data / "sites" / site / f"{name}.laz")
        Path(site, "site.json").write_text('{"transfer": {}, "clicks": ["a"]}')
    mean = json.loads(run_command("benchmark sites . --task clicks --task suggested --json").stdout)[-1]
    assert mean["clicks"] > 75 and mean["suggested"] > mean["clicks"] + 4


def test_no_real_site_falls_below_cgal(shared_data):
    cgal = {"delft": 83.0, "facades": 70.0, "flats": 55.4, "offices": 49.8, "street": 45.9, "town": 65.4, "Mean": 75}
    rows = json.loads(run_command("benchmark sites --task transfer --json", shared_data / "sites").stdout)
    assert [row["Site"] for row in rows if row["transfer"] > cgal[row["Site"]]] == list(cgal)
