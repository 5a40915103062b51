"""Options that several commands share. Each is a decorator, or a function that returns one."""

import functools
import pkgutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from fewpoint.cli.parameter_types import parse_class_names, parse_codes, parse_codes_or_all, parse_unlabelled

if TYPE_CHECKING:
    from fewpoint.estimators.base import Estimator
    from fewpoint.pipeline.class_lookup import NameSources

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]
EstimatorType = TypeVar("EstimatorType", bound="Estimator")

PATH = click.Path(path_type=Path)
POSITIVE = click.IntRange(min=1)
MAX_SEED = 2**31
_READ_PARAMETER_NAMES = ("label_field", "columns", "unlabelled", "up")


def combine_decorators(*decorators: Decorator) -> Decorator:
    """Return a decorator that adds these options, in this order in the help."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _group_options(argument_name: str, create: Callable[..., object], parameter_names: Sequence[str]) -> Decorator:
    """Return a decorator that passes `create(**parameters)` to a command as one argument, in place of those."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def call_with_group(**arguments: object) -> object:
            parameters = {name: arguments.pop(name) for name in parameter_names if name in arguments}
            return command(**arguments, **{argument_name: create(**parameters)})

        return call_with_group

    return decorate


def _collect_name_sources(context: click.Context) -> "NameSources":
    """Return where the running command gets class names from, as far as it has the usual parameters."""
    from fewpoint.io import ReadOptions
    from fewpoint.io.asprs import ASPRS_NAMES
    from fewpoint.io.model_summary import read_model_names
    from fewpoint.pipeline.class_lookup import NameSources

    parameters = context.params
    given_names = read_model_names(parameters["model"]) if parameters.get("model") else {}
    if context.command.name == "ground" or parameters.get("preset") == "aerial":
        given_names = ASPRS_NAMES
    return NameSources(
        scans=parameters.get("scans") or parameters.get("shapes") or (),
        examples=[str(example) for example in parameters.get("examples") or ()],
        given=given_names | (parameters.get("names") or {}),
        read_options=ReadOptions(**{name: parameters[name] for name in _READ_PARAMETER_NAMES if name in parameters}),
    )


