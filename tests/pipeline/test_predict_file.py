from pathlib import Path

import pytest

import fewpoint
from fewpoint.core.cloud import count_codes

from support import read_labels, run_command

pytestmark = pytest.mark.usefixtures("village_files")


def test_the_output_is_that_of_the_command(model):
    model.save("village.model")
    run_command("segment scan.laz --model village.model --names 6=house --classes house --confidence -o expected.laz")
    named_model = fewpoint.load("village.model").set_params(names={6: "house"})
    counts = named_model.predict_file("scan.laz", "out.laz", classes="house", confidence=True)
    assert Path("out.laz").read_bytes() == Path("expected.laz").read_bytes()
    assert counts == count_codes(read_labels("out.laz")) and list(counts) == [-1, 6]


def test_mistakes_raise(model):
    with pytest.raises(fewpoint.FewpointError, match="force=True"):
        model.predict_file("scan.laz", "truth.laz")
    with pytest.raises(fewpoint.FewpointError, match="not fitted"):
        fewpoint.Segmenter().predict_file("scan.laz", "out.laz")
