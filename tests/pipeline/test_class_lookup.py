from dataclasses import replace

import numpy as np
import pytest

import fewpoint
from fewpoint.pipeline.class_lookup import NameSources, resolve_classes

from io_samples import make_cloud
from support import read_labels, run_command, run_failing_command


def test_names_come_from_the_user_then_the_examples_then_the_scans():
    fewpoint.write("example.ply", replace(make_cloud(), names={2: "Forêt", 3: "lake", 30: "absent"}))
    fewpoint.write("scan.ply", replace(make_cloud(), names={8: "lake", 9: "river"}))
    sources = NameSources(["scan.ply"], ["example.ply", "car=unread.laz", "water=unread.laz"], {4: "hut"})
    assert resolve_classes(["huts", "fore\u0302t", "lake", "car", 7], sources, "only") == (2, 3, 4, 7, 23)
    assert resolve_classes(["river"], sources, "only") == resolve_classes(["water"], sources, "only") == (9,)
    with pytest.raises(fewpoint.FewpointError, match=r"`only=`.*\(hut, Forêt, .*got 'absent', 'ground'"):
        resolve_classes(["absent", "ground"], sources, "only")


def test_a_name_with_other_codes_in_another_scan_is_refused():
    for code in (2, 3):
        fewpoint.write(f"{code}.laz", replace(make_cloud(), names={code: "lake"}))
    with pytest.raises(fewpoint.FewpointError, match=r"got 2 in 2\.laz and 3 in 3\.laz"):
        resolve_classes(["lake"], NameSources(["."]), "only")


def test_names_travel_from_the_examples_to_the_output(example, truth):
    fewpoint.write("example.laz", replace(example, names={5: "tree"}))
    fewpoint.write("scan.laz", truth.with_labels(np.ones(len(truth))))
    options = "--examples example.laz --only unclassified --classes"
    run_command(f"segment scan.laz {options} building,trees --format ply -o out")
    assert set(read_labels("out/scan.ply")) == {1, 5, 6}
    assert fewpoint.read("out/scan.ply").names.items() >= {5: "tree", 6: "Building"}.items()
    assert "got 'sofa'" in run_failing_command(f"segment scan.laz {options} sofa -o out.laz")
