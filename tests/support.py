"""Functions that tests share."""

import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

import fewpoint
from fewpoint.cli import fewpoint as command

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FEWPOINT_COMMAND = [sys.executable, "-m", "fewpoint"]


def invoke_command(line, *arguments):
    return CliRunner().invoke(command, [*line.split(), *map(str, arguments)], catch_exceptions=False)


def run_command(line, *arguments):
    """Run a command that must succeed."""
    result = invoke_command(line, *arguments)
    assert result.exit_code == 0, result.output
    return result


def run_failing_command(line, *arguments):
    """Run a command that must fail and leave no new file. Return its message."""
    before = list_files()
    result = invoke_command(line, *arguments)
    assert result.exit_code != 0, result.output
    assert list_files() == before
    return result.stderr


def start_command(line, *arguments, **options):
    return subprocess.Popen([*FEWPOINT_COMMAND, *line.split(), *map(str, arguments)], text=True, **options)


def list_files():
    return {path for path in Path().rglob("*") if path.is_file()}


def read_labels(path, **options):
    return fewpoint.read(path, **options).labels


def compute_miou(predicted, truth):
    return fewpoint.evaluate(predicted, truth)["miou"]


def strip_labels(cloud):
    return fewpoint.PointCloud(cloud.xyz, cloud.rgb, intensity=cloud.intensity, up=cloud.up)
