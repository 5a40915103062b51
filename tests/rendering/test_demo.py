import os
from functools import partial
from pathlib import Path

import pytest

from fewpoint import FewpointError
from fewpoint.datasets.synthetic import generate_village
from fewpoint.rendering import demo


@pytest.fixture(autouse=True)
def _use_small_villages(monkeypatch):
    monkeypatch.setattr(demo, "generate_village", partial(generate_village, size=32, density=2))


@pytest.mark.parametrize("has_run_before", [False, True])
def test_a_user_file_is_replaced_only_with_force(has_run_before):
    if has_run_before:
        demo.run_demo(Path(), force=False)
    Path("scan.laz").write_bytes(b"user data")
    os.utime("scan.laz", (0, 0))  # moving or unpacking a file keeps its old modification time
    with pytest.raises(FewpointError, match=r"scan\.laz"):
        demo.run_demo(Path(), force=False)
    assert Path("scan.laz").read_bytes() == b"user data"
    demo.run_demo(Path(), force=True)
    assert Path("scan.laz").read_bytes().startswith(b"LASF")


def test_a_run_replaces_the_files_of_an_interrupted_run(monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(demo, "save_image", interrupt)
        demo.run_demo(Path(), force=False)
    assert Path("labelled.laz").exists()
    demo.run_demo(Path(), force=False)
    assert Path("demo.png").exists()
