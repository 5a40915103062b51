import subprocess
import sys
from pathlib import Path

import pytest

from fewpoint.pipeline.scratch import open_scratch_directory

HOLD_DIRECTORY = """
import pathlib, sys
from fewpoint.pipeline.scratch import open_scratch_directory
with open_scratch_directory(pathlib.Path()) as directory:
    (directory / "tile").touch()
    print(directory, flush=True)
    sys.stdin.read()
"""


def test_a_directory_is_removed_only_after_its_run_is_killed():
    Path(".fewpoint-notes").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLD_DIRECTORY], **pipes) as other_run:
        other_directory = Path(other_run.stdout.readline().strip())
        with open_scratch_directory(Path()) as directory:
            assert directory != other_directory
        assert (other_directory / "tile").exists()
        other_run.kill()
    with open_scratch_directory(Path()):
        pass
    assert list(Path().iterdir()) == [Path(".fewpoint-notes")]


def test_an_error_leaves_nothing():
    with pytest.raises(KeyError), open_scratch_directory(Path()) as directory:
        (directory / "tile").touch()
        raise KeyError
    assert not list(Path().iterdir())
