"""Every example in the manual runs, and so does every example in the released manual."""

import json
import re
import shlex
import shutil
import subprocess
import urllib.request
from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint.datasets.synthetic import generate_room, generate_stool, generate_village, sample_clicks

from support import run_command, start_command, strip_labels

ROOT = Path(__file__).resolve().parents[1]
VERSION_1 = ROOT / "tests" / "stored" / "version_1"
PAGES = {path.name: path for path in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]}
SMALL_EPISODES = "--min-points 5 --min-share 0"
# Options appended to long-running commands, by the command's first words.
BUDGET_OPTIONS = {
    "benchmark ablations": "--table colour --episodes 1",
    "benchmark episodes": f"--episodes 1 {SMALL_EPISODES}",
    "benchmark meta": "--steps 1 --points 64 --setting D --shots 1",
    "benchmark parts": "--category psb-airplane",
    "benchmark speed": "--size small --only suggest",
    "train meta-3dseg": "--steps 1",
    "train seg-pn": f"--steps 1 {SMALL_EPISODES}",
}


def find_code_blocks(path):
    return [list(block) for block in re.findall(r"^```(sh|console|python)\n(.*?)^```", path.read_text(), re.M | re.S)]


def collect_examples():
    """Return the code blocks of each page. A released page is included if one of its blocks has since changed."""
    examples = {name: blocks for name, path in PAGES.items() if (blocks := find_code_blocks(path))}
    for name, blocks in json.loads((VERSION_1 / "doc-examples.json").read_bytes()).items():
        if any(block not in examples.get(name, []) for block in blocks):
            examples[f"released {name}"] = blocks
    return examples


EXAMPLES = collect_examples()


@pytest.fixture(scope="module")
def user_directory(tmp_path_factory, truth, room_directory):
    """A directory with every file that the examples name."""
    directory = tmp_path_factory.mktemp("user")
    clicks, is_left = sample_clicks(truth.labels, 10), truth.xyz[:, 0] < 24
    tile_codes = np.where(truth.labels == 2, 2, np.where(np.isin(clicks, [5, 6]), clicks, 1))
    small_village = generate_village(3, size=32, density=2)
    clouds = {
        "clicked.laz": truth.with_labels(clicks),
        "tile.laz": truth.with_labels(tile_codes),
        "plot.laz": strip_labels(truth),
        "a.laz": strip_labels(truth)[clicks == 5],
        "b.laz": strip_labels(truth)[clicks == 6],
        "tiles/1.laz": strip_labels(truth)[is_left],
        "tiles/2.laz": strip_labels(truth)[~is_left],
        "scan.laz": strip_labels(small_village),
        "large.laz": strip_labels(small_village),
        "labelled.laz": small_village,
        "tile_2.laz": small_village,
        "sites/village/a.laz": small_village,
        "labelled_room.laz": generate_room(0, 100),
        "labelled_rooms/1.laz": generate_room(1, 400),
        "rooms/2.laz": strip_labels(generate_room(2, 100)),
        "chair_1.ply": generate_stool(1),
        "chair_2.ply": generate_stool(2),
        "chairs/3.ply": strip_labels(generate_stool(3)),
        "known/1.ply": generate_stool(1, 200),
        "new/2.ply": strip_labels(generate_stool(2, 200)),
        "sorted/chair/1.ply": generate_stool(4),
        "sorted/room/1.ply": generate_room(1, 10),
    }
    for split in ("train", "test"):
        clouds |= {
            f"modelnet10/chair/{split}/1.ply": generate_stool(4),
            f"modelnet10/room/{split}/1.ply": generate_room(1, 10),
        }
    shape_counts = {"psb-airplane": 11, "psb-fourleg": 3, "psb-teddy": 3, "shapenet-car": 3, "stool": 3}
    for category, count in shape_counts.items():
        clouds |= {f"shapes/{category}/{index:02}.ply": generate_stool(index, 100) for index in range(count)}
    for name, cloud in clouds.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        fewpoint.write(directory / name, cloud)
    (directory / "sites/village/site.json").write_text('{"transfer": {"a": ["a"]}, "clicks": ["a"]}')
    shutil.copytree(directory / "shapes", directory / "parts")
    shutil.copytree(room_directory, directory / "s3dis")
    shutil.copytree(room_directory, directory / "scannet")
    return directory


def run_labelling_page(arguments):
    with start_command("label --no-browser --fresh", *arguments, stdout=subprocess.PIPE) as process:
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(process.stdout.readline().strip(), timeout=60) as response:
                assert b"<html" in response.read()
        finally:
            process.terminate()


def run_example_command(words, request):
    output = Path(words[words.index("-o") + 1]) if "-o" in words else None
    if output and output.is_file():  # examples on one page may reuse an output's name
        output.unlink()
    elif output:
        shutil.rmtree(output, ignore_errors=True)
    if "--scheduler" in words:
        words[words.index("--scheduler") + 1] = request.getfixturevalue("dask_cluster")[0].scheduler.address
    if "--device" in words:  # tests/backends covers the other devices
        words[words.index("--device") + 1] = "cpu"
    if words[0] == "label":
        return run_labelling_page(words[1:])
    run_command("", *words, *BUDGET_OPTIONS.get(" ".join(words[:2]), "").split())
    assert output is None or output.exists()


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, user_directory, request, monkeypatch):
    monkeypatch.setattr("fewpoint.benchmarks.speed.runner.MIN_COMMAND_SECONDS", 1e-6)
    monkeypatch.setattr("fewpoint.benchmarks.speed.runner.MIN_CALL_SECONDS", 1e-6)
    monkeypatch.setattr("fewpoint.networks.meta_3dseg.MIN_TUNING_STEP_COUNT", 2)
    monkeypatch.setattr("fewpoint.datasets.episodes.EPISODE_POINT_COUNT", 256)
    shutil.copytree(user_directory, ".", dirs_exist_ok=True)
    namespace = {}
    for language, code in EXAMPLES[page]:
        if language == "python":
            exec(code, namespace)
            continue
        for line in code.replace("\\\n", "").splitlines():
            if line.startswith("fewpoint "):
                run_example_command(shlex.split(line, comments=True)[1:], request)


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / (target or page)
        assert path.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text().lower()


def test_every_public_name_is_documented():
    assert [name for name in fewpoint.__all__ if f"fewpoint.{name}" not in PAGES["python.md"].read_text()] == []
