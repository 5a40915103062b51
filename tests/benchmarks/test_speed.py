"""The speed benchmark runs, and its cases name functions that exist. No test asserts a time."""

import inspect
import json
import sys
from importlib import import_module
from pkgutil import resolve_name

import pytest

from fewpoint.benchmarks.speed import inputs
from fewpoint.benchmarks.speed.cases import CASES
from fewpoint.benchmarks.speed.timing import measure_call

from support import run_command, run_failing_command


def test_each_interface_is_compared_with_a_baseline(monkeypatch):
    monkeypatch.setattr("fewpoint.benchmarks.speed.runner.MIN_COMMAND_SECONDS", 1e-6)
    monkeypatch.setattr("fewpoint.benchmarks.speed.runner.MIN_CALL_SECONDS", 1e-6)
    line = "benchmark speed --size small --json --only click --only"
    rows = json.loads(run_command(line, "fill fused", "--peer", f"{sys.executable} -m fewpoint segment").stdout)
    assert [(row["Interface"], row["Baseline"] == "the peer") for row in rows] == [
        ("command", True),
        ("Python", False),
        ("page", False),
    ]
    assert all(row["Speed-up"] == pytest.approx(row["Baseline ms"] / row["ms"]) and row["MB"] > 20 for row in rows)


def test_device_is_compared_with_the_cpu():
    (row,) = json.loads(run_command("benchmark speed --device torch --json --only", "as NumPy").stdout)
    assert list(row) == ["Case", "GPU ms", "Without Triton ms", "CPU ms"]
    assert min(list(row.values())[1:]) > 0


def test_cases_call_existing_functions_with_matching_arguments(monkeypatch):
    scripts = {script for case in CASES for script in (case.script, case.baseline.script) if script}
    workload_scripts = [script for script in scripts if script.statement == "run()"]
    assert len(workload_scripts) > len(CASES) // 2
    for script in workload_scripts:
        _, module_name, _, function_name = script.setup.split()[:4]
        signature = inspect.signature(resolve_name(f"{module_name}:{function_name}"))
        with monkeypatch.context() as context:
            context.setattr(import_module(module_name), function_name, signature.bind)
            exec(script.setup, {})
    assert all(hasattr(inputs, name) for case in CASES for name in case.input_writers)


@pytest.mark.parametrize(("max_warm_up_seconds", "expected_call_count"), [(1e9, 2), (-1, 1)])
def test_first_call_counts_only_if_it_is_long(max_warm_up_seconds, expected_call_count):
    calls = []
    measure_call(lambda: calls.append(None), 0, max_warm_up_seconds)
    assert len(calls) == expected_call_count


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("--only nothing", "read laz"),
        ("--only nothing --device torch", "episode seg-nn"),
        ("--device cuda:99", "cuda:99"),
        ("--device torch --size small", "only to --device cpu"),
    ],
)
def test_invalid_options_are_refused(arguments, expected_message):
    assert expected_message in run_failing_command(f"benchmark speed {arguments}")
