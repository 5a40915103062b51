"""fewpoint classify"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fewpoint.cli import options
from fewpoint.cli.console import print_json, print_table, raise_for_failures
from fewpoint.methods.registry import list_methods

if TYPE_CHECKING:
    from fewpoint.io import ReadOptions

log = logging.getLogger(__name__)


@click.command()
@click.argument("shapes", nargs=-1, required=True)
@click.option("--examples", multiple=True, metavar="DIRECTORY", help="One subdirectory for each class; or CLASS=PATH.")
@options.model
@options.method(*list_methods("classify"))
@options.read_options
@options.device
@options.seed
@options.as_json
def classify(
    shapes: tuple[str, ...],
    examples: tuple[str, ...],
    model: Path | None,
    read_options: "ReadOptions",
    as_json: bool,
    **estimator_settings: object,
) -> None:
    """Name whole shapes from a few examples of each class.

    \b
      fewpoint classify unknown/ --examples sorted/
    """
    from fewpoint.estimators.shape_classifier import ShapeClassifier
    from fewpoint.io.paths import list_input_files
    from fewpoint.pipeline.shapes import classify_files, fit_classes

    if not examples and not model:
        raise click.UsageError(
            "expected --examples, a directory with one subdirectory for each class, or a --model; got neither."
        )
    paths = list_input_files(shapes)
    classifier = options.load_or_create_estimator(ShapeClassifier, model, examples, {}, **estimator_settings)
    if examples:
        fit_classes(classifier, examples, read_options)
    log.info("Classes: %s", classifier.describe_classes())
    classes, errors = classify_files(classifier, paths, read_options)
    if as_json:
        print_json(
            [
                {"file": str(path), "class": name, "confidence": round(confidence, 3)}
                for path, name, confidence in classes
            ]
        )
    elif classes:
        rows = ([path, name, f"{confidence:.2f}"] for path, name, confidence in classes)
        print_table(["File", "Class", "Confidence"], rows)
    raise_for_failures([str(error) for error in errors], len(paths))
