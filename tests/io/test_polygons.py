import json
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely

from fewpoint import FewpointError
from fewpoint.io.polygons import read_polygons

from io_samples import write_geojson

BOXES = [shapely.box(x, 0, x + 1, 1) for x in range(3)]


@pytest.mark.parametrize("extension", ["gpkg", "shp", "fgb", "geojson"])
def test_every_format_gives_the_same_polygons(extension):
    classes = np.array(["fore\u0302t ", "建物", None], object)
    options = {"geometry_type": "Polygon", "crs": "EPSG:2154"}
    pyogrio.raw.write(f"a.{extension}", shapely.to_wkb(BOXES), [classes], ["CLASS"], **options)
    (layer,) = read_polygons(Path(f"a.{extension}")).layers
    assert dict(zip(layer.classes, shapely.bounds(layer.geometries)[:, 0], strict=True)) == {"forêt": 0, "建物": 1}
    assert layer.crs == "EPSG:2154"


@pytest.mark.parametrize("values", [[2, 6, 2], [2.0, 6.0, None], ["2", " 06 ", ""], [2, "6.0", -1]])
def test_codes_may_be_numbers_or_text(values):
    write_geojson("a.geojson", BOXES, values, "kind")
    assert read_polygons(Path("a.geojson"), "Kind").class_names == ["2", "6"]
    assert read_polygons(Path("a.geojson"), class_name="roof").class_names == ["roof"]


def test_invalid_rings_are_repaired_and_other_geometries_are_skipped(caplog):
    bow_tie = shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])
    write_geojson("a.geojson", [bow_tie, shapely.Point(1, 1), None], ["a", "b", "c"])
    (layer,) = read_polygons(Path("a.geojson")).layers
    assert (layer.classes, layer.geometries[0].area) == (["a"], 2) and "skipping 2 features" in caplog.text


def test_projected_coordinates_in_geojson_are_not_taken_for_degrees():
    write_geojson("a.geojson", [shapely.box(5e5, 6e6, 6e5, 7e6)], ["a"])
    assert read_polygons(Path("a.geojson")).layers[0].crs is None


@pytest.mark.parametrize(
    ("values", "field_name", "message"),
    [
        ([1, 2, 3], "kind", "got kind. Name the attribute"),
        ([2.5] * 3, "class", "got 2.5"),
        ([None] * 3, "class", "none"),
    ],
)
def test_unusable_classes_are_named(values, field_name, message):
    write_geojson("a.geojson", BOXES, values, field_name)
    with pytest.raises(FewpointError, match=message):
        read_polygons(Path("a.geojson"))


def test_other_json_is_refused():
    Path("a.json").write_text(json.dumps({"2": "ground"}))
    with pytest.raises(FewpointError, match=r"a\.json: expected a valid json file of polygons"):
        read_polygons(Path("a.json"))
