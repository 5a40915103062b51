"""The scaling of the user's fields, which is fitted to the examples and then holds for every scan."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from fewpoint.core.cloud import UNLABELLED, normalize_field_name
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.estimators.base import FittedModel
from fewpoint.scans.scan import Scan
from fewpoint.scans.user_fields import FieldScaling, read_field

MAX_FIELD_COUNT = 16  # each adds 4 bytes to every point of a tile
MAX_MAGNITUDE_RATIO = (
    50  # between a scan's values and the examples'; percent for fractions, or 16 bits for 8, exceed it
)
_METADATA_KEY = "field_scalings_"
_SAMPLE_COUNT = 2000  # for each class of each scan
_KNOT_QUANTILES = np.linspace(0.002, 0.998, 65)


def parse_field_names(features: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return the distinct names in the `features` setting, which may be one string with commas."""
    names = features.split(",") if isinstance(features, str) else list(() if features is None else features)
    unique_names = {normalize_field_name(name): name.strip() for name in names if name.strip()}
    if len(unique_names) > MAX_FIELD_COUNT:
        raise FewpointError(f"expected `features=` to have at most {MAX_FIELD_COUNT} fields, got {len(unique_names)}.")
    return tuple(unique_names.values())


def add_field_features(model: FittedModel, scans: Sequence[Scan], field_names: Sequence[str]) -> FittedModel:
    """Return `model`, which is still without arrays, with these fields in its schema and with their scalings."""
    if not field_names:
        return model
    if model.method.name != "fused":
        raise FewpointError(f"expected `method=fused` with `features=`, got {model.method.name}.")
    from fewpoint.features.user_fields import make_schema

    scalings = fit_field_scalings(scans, field_names)
    method = replace(model.method, feature_schema=(*model.method.feature_schema, make_schema(field_names)))
    metadata = {**model.metadata, _METADATA_KEY: [scaling._asdict() for scaling in scalings]}
    return replace(model, method=method, metadata=metadata)


def get_field_scalings(model: FittedModel) -> list[FieldScaling]:
    return [FieldScaling(**scaling) for scaling in model.metadata.get(_METADATA_KEY, ())]


def fit_field_scalings(scans: Sequence[Scan], field_names: Sequence[str]) -> tuple[FieldScaling, ...]:
    """Each class has the same weight, so that a rare one gets its share of the 256 levels of a feature."""
    samples: dict[str, dict[int, list[np.ndarray]]] = {name: defaultdict(list) for name in field_names}
    for scan in scans:
        counts = {UNLABELLED: len(scan), **scan.statistics.class_counts}
        for chunk in scan.iter_chunks():
            assert chunk.labels is not None
            for name in field_names:
                with error_context(scan.name):
                    values = read_field(chunk, name)
                for code, count in counts.items():
                    class_values = np.sort(values[(chunk.labels == code) & ~np.isnan(values)])
                    samples[name][code].append(class_values[:: 1 + count // _SAMPLE_COUNT].copy())
    return tuple(_fit_scaling(name, map(np.concatenate, samples[name].values())) for name in field_names)


def _fit_scaling(name: str, class_samples: Iterable[np.ndarray]) -> FieldScaling:
    """Average a linear scale, which keeps the gaps between classes, and ranks, which outliers cannot compress."""
    ranks = np.linspace(0, 1, _SAMPLE_COUNT)
    pooled = np.ravel([np.quantile(sample, ranks, method="nearest") for sample in class_samples if len(sample)])
    values = np.unique(np.quantile(pooled, _KNOT_QUANTILES, method="nearest")) if len(pooled) else pooled
    if len(values) < 2:
        actual = f"only {values[0]:g}" if len(values) else "no values"
        raise FewpointError(f"expected the field {name!r} of `features=` to vary in the examples, got {actual}.")
    levels = (np.linspace(0, 1, len(values)) + (values - values[0]) / np.ptp(values)) / 2
    return FieldScaling(name, values.tolist(), levels.tolist())


def check_fields(scan: Scan, scalings: Sequence[FieldScaling]) -> None:
    """Raise if `scan` lacks a field, or has it empty or in another unit, which would silently give wrong labels."""
    for scaling in scalings:
        expected = np.abs(scaling.values)
        largest, typical = 0.0, np.inf
        with error_context(scan.name):
            for chunk in scan.iter_chunks():
                magnitudes = np.abs(read_field(chunk, scaling.name))
                if len(magnitudes := magnitudes[~np.isnan(magnitudes)]):
                    largest, typical = max(largest, magnitudes.max()), min(typical, float(np.median(magnitudes)))
                if (
                    largest * MAX_MAGNITUDE_RATIO >= np.median(expected)
                    and typical <= MAX_MAGNITUDE_RATIO * expected.max()
                ):
                    break
            else:
                if scan.statistics.point_count:
                    raise FewpointError(
                        f"expected values of {scaling.name!r} like the examples' ({scaling.values[0]:.3g} to "
                        f"{scaling.values[-1]:.3g}), got magnitudes up to {largest:.3g}. Give the field the same unit "
                        "in all files, or leave it out of `features=`."
                    )
