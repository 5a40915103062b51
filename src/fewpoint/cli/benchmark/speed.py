"""Timings on the CPU and the GPU."""

from pathlib import Path

import click

from fewpoint.cli import options
from fewpoint.cli.benchmark.common import print_rows
from fewpoint.core.errors import require_extra


@click.command("speed")
@click.option("--only", multiple=True, metavar="TEXT", help="Run only the cases whose name has this text.")
@click.option("--size", "sizes", multiple=True, type=click.Choice(["small", "large"]), help="[default: both]")
@click.option("--peer", metavar="COMMAND", help="A program to time beside segment, called with the same arguments.")
@click.option("--scan", type=options.PATH, help="Time segment on this scan, and not on synthetic ones.")
@click.option("--example", type=options.PATH, help="The labelled example for --scan.")
@options.device
@options.as_json
def benchmark_speed(
    only: tuple[str, ...],
    sizes: tuple[str, ...],
    peer: str | None,
    scan: Path | None,
    example: Path | None,
    device: str,
    as_json: bool,
) -> None:
    """Time every feature, from the command line and from Python, beside a baseline.

    With --device cuda, time the papers' methods on the GPU, beside the CPU and their literal forms.
    """
    if (scan is None) != (example is None):
        raise click.UsageError("Expected both --scan and --example, or neither.")
    if device == "cpu":
        from fewpoint.benchmarks.speed.runner import measure_speed

        return print_rows(measure_speed(only, sizes, peer, scan, example), as_json)
    if sizes or peer or scan:
        raise click.UsageError(f"--size, --peer and --scan apply only to --device cpu, got --device {device}.")
    with require_extra("torch"):
        from fewpoint.benchmarks.speed.devices import measure_device_speed
    print_rows(measure_device_speed(device, only), as_json)
