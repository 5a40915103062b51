"""The methods by name. Factories are imported on demand, so that listing the methods imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

from fewpoint.core.errors import FewpointError
from fewpoint.features.schema import FeatureSchema

if TYPE_CHECKING:
    from fewpoint.io.archive import Archive

# The factory of a task returns: scans, a ScanMethod; blocks and parts, a BlockMethod; classify, a ShapeMethod.
Task = Literal["scans", "blocks", "parts", "classify"]


@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    """The argument of every factory."""

    seed: int = 0
    device: str = "cpu"
    weights: "Archive | None" = None
    version: int = 1  # of the method, when the model was fitted
    feature_schema: FeatureSchema = ()
    has_background_class: bool = False  # in episodes, class 0 is every point that no other class has
    encoder_options: Mapping[str, Any] = field(default_factory=dict)  # a data set's settings of the Seg-NN encoder


@dataclass(frozen=True)
class MethodEntry:
    """A method: its module, and the name of that module's factory for each task."""

    module: str
    factories: Mapping[Task, str]
    needs_weights: bool = False
    uses_device: bool = True
    version: int = 1  # rises when the settings change, so that a stored model keeps those that it was fitted with


_ALL_TASKS: Mapping[Task, str] = {
    "scans": "create_scan_method",
    "blocks": "create_block_method",
    "parts": "create_part_method",
    "classify": "create_shape_method",
}

SEARCH_METHOD = "search"  # replaces the default method where the examples have one class, so users never name it
METHODS = {
    "fused": MethodEntry("fewpoint.methods.fused.factories", _ALL_TASKS, uses_device=False, version=2),
    SEARCH_METHOD: MethodEntry("fewpoint.methods.search.method", {"scans": "create_scan_method"}, uses_device=False),
    "seg-nn": MethodEntry("fewpoint.methods.seg_nn", _ALL_TASKS, version=2),
    "point-nn": MethodEntry("fewpoint.methods.point_nn", _ALL_TASKS),
    "seg-pn": MethodEntry(
        "fewpoint.methods.seg_pn", {"scans": "create_scan_method", "blocks": "create_block_method"}, needs_weights=True
    ),
    "meta-3dseg": MethodEntry("fewpoint.methods.meta_3dseg", {"parts": "create_part_method"}, needs_weights=True),
}


def list_methods(task: Task) -> list[str]:
    """Return the names of the methods that implement `task`, the default first."""
    return [name for name, entry in METHODS.items() if task in entry.factories and name != SEARCH_METHOD]


def get_method_entry(name: str, task: Task) -> MethodEntry:
    if name not in METHODS or task not in METHODS[name].factories:
        raise FewpointError(f"expected `method=` to be one of {', '.join(list_methods(task))}, got {name!r}.")
    return METHODS[name]


def load_weights(name: str, task: Task, path: str | Path | None) -> "Archive | None":
    """Return the weights at `path` for a method that needs them, and None for any other."""
    from fewpoint.io.archive import load_archive

    needs_weights = get_method_entry(name, task).needs_weights
    if needs_weights and path is None:
        raise FewpointError(f"The method {name} needs `weights=`. Create them with: fewpoint train {name}")
    if not needs_weights and path is not None:
        trained = [other for other in list_methods(task) if METHODS[other].needs_weights]
        remedy = f" Pass `method={trained[0]!r}`." if trained else ""
        raise FewpointError(f"The method {name} takes no weights, got {path}.{remedy}")
    return None if path is None else load_archive(path, f"{name} weights")


def create_method(name: str, task: Task, options: MethodOptions) -> Any:
    entry = get_method_entry(name, task)
    return resolve_name(f"{entry.module}:{entry.factories[task]}")(options)
