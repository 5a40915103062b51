"""A new format, feature extractor or method is one module and one registry entry."""

from pathlib import Path

import numpy as np
import pytest

import fewpoint
from fewpoint.features.registry import EXTRACTORS, ExtractorEntry
from fewpoint.io.archive import load_archive
from fewpoint.io.registry import FORMATS, Format
from fewpoint.methods.registry import METHODS, MethodEntry

from support import compute_miou, read_labels, run_command
from toys import color_method, point_count_extractor, raw3_format


@pytest.mark.usefixtures("village_files")
def test_toy_format_is_read_by_the_commands(truth, monkeypatch):
    monkeypatch.setitem(FORMATS, ".raw3", Format("raw3", (".raw3",), reader=raw3_format.read_table))
    Path("scan.raw3").write_bytes(truth.xyz.astype("<f8").tobytes())
    run_command("segment scan.raw3 --examples example.laz -o out.laz")
    assert compute_miou(read_labels("out.laz"), truth.labels) > 80


def test_toy_extractor_is_used_and_stored(example, truth, model, monkeypatch):
    module = point_count_extractor.__name__
    entry = ExtractorEntry(1, f"{module}:COLUMNS", {"fused": ("scans",)}, f"{module}:extract_point_counts")
    model.save("earlier.model")
    monkeypatch.setitem(EXTRACTORS, "point-count", entry)
    fewpoint.Segmenter().fit(example).save("toy.model")
    metadata, arrays = load_archive("toy.model", fewpoint.Segmenter.kind)
    assert metadata["features"][-1] == {
        "extractor": "point-count",
        "version": 1,
        "columns": ["occupancy/point count/-1"],
    }
    assert arrays["examples.codes"].shape[1] == sum(len(schema["columns"]) for schema in metadata["features"])
    assert compute_miou(fewpoint.load("toy.model").predict(truth), truth.labels) > 85
    assert np.array_equal(fewpoint.load("earlier.model").predict(truth), model.predict(truth))


def test_toy_method_is_fitted_saved_and_run(example, truth, monkeypatch):
    monkeypatch.setitem(METHODS, "by-color", MethodEntry(color_method.__name__, {"scans": "create_scan_method"}))
    two_classes = example.with_labels(np.where(np.isin(example.labels, [2, 5]), example.labels, -1))
    fewpoint.Segmenter("by-color").fit(two_classes).save("toy.model")
    fewpoint.write("scan.laz", truth.with_labels(np.full(len(truth), -1)))
    run_command("segment scan.laz --model toy.model -o out.laz")
    assert np.mean(read_labels("out.laz")[truth.labels == 5] == 5) > 0.9
    assert np.mean(read_labels("out.laz")[truth.labels == 2] == 2) > 0.8
