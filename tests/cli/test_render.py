from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fewpoint
from fewpoint.datasets.synthetic import generate_room
from fewpoint.rendering.colors import get_class_color

from io_samples import make_cloud
from support import invoke_command, run_command, run_failing_command


@pytest.mark.parametrize("view", ["top", "oblique"])
def test_a_ceiling_does_not_hide_a_room(view):
    fewpoint.write("room.ply", replace(generate_room(0), rgb=None))
    run_command(f"render room.ply --view {view} -o room.png")
    pixels = np.asarray(Image.open("room.png")).astype(int)
    floor, ceiling, table = ((np.abs(pixels - get_class_color(code)).sum(2) < 40).sum() for code in (2, 3, 5))
    assert floor > table > 5 * ceiling > 0  # the ceiling is in the legend


@pytest.mark.usefixtures("village_files")
@pytest.mark.parametrize(("options", "expected"), [("-o out.jpg", ".png"), ("--colour-by kind -o out.png", "kind")])
def test_mistakes_get_a_one_line_message(options, expected):
    message = run_failing_command(f"render scan.laz {options}").split("Error: ")[1]
    assert expected in message and len(message.splitlines()) == 1


def test_a_directory_gets_a_picture_of_each_readable_scan():
    Path("scans").mkdir()
    for name in ("a.ply", "c.copc.laz"):
        fewpoint.write(f"scans/{name}", make_cloud())
    assert "a directory for several" in run_failing_command("render scans -o out.png")
    Path("scans/b.laz").write_bytes(b"LASF")
    result = invoke_command("render scans --width 200 -o pictures")
    assert result.exit_code == 1 and "b.laz" in result.stderr
    assert sorted(path.name for path in Path("pictures").iterdir()) == ["a.png", "c.png"]


@pytest.mark.parametrize("names", [("é", "è"), ("ł", "ř"), ("樹", "建"), ("나", "무")])
def test_the_legend_draws_stored_names_in_any_script(names):
    """A font without these characters would draw the same box for both."""
    pictures = set()
    for name in names:
        fewpoint.write("scan.ply", replace(make_cloud(), names={2: name}))
        run_command("render scan.ply --view top --width 200 --force -o scan.png")
        pictures.add(Image.open("scan.png").tobytes())
    assert len(pictures) == 2