def _resolve_class_names(parameter_name: str) -> Decorator:
    """Return a decorator that replaces the class names in one parameter with their codes."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def call_with_codes(**arguments: Any) -> object:
            entries = arguments[parameter_name]
            if isinstance(entries, tuple) and any(isinstance(entry, str) for entry in entries):
                from fewpoint.pipeline.class_lookup import resolve_classes

                sources = _collect_name_sources(click.get_current_context())
                arguments[parameter_name] = resolve_classes(entries, sources, parameter_name)
            return command(**arguments)

        return call_with_codes

    return decorate


def codes(flag: str, help: str, **settings: Any) -> Decorator:
    """An option with class codes or names. The command gets a tuple of codes."""
    settings = {"callback": parse_codes, "metavar": "CLASSES", **settings}
    return combine_decorators(
        click.option(flag, help=help, **settings), _resolve_class_names(flag.lstrip("-").replace("-", "_"))
    )


def method(*choices: str) -> Decorator:
    return click.option("--method", type=click.Choice(choices), help=f"[default: {choices[0]}]")


def output(metavar: str, help: str, is_required: bool = True) -> Decorator:
    return combine_decorators(
        click.option("-o", "--output", required=is_required, metavar=metavar, help=help),
        click.option("--force", is_flag=True, help="Replace outputs that exist."),
    )


names = click.option(
    "--names", callback=parse_class_names, metavar="NAMES", help="Class names: 2=ground,5=tree, or a file of them."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
model = click.option("--model", type=PATH, help="A model from fewpoint fit, in place of examples.")
weights = click.option("--weights", type=PATH, help="Weights from fewpoint train, for a trained method.")
device = click.option(
    "--device", default="cpu", metavar="cpu|cuda", help="Where the papers' encoders and networks run."
)
seed = click.option("--seed", type=click.IntRange(0, MAX_SEED), default=0, help="Seeds every random choice.")
resolution = click.option(
    "--resolution", type=float, help="Voxel size in the examples' unit. [default: from their spacing]"
)
context = click.option("--context", type=PATH, multiple=True, help="A scan that the examples were cut from.")
only = codes(
    "--only",
    "The codes or class names that may be replaced. [default: unlabelled, LAS code 1, and those that this run assigns]",
    callback=parse_codes_or_all,
    metavar="CLASSES|all",
)
features = click.option(
    "--features",
    callback=lambda _context, _parameter, text: text and [name.strip() for name in text.split(",") if name.strip()],
    metavar="FIELDS",
    help="Fields of the scans to learn from as well, such as ndvi,nir.",
)
output_field = click.option("--output-field", metavar="NAME", help="Write to a new field, and keep the old labels.")


def dataset(required: bool) -> Decorator:
    return combine_decorators(
        click.option("--dataset", type=click.Choice(["s3dis", "scannet"], case_sensitive=False), required=required),
        click.option(
            "--fold", type=click.IntRange(0, 1), required=required, help="The fold whose classes are kept for testing."
        ),
    )


episodes = combine_decorators(
    click.option("--ways", type=POSITIVE, default=2, show_default=True, help="Classes per episode."),
    click.option("--shots", type=POSITIVE, default=1, show_default=True, help="Support blocks per class."),
    click.option(
        "--protocol",
        type=click.Choice(["fair", "published"]),
        default="fair",
        show_default=True,
        help="published samples the foreground more densely.",
    ),
    click.option(
        "--min-share",
        type=click.FloatRange(0, 1),
        default=0.05,
        show_default=True,
        help="The share of a block that a class needs for the block to be sampled.",
    ),
    click.option(
        "--min-points",
        type=click.IntRange(0),
        default=100,
        show_default=True,
        help="The points in a block that a class needs for the block to be sampled.",
    ),
)


def _import_on_call(qualified_name: str, **fixed_parameters: object) -> Callable[..., object]:
    """Defer the import of a class, so that --help loads no numerical library."""
    return lambda **parameters: pkgutil.resolve_name(qualified_name)(**parameters, **fixed_parameters)


# Passes `read_options`, an io.ReadOptions.
read_options = combine_decorators(
    click.option("--label-field", metavar="NAME", help="The field that holds the labels."),
    click.option("--columns", metavar="NAMES", help="Names for unnamed columns, such as x,y,z,label."),
    click.option(
        "--unlabelled", callback=parse_unlabelled, metavar="CODE|none", help="A further code that means unlabelled."
    ),
    click.option(
        "--up",
        type=click.Choice(["z", "y", "x", "-z", "-y", "-x"], case_sensitive=False),
        help="The axis that points up.",
    ),
    _group_options("read_options", _import_on_call("fewpoint.io:ReadOptions"), _READ_PARAMETER_NAMES),
)

_batch_options_without_output = combine_decorators(
    click.option(
        "--format",
        "output_format",
        metavar="EXT",
        help="For a directory, such as copc.laz or label. [default: the input's]",
    ),
    click.option("--resume", is_flag=True, help="Skip scans whose output is up to date."),
    click.option(
        "--adjoining/--no-adjoining",
        default=None,
        help="Whether the scans are tiles of one survey. [default: from their bounds]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
    click.option("--scratch", type=PATH, help="A directory for scratch files. [default: the output's]"),
    _group_options(
        "batch_options",
        _import_on_call("fewpoint.pipeline.batch:BatchOptions", uses_processes=True),
        ["output", "force", "resume", "adjoining", "scheduler", "scratch", "output_format"],
    ),
)
# Each passes `batch_options`, a pipeline.batch.BatchOptions.
batch_options = combine_decorators(output("OUT", "A file for one scan, or a directory."), _batch_options_without_output)
batch_options_with_optional_output = combine_decorators(
    output("OUT", "A file for one scan, or a directory. [default: write none]", is_required=False),
    _batch_options_without_output,
)
report = click.option("--report", type=PATH, metavar="FILE.html", help="Write a report with pictures, as one file.")

# Passes `relabel_options`, a pipeline.relabel.RelabelOptions, from whichever of its options a command declares.
group_relabel_options = _group_options(
    "relabel_options",
    _import_on_call("fewpoint.pipeline.relabel:RelabelOptions"),
    ["only", "classes", "min_confidence", "output_field"],
)


def load_or_create_estimator(
    estimator_type: type[EstimatorType],
    model_path: Path | None,
    examples: Sequence[object],
    names: dict[int, str],
    **settings: Any,
) -> EstimatorType:
    """Load the model at `model_path`, or else create an estimator with those `settings` that are not None."""
    given_settings = {name: value for name, value in settings.items() if value is not None}
    if model_path is None:
        return estimator_type(names=names, **given_settings)
    if examples:
        raise click.ClickException("--model is already fitted, so it takes no --examples.")
    loaded = estimator_type.load(model_path)
    loaded.device = given_settings.pop("device")
    loaded.names = (loaded.names or {}) | names
    for name, value in given_settings.items():
        if value and value != getattr(loaded, name):
            raise click.ClickException(f"--model is already fitted, so it takes no --{name}.")
    return loaded
