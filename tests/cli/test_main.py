import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from support import list_files, start_command

SEGMENT = "segment scan.laz --examples example.laz"


@pytest.mark.usefixtures("village_files")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing(signal_number):
    expected = set(Path().iterdir())
    command = "segment scan.laz --examples truth.laz --method point-nn -o out.laz"
    restore_handler = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores SIGINT
    with start_command(command, stderr=subprocess.PIPE, preexec_fn=restore_handler) as process:
        assert process.stderr.readline()
        process.send_signal(signal_number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130 and set(Path().iterdir()) == expected


def test_help_imports_nothing_heavy():
    code = "import sys, fewpoint.cli; fewpoint.cli.fewpoint(['-h'], standalone_mode=False); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numpy", "numba", "rich"}.isdisjoint(modules)


@pytest.mark.usefixtures("village_files")
def test_the_core_needs_no_extra():
    code = "import sys; sys.modules.update(torch=None, distributed=None); from fewpoint.cli import main; main()"

    def run_without_extras(command):
        return subprocess.run([sys.executable, "-c", code, *command.split()], text=True, capture_output=True)

    assert run_without_extras(f"{SEGMENT} --method seg-nn -o out.laz").returncode == 0
    expected = list_files()
    assert "'.[torch]'" in run_without_extras("train seg-pn example.laz -o weights").stderr
    assert "'.[cluster]'" in run_without_extras(f"{SEGMENT} --scheduler tcp://scheduler:8786 -o other.laz").stderr
    assert list_files() == expected
