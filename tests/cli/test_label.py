import json
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support import run_failing_command, start_command


@pytest.mark.usefixtures("village_files")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("scan.laz -o truth.laz", "--force"),
        ("scan.laz -o scan.laz --force", "which this run reads"),
        ("scan.laz -o missing/out.laz", "does not exist"),
        ("scan.laz -o out.laz --names 300=car", "got 300"),
        ("scan.laz -o out.laz --model missing.model", "missing.model"),
    ],
)
def test_unusable_arguments_are_refused_at_the_start(arguments, message):
    error = run_failing_command(f"label --no-browser {arguments}")
    assert message in error
    assert "--output-field" not in error


def test_demo_serves_its_classes_and_stops_cleanly():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with start_command("label --no-browser", stdout=subprocess.PIPE) as process:
        try:
            url, status = process.stdout.readline().strip(), {"version": -1, "is_editable": False}
            while not status["is_editable"]:
                body = json.dumps({"tab": "a", "version": status["version"]}).encode()
                with opener.open(f"{url}api/wait_for_status", body, timeout=60) as response:
                    status = json.load(response)
        finally:
            process.terminate()
    assert "building" in [entry["name"] for entry in status["classes"]]
    assert process.returncode == 0
    assert not list(Path().glob(".*.lock"))
