"""`fewpoint benchmark`: the papers' experiments, scores on whole scans, and timings."""

import click

from fewpoint.cli.benchmark import episodes, shapes, sites, speed


@click.group(
    commands=[
        episodes.benchmark_episodes,
        episodes.benchmark_ablations,
        shapes.benchmark_parts,
        shapes.benchmark_meta,
        shapes.benchmark_classification,
        sites.benchmark_sites,
        sites.benchmark_additions,
        sites.benchmark_corners,
        sites.benchmark_corrections,
        sites.benchmark_quality,
        sites.benchmark_unseen,
        sites.benchmark_check,
        speed.benchmark_speed,
    ]
)
def benchmark() -> None:
    """Run the papers' experiments, and time fewpoint."""
