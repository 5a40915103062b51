"""scikit-learn's estimator protocol, for dataclasses, without a dependency on scikit-learn."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from fewpoint.core.cloud import PointCloud
from fewpoint.core.errors import FewpointError
from fewpoint.io.conversion import as_clouds, is_single_cloud

_MAX_PRINTED_CLASS_COUNT = 12


@dataclass(eq=False, repr=False)
class SklearnProtocol:
    """The parameters of a subclass are the fields of its constructor."""

    def __init_subclass__(cls) -> None:
        # The dataclass decorator would generate a repr for any subclass that does not have its own.
        setattr(cls, "__repr__", SklearnProtocol.__repr__)  # noqa: B010

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments. None is an estimator, so `deep` has no effect."""
        return {parameter.name: getattr(self, parameter.name) for parameter in fields(self) if parameter.init}

    def set_params(self, **parameters: Any) -> Self:
        """Change settings, which take effect in the next fit."""
        valid_names = self.get_params()
        if unknown_names := [name for name in parameters if name not in valid_names]:
            raise FewpointError(f"expected parameters among {', '.join(valid_names)}, got {', '.join(unknown_names)}.")
        for name, value in parameters.items():
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags  # only scikit-learn calls this method

        return Tags("classifier", TargetTags(required=False), classifier_tags=ClassifierTags())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __repr__(self) -> str:
        """Show the settings that differ from their defaults, and the fitted classes with their names."""
        defaults = {parameter.name: parameter.default for parameter in fields(self)}
        settings = {name: value for name, value in self.get_params().items() if repr(value) != repr(defaults[name])}
        if not hasattr(self, "classes_"):
            return _format_call(type(self).__name__, settings)
        settings.pop("names", None)
        names = getattr(self, "names_", {})
        titles = [f"{code} {names.get(code, '')}".strip() for code in np.asarray(self.classes_).tolist()]
        if len(titles) > _MAX_PRINTED_CLASS_COUNT:
            titles[_MAX_PRINTED_CLASS_COUNT:] = [f"and {len(titles) - _MAX_PRINTED_CLASS_COUNT} more"]
        return f"<{_format_call(type(self).__name__, settings)} fitted to {', '.join(titles)}>"


def _format_call(name: str, arguments: dict[str, Any]) -> str:
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def is_label_argument(value: Any) -> bool:
    """Return whether `value` is the `y` of `fit(X, y)`: the labels of one cloud or of several, and not clouds."""
    if value is None or is_single_cloud(value) or not hasattr(value, "__len__") or not len(value):
        return getattr(value, "shape", ())[1:] == (1,)
    first_item = next(iter(value))
    return np.isscalar(first_item) or (not is_single_cloud(first_item) and np.ndim(first_item) == 1)


def as_labelled_clouds(clouds: Any, labels: Any = None) -> list[PointCloud]:
    """Convert the arguments of `fit(X, y)`. `labels` are (point_count,) codes for one cloud, or a list for several."""
    converted = as_clouds(clouds)
    if labels is None:
        return converted
    label_arrays: Iterable[Any] = [labels] if is_single_cloud(clouds) else labels
    arrays = [np.asarray(array) for array in label_arrays]
    if len(arrays) != len(converted):
        raise FewpointError(f"expected `y=` to have labels for each of {len(converted):,} clouds, got {len(arrays):,}.")
    return [
        cloud.with_labels(array[:, 0] if array.shape[1:] == (1,) else array)
        for cloud, array in zip(converted, arrays, strict=True)
    ]
