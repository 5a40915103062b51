"""The options that `train` and `benchmark` share for the papers' experiments."""

import click

cached_points = click.option(
    "--cached-points",
    type=click.IntRange(32, 2048),
    metavar="N",
    help="Cache the encodings of N points a block; 128 suits a CPU. [default: encode all, in each episode]",
)
paper_forms = click.option(
    "--paper-form",
    "paper_forms",
    multiple=True,
    type=click.Choice(["embedding", "edges", "head"]),
    help="A part to take as the paper's equations have it, and not as its authors released it.",
)
preset = click.option(
    "--preset",
    type=click.Choice(["paper", "medium", "small"]),
    default="paper",
    show_default=True,
    help="Meta-3DSeg's sizes; medium and small suit a CPU.",
)
