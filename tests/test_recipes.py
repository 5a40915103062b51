"""docs/recipes.md runs as written, against PDAL, GDAL and QGIS. `scripts/setup-peers` installs them."""

import json
import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

import laspy
import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from PIL import Image
from scipy.spatial import KDTree

import fewpoint

from io_samples import UTM_EPSG_CODE, UTM_ORIGIN
from peers import find_peer, run_peer
from support import run_command

PAGE = (Path(__file__).resolve().parents[1] / "docs" / "recipes.md").read_text()
SECTIONS = {section.partition("\n")[0]: section for section in re.split("^#+ ", PAGE, flags=re.MULTILINE)}
QGIS_DRIVER = """
import json
from qgis.core import *
from qgis.PyQt.QtCore import QSize

application = QgsApplication([], False)
application.initQgis()
exec(open("open_scan.py").read())
settings = QgsMapSettings()
settings.setLayers([layer])
settings.setExtent(layer.extent())
settings.setOutputSize(QSize(200, 200))
job = QgsMapRendererSequentialJob(settings)
job.start()
job.waitForFinished()
job.renderedImage().save("map.png")
colors = {entry.label(): entry.color().getRgb()[:3] for entry in layer.renderer().categories()}
report = {"points": layer.pointCount(), "crs": layer.crs().authid(), "colors": colors}
Path("report.json").write_text(json.dumps(report))
"""


def make_peer_environment(*python_paths):
    """Return what activating the peers' environment would set."""
    prefix = find_peer("qgis").parents[1]
    return os.environ | {
        "PYTHONHOME": str(prefix),
        "PYTHONPATH": os.pathsep.join([*python_paths, str(prefix / "share/qgis/python")]),
        "PDAL_DRIVER_PATH": os.pathsep.join(map(str, [prefix / "lib", *prefix.glob("lib/*/site-packages/pdal")])),
        "PROJ_DATA": str(prefix / "share/proj"),
        "QGIS_PREFIX_PATH": str(prefix),
        "QGIS_CUSTOM_CONFIG_PATH": str(Path.cwd()),
        "QT_QPA_PLATFORM": "offscreen",
    }


def run_section(title):
    for language, file_name, code in re.findall(r"^```(\w+) ?(\S*)\n(.*?)^```", SECTIONS[title], re.M | re.S):
        if language != "bash":
            Path(file_name).write_text(code)
            continue
        for line in code.splitlines():
            command, _, redirection = line.partition(" > ")
            program, *arguments = shlex.split(command)
            if program != "fewpoint":  # the peers have this Python's version, and import fewpoint from here
                package_paths = [str(Path(module.__file__).parents[1]) for module in (fewpoint, np)]
                run_peer(program, *arguments, environment=make_peer_environment(*package_paths))
                continue
            output = run_command("", *arguments).stdout
            if redirection:
                Path(redirection).write_text(output)


@pytest.fixture(scope="module")
def survey_directory(tmp_path_factory, example, truth):
    find_peer("qgis")
    directory = tmp_path_factory.mktemp("survey")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        for name, cloud in {"labelled.laz": example, "tile.laz": truth.with_labels(np.full(len(truth), -1))}.items():
            fewpoint.write(name, replace(cloud, xyz=cloud.xyz + UTM_ORIGIN))
            las = laspy.read(name)
            las.header.add_crs(pyproj.CRS(UTM_EPSG_CODE))
            las.write(name)
        run_section("Recipes")
    return directory


@pytest.fixture(autouse=True)
def enter_survey_directory(use_temporary_directory, survey_directory, monkeypatch):
    monkeypatch.chdir(survey_directory)


def test_a_pdal_filter_gives_the_labels_of_the_command():
    run_section("Inside a PDAL pipeline")
    classified, houses = fewpoint.read("classified.copc.laz"), fewpoint.read("houses.laz")
    assert len(houses) > 500
    np.testing.assert_allclose(
        np.sort(houses.xyz, 0), np.sort(classified.xyz[classified.labels == 6], 0), atol=1e-3, rtol=0
    )


def test_the_terrain_raster_follows_the_true_ground(truth):
    run_section("A terrain raster")
    run_peer("gdal_translate", "-of", "XYZ", "terrain.tif", "terrain.xyz", environment=make_peer_environment())
    cells = np.loadtxt("terrain.xyz")
    cells = cells[cells[:, 2] != -9999] - UTM_ORIGIN
    ground = truth.xyz[truth.labels == 2]
    _, nearest = KDTree(ground[:, :2]).query(cells[:, :2])
    assert len(cells) > 0.9 * 48**2 and np.quantile(np.abs(cells[:, 2] - ground[nearest, 2]), 0.95) < 0.3


def test_the_footprints_cover_the_true_buildings(truth):
    run_section("Building footprints")
    metadata, _, wkb, _ = pyogrio.raw.read("footprints.gpkg")
    is_covered = shapely.contains_xy(shapely.union_all(shapely.from_wkb(wkb)), *(truth.xyz + UTM_ORIGIN).T[:2])
    assert metadata["crs"] == f"EPSG:{UTM_EPSG_CODE}"
    assert is_covered[truth.labels == 6].mean() > 0.9 and is_covered[truth.labels == 2].mean() < 0.05


def test_qgis_draws_the_classes_under_their_names(truth):
    run_section("QGIS")
    run_peer(find_peer("qgis").with_name("python"), "-c", QGIS_DRIVER, environment=make_peer_environment())
    report = json.loads(Path("report.json").read_text())
    assert (report["points"], report["crs"]) == (len(truth), f"EPSG:{UTM_EPSG_CODE}")
    pixels = np.asarray(Image.open("map.png").convert("RGB"))
    for name in ("ground", "tree", "house"):
        assert (pixels == report["colors"][name]).all(axis=2).mean() > 0.01
