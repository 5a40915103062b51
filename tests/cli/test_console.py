import os
import subprocess

import pytest

import fewpoint
from fewpoint.cli.console import to_command_line_terms

from support import start_command


@pytest.mark.parametrize(
    ("keyword", "flag"),
    [
        ("`label_field=`", "--label-field"),
        ("`up='y'`", "--up y"),
        ("`force=True`", "--force"),
        ("`adjoining=False`", "--no-adjoining"),
    ],
)
def test_keyword_arguments_become_flags(keyword, flag):
    assert to_command_line_terms(f"pass {keyword}.") == f"pass {flag}."


def test_a_cp1252_console_gets_escapes_for_other_characters():
    fewpoint.write("a.ply", fewpoint.PointCloud([[0, 0, 0], [1, 1, 1]], labels=[2, 5]))
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = "info a.ply --names 2=Gelände,5=树"
    with start_command(command, env=environment, stdout=subprocess.PIPE, encoding="cp1252") as process:
        output = process.stdout.read()
    assert process.returncode == 0 and "2 Gelände" in output and "5 \\u6811" in output
