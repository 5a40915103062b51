"""Scores on whole scans: of the labels, of interactive labelling and of the quality estimates."""

from pathlib import Path

import click

from fewpoint.cli import options
from fewpoint.cli.benchmark.common import EXISTING_PATH, data_argument, print_rows
from fewpoint.methods.registry import METHODS, list_methods

DEFAULT_SITE_TASKS = ("transfer", "clicks")
TRAIN_FREE_SCAN_METHODS = [name for name in list_methods("scans") if not METHODS[name].needs_weights]

_sites_argument = click.argument("sites", nargs=-1, required=True, type=EXISTING_PATH)


def _create_task_option(*optional_tasks: str) -> options.Decorator:
    choices = click.Choice([*DEFAULT_SITE_TASKS, *optional_tasks])
    return click.option("--task", "tasks", multiple=True, type=choices, default=DEFAULT_SITE_TASKS, show_default=True)


@click.command("sites")
@data_argument
@_create_task_option("suggested")
@click.option("--features", "ablate_features", is_flag=True, help="Measure what each group of fused's features adds.")
@options.method(*TRAIN_FREE_SCAN_METHODS)
@options.as_json
def benchmark_sites(
    data: Path, tasks: tuple[str, ...], ablate_features: bool, method: str | None, as_json: bool
) -> None:
    """Score whole scans: a directory for each site, each with LAZ files and a site.json."""
    from fewpoint.benchmarks.sites import feature_rows, site_rows

    if ablate_features:
        return print_rows(feature_rows(data), as_json)
    print_rows(site_rows(data, tasks, method or TRAIN_FREE_SCAN_METHODS[0]), as_json)


@click.command("additions")
@data_argument
@click.option("--fill", "uses_fill", is_flag=True, help="Label with fill, as segment does, and not with the page.")
@options.as_json
def benchmark_additions(data: Path, uses_fill: bool, as_json: bool) -> None:
    """Measure how correct clicks, strokes and boxes change the mIoU on sites."""
    from fewpoint.benchmarks.labelling import iter_addition_rows

    print_rows(iter_addition_rows(data, uses_page=not uses_fill), as_json)


@click.command("corners")
@data_argument
@options.as_json
def benchmark_corners(data: Path, as_json: bool) -> None:
    """Score classes on sites whose examples lie in one corner of the scan."""
    from fewpoint.benchmarks.corners import iter_corner_rows

    print_rows(iter_corner_rows(data), as_json)


@click.command("corrections")
@data_argument
@options.as_json
def benchmark_corrections(data: Path, as_json: bool) -> None:
    """Measure how many of a model's errors 20 clicks on the page remove."""
    from fewpoint.benchmarks.labelling import iter_correction_rows

    print_rows(iter_correction_rows(data), as_json)


@click.command("quality")
@_sites_argument
@_create_task_option("conditions", "scarce")
@options.as_json
def benchmark_quality(sites: tuple[Path, ...], tasks: tuple[str, ...], as_json: bool) -> None:
    """Score the confidence and the estimated IoU against the truth."""
    from fewpoint.benchmarks.quality import iter_estimate_rows

    print_rows(iter_estimate_rows(sites, tasks), as_json)


@click.command("unseen")
@_sites_argument
@options.as_json
def benchmark_unseen(sites: tuple[Path, ...], as_json: bool) -> None:
    """Leave each class out of the examples, and count what --min-confidence 0.6 rejects."""
    from fewpoint.benchmarks.quality import iter_rejection_rows

    print_rows(iter_rejection_rows(sites), as_json)


@click.command("check")
@_sites_argument
@options.as_json
def benchmark_check(sites: tuple[Path, ...], as_json: bool) -> None:
    """Change 1 % of the labels in patches, and count those that `fewpoint check` finds."""
    from fewpoint.benchmarks.label_errors import iter_check_rows

    print_rows(iter_check_rows(sites), as_json)
