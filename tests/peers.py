"""Running the programs that `scripts/setup-peers` installs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


def find_peer(program):
    """Return the program's path. Without it the test is skipped, or fails in CI."""
    if not (path := shutil.which(program)):
        message = f"{program} is not on PATH; run scripts/setup-peers and add .venv/peers/bin to PATH"
        pytest.fail(message) if os.environ.get("CI") == "true" else pytest.skip(message)
    return Path(path)


def run_peer(program, *arguments, environment=None):
    process = subprocess.run([find_peer(program), *arguments], capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout + process.stderr
