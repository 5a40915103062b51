"""What the estimators share: their settings, their fitted state, and their model files."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from fewpoint.core.errors import FewpointError, error_context
from fewpoint.core.records import NamedArrays, add_prefix, select_prefix
from fewpoint.estimators.sklearn_protocol import SklearnProtocol
from fewpoint.features.registry import check_schema, get_default_schema, get_format_1_schema
from fewpoint.features.schema import FeatureSchema, schema_from_json, schema_to_json
from fewpoint.io.archive import Archive, check_version, load_archive, save_archive
from fewpoint.methods.registry import SEARCH_METHOD, MethodOptions, Task, create_method, get_method_entry, load_weights

log = logging.getLogger(__name__)

MAX_CLASS_COUNT = 1000
_COMMON_METADATA_KEYS = {
    "kind",
    "method",
    "method_version",
    "seed",
    "classes",
    "counts",
    "names",
    "weights",
    "features",
}


@dataclass(frozen=True)
class MethodSpec:
    """All that defines a model's method, but for the device that runs it."""

    name: str
    version: int
    seed: int
    weights: Archive | None
    feature_schema: FeatureSchema


@dataclass(frozen=True)
class ClassTable:
    codes: np.ndarray  # sorted; names for the classes of shapes
    counts: np.ndarray  # the number of examples of each

    @classmethod
    def from_counts(cls, counts: Mapping[Any, int], allows_one_class: bool = False) -> "ClassTable":
        """Refuse examples with too few or too many classes."""
        if not counts:
            raise FewpointError(
                "expected examples of at least 2 classes, got no labelled points. Label a few points of each class, "
                "or name their field with `label_field=`."
            )
        if len(counts) == 1 and not allows_one_class:
            raise FewpointError(
                f"expected examples of at least 2 classes, got only one class ({next(iter(counts))}). "
                "Label some points of another class, such as the background."
            )
        if len(counts) > MAX_CLASS_COUNT:
            raise FewpointError(
                f"expected at most {MAX_CLASS_COUNT:,} classes, got {len(counts):,}. Check `label_field=`."
            )
        codes = sorted(counts)
        return cls(np.array(codes), np.array([counts[code] for code in codes]))


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The result of a fit. An estimator replaces it in one assignment, so a failed fit leaves the earlier one."""

    method: MethodSpec
    classes: ClassTable
    arrays: NamedArrays  # the method's records, as the model file stores them
    metadata: Mapping[str, Any] = field(default_factory=dict)  # further values that JSON can hold


@dataclass(eq=False)
class Estimator(SklearnProtocol):
    """The constructor only stores settings. Fitted attributes end in an underscore. Predicting changes nothing."""

    method: str = "fused"
    names: dict[int, str] | None = field(default=None, kw_only=True)
    weights: str | Path | None = field(default=None, kw_only=True)
    device: str = field(default="cpu", kw_only=True)
    seed: int = field(default=0, kw_only=True)
    _fitted: FittedModel | None = field(default=None, init=False, repr=False)

    task: ClassVar[Task]
    kind: ClassVar[str]  # model files store it

    @property
    def is_fitted(self) -> bool:
        return self._fitted is not None

    @property
    def classes_(self) -> np.ndarray:
        if self._fitted is None:
            raise AttributeError(f"{type(self).__name__} has no classes_ until it is fitted.")
        return self._fitted.classes.codes

    @property
    def names_(self) -> dict[int, str]:
        """The name of each code: from `names`, or else from the examples."""
        example_names = self._fitted.metadata.get("example_names_", ()) if self._fitted else ()
        return dict(example_names) | (self.names or {})

    def describe_classes(self) -> str:
        """Return the fitted classes with their names and example counts."""
        classes = self._get_fitted().classes
        titles = (f"{code} {self.names_.get(code, '')}".strip() for code in classes.codes.tolist())
        return ", ".join(f"{title} ({count:,})" for title, count in zip(titles, classes.counts, strict=True))

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one file, which `fewpoint.load` reads."""
        fitted = self._get_fitted()
        weights = fitted.method.weights
        metadata = {
            "method": fitted.method.name,
            "method_version": fitted.method.version,
            "seed": fitted.method.seed,
            "features": schema_to_json(fitted.method.feature_schema),
            "classes": fitted.classes.codes.tolist(),
            "counts": fitted.classes.counts.tolist(),
            "names": [[int(code), name] for code, name in self.names_.items()],
            "weights": weights and weights.metadata,
            **fitted.metadata,
        }
        save_archive(
            path, self.kind, metadata, fitted.arrays | add_prefix("weights", weights.arrays if weights else {})
        )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a model that `save` wrote, which must be of this estimator's kind."""
        with error_context(path):
            return cls.from_archive(load_archive(path, cls.kind))

    @classmethod
    def from_archive(cls, archive: Archive) -> Self:
        metadata, arrays = archive
        name = metadata["method"]
        version = metadata.get("method_version", 1)
        check_version(version, get_method_entry(name, cls.task).version)
        schema = (
            schema_from_json(metadata["features"]) if "features" in metadata else get_format_1_schema(name, cls.task)
        )
        check_schema(schema)
        weights = Archive(metadata["weights"], select_prefix("weights", arrays)) if metadata["weights"] else None
        estimator = cls(
            "fused" if name == SEARCH_METHOD else name, seed=metadata["seed"], names=dict(metadata["names"]) or None
        )
        estimator._fitted = FittedModel(
            MethodSpec(name, version, metadata["seed"], weights, schema),
            ClassTable(np.array(metadata["classes"]), np.array(metadata["counts"])),
            {key: array for key, array in arrays.items() if not key.startswith("weights.")},
            {key: value for key, value in metadata.items() if key not in _COMMON_METADATA_KEYS},
        )
        return estimator

    def _get_fitted(self) -> FittedModel:
        if self._fitted is None:
            raise FewpointError(f"{type(self).__name__} is not fitted. Call fit with examples first.")
        return self._fitted

    def _resolve_method(self) -> MethodSpec:
        """Check the settings, and return the method of a new fit."""
        entry = get_method_entry(self.method, self.task)
        if self.device != "cpu" and not entry.uses_device:
            log.warning("The method %s runs on the CPU, whatever the device.", self.method)
        if self.weights is None and self._fitted and self._fitted.method.name == self.method:
            weights = self._fitted.method.weights  # a model file contains its weights
        else:
            weights = load_weights(self.method, self.task, self.weights)
        return MethodSpec(self.method, entry.version, self.seed, weights, get_default_schema(self.method, self.task))

    def _create_method(self, spec: MethodSpec) -> Any:
        """Return an object with the protocol of this estimator's task."""
        if not re.fullmatch(r"cpu|torch|cuda(:\d+)?", self.device):
            raise FewpointError(f"expected `device=` to be cpu, cuda or cuda:N, got {self.device!r}.")
        options = MethodOptions(
            version=spec.version,
            seed=spec.seed,
            device=self.device,
            weights=spec.weights,
            feature_schema=spec.feature_schema,
        )
        return create_method(spec.name, self.task, options)
