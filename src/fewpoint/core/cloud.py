"""The point cloud type that every other module takes and returns."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from fewpoint.core.errors import FewpointError
from fewpoint.core.units import Units

UNLABELLED = -1
UP_AXES = ("z", "y", "x", "-z", "-y", "-x")
MAX_LABEL = 2**31 - 1
MAX_8_BIT_COLOR = 255
MAX_16_BIT_COLOR = 65535
MAX_UNIT_COLOR = 1.001  # floats in 0..1 may exceed 1 by a rounding error
MAX_PRINTED_CLASS_COUNT = 12

FieldClassNames = Mapping[str, Mapping[int, str]]  # for each field of class codes, the name of each code
RowSelector = np.ndarray | slice | Sequence[int]  # a boolean mask, a slice or indices


class LazyArray(Protocol):
    """An array that is computed on first access, such as a bit field of LAS point records."""

    def __array__(self) -> np.ndarray: ...


class Attributes(MutableMapping[str, np.ndarray]):
    """Per-point arrays by name. A `LazyArray` is evaluated on first access."""

    def __init__(self, arrays: Mapping[str, np.ndarray | LazyArray] | None = None) -> None:
        self._arrays = dict(arrays or {})

    def __getitem__(self, name: str) -> np.ndarray:
        self._arrays[name] = values = np.asarray(self._arrays[name])
        return values

    def __setitem__(self, name: str, values: np.ndarray) -> None:
        self._arrays[name] = values

    def __delitem__(self, name: str) -> None:
        del self._arrays[name]

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"Attributes({', '.join(self)})"

    def copy(self) -> "Attributes":
        """Return a shallow copy, without evaluating any lazy array."""
        return Attributes(self._arrays)

    def is_evaluated(self, name: str) -> bool:
        """Return False for a lazy array that was never accessed, and so cannot have been modified."""
        return isinstance(self._arrays[name], np.ndarray)


class SourceContent(Protocol):
    """A format's own representation of a file, from which a writer restores what `PointCloud` does not model."""

    @property
    def native_records(self) -> Sequence[str]:
        """Descriptions of the data that only the file's own format can store, such as "scanner poses"."""

    def select_rows(self, rows: RowSelector) -> Self:
        """Return the content for a subset of the points, with the same header records."""


@dataclass
class SourceFile:
    """The file that a cloud was read from."""

    name: str
    format: str
    content: SourceContent
    label_field: str | None = None
    codes: np.ndarray | None = None  # (point_count,) labels as stored, before any code was mapped to UNLABELLED
    labels: np.ndarray | None = None  # the array that was read; its identity shows whether the labels were replaced
    unlabelled: int | str | None = None  # the `unlabelled` read option
    has_asprs_codes: bool = False  # the label field is the LAS classification, in which 0 and 1 mean unclassified
    coordinate_step: float = 0.0  # the finest quantization step of the stored coordinates; 0 for floating point
    class_names: FieldClassNames = field(default_factory=dict)  # as stored

    def select_rows(self, rows: RowSelector) -> "SourceFile":
        content = self.content.select_rows(rows)
        return replace(self, content=content, codes=_select_optional(self.codes, rows), labels=None)


@dataclass(eq=False, repr=False)
class PointCloud:
    """Points and their attributes.

    xyz: (point_count, 3), stored as float64. Points with a non-finite coordinate are preserved and ignored.
    rgb: (point_count, 3), given in 0..1, 0..255 or 0..65535, and stored as float32 in 0..1.
    labels: (point_count,) integer class codes; negative means unlabelled.
    intensity: (point_count,) on any scale.
    attributes: further per-point arrays, by name.
    faces: (triangle_count, 3) vertex indices, if the points are the vertices of a mesh.
    up: one of "z", "y", "x", "-z", "-y", "-x"; detected from the points if None.
    units: as the file declares them.
    source: the file that the cloud was read from, whose header and field types `write` preserves.
    names: the name of each code of `labels`, which files store where their format can.
    """

    xyz: np.ndarray
    rgb: np.ndarray | None = None
    labels: np.ndarray | None = None
    intensity: np.ndarray | None = None
    attributes: Mapping[str, np.ndarray] = field(default_factory=Attributes)
    faces: np.ndarray | None = None
    up: str | None = None
    units: Units | None = None
    source: SourceFile | None = None
    names: Mapping[int, str] | None = None

    def __post_init__(self) -> None:
        self.xyz = np.asarray(self.xyz, np.float64)
        if self.xyz.ndim != 2 or self.xyz.shape[1] != 3:
            raise FewpointError(f"expected xyz to have the shape (n, 3), got {self.xyz.shape}.")
        if self.up is not None and self.up not in UP_AXES:
            raise FewpointError(f"expected `up=` to be one of {', '.join(UP_AXES)}, got {self.up!r}.")
        if self.rgb is not None:
            self.rgb = normalize_colors(self._check_shape("rgb", self.rgb, (3,)))
        if self.labels is not None:
            self.labels = to_integer_codes(self._check_shape("labels", self.labels))
        if self.intensity is not None:
            self.intensity = self._check_shape("intensity", self.intensity)
        if not isinstance(self.attributes, Attributes):
            self.attributes = Attributes(
                {name: self._check_shape(name, array, np.shape(array)[1:]) for name, array in self.attributes.items()}
            )
        if self.faces is not None:
            self.faces = np.asarray(self.faces, np.int64).reshape(-1, 3)
            check_vertex_indices(self.faces, len(self))

    def _check_shape(self, name: str, values: ArrayLike, item_shape: tuple[int, ...] = ()) -> np.ndarray:
        array = np.asarray(values)
        expected_shape = (len(self), *item_shape)
        if array.shape != expected_shape:
            raise FewpointError(f"expected {name} to have the shape {expected_shape}, got {array.shape}.")
        return array

    def __len__(self) -> int:
        return len(self.xyz)

    def __repr__(self) -> str:
        parts = [f"{len(self):,} points"]
        if (is_finite := self.get_finite_mask()).any():
            low, high = compute_bounds(self.xyz if is_finite.all() else self.xyz[is_finite])
            parts.append("extent " + " x ".join(f"{length:.4g}" for length in high - low))
        if self.labels is not None:
            parts.append(f"labels {_describe_labels(self.labels, self.names or {})}")
        fields = [name for name in ("rgb", "intensity", "faces") if getattr(self, name) is not None]
        if fields or self.attributes:
            parts.append(", ".join([*fields, *self.attributes]))
        return f"<PointCloud: {'; '.join(parts)}>"

    def __getitem__(self, rows: RowSelector) -> "PointCloud":
        """Return the selected points, with their attributes and their file's header records, and without faces."""
        return replace(
            self,
            xyz=self.xyz[rows],
            rgb=_select_optional(self.rgb, rows),
            labels=_select_optional(self.labels, rows),
            intensity=_select_optional(self.intensity, rows),
            attributes={name: values[rows] for name, values in self.attributes.items()},
            faces=None,
            source=self.source and self.source.select_rows(rows),
        )

    def with_labels(self, labels: ArrayLike, names: Mapping[int, str] | None = None) -> "PointCloud":
        """Return a shallow copy with other labels. `names`, if given, replace the names of the codes."""
        return replace(self, labels=np.asarray(labels), names=self.names if names is None else names)

    def with_attribute(self, name: str, values: ArrayLike) -> "PointCloud":
        """Return a shallow copy with one attribute added or replaced."""
        attributes = self.attributes.copy() if isinstance(self.attributes, Attributes) else Attributes(self.attributes)
        attributes[name] = self._check_shape(name, values, np.shape(values)[1:])
        return replace(self, attributes=attributes)

    def get_attribute(self, name: str) -> np.ndarray | None:
        """Return the attribute with this name in any spelling (see `normalize_field_name`), or None."""
        key = find_field_name(self.attributes, name)
        return None if key is None else self.attributes[key]

    def get_finite_mask(self) -> np.ndarray:
        """Return a (point_count,) mask of the points whose coordinates are all finite."""
        is_finite = np.isfinite(self.xyz)
        return is_finite[:, 0] & is_finite[:, 1] & is_finite[:, 2]

    def get_usable_mask(self) -> np.ndarray:
        """Return a (point_count,) mask of the points that have a position and are not flagged as withheld."""
        withheld = self.get_attribute("withheld")
        return self.get_finite_mask() if withheld is None else self.get_finite_mask() & (withheld == 0)


def _describe_labels(labels: np.ndarray, names: Mapping[int, str]) -> str:
    counts = count_codes(np.maximum(labels, UNLABELLED))
    titles = {code: "unlabelled" if code < 0 else f"{code} {names.get(code, '')}".strip() for code in counts}
    entries = [f"{titles[code]} ({count:,})" for code, count in counts.items()]
    if len(entries) > MAX_PRINTED_CLASS_COUNT:
        entries[MAX_PRINTED_CLASS_COUNT:] = [f"and {len(entries) - MAX_PRINTED_CLASS_COUNT:,} more"]
    return ", ".join(entries) or "none"


def _select_optional(values: np.ndarray | None, rows: RowSelector) -> np.ndarray | None:
    return None if values is None else values[rows]


def check_vertex_indices(indices: np.ndarray, vertex_count: int) -> None:
    """Raise if a face refers to a vertex that does not exist."""
    invalid = indices[(indices < 0) | (indices >= vertex_count)]
    if invalid.size:
        raise FewpointError(f"expected faces with vertex indices in 0..{vertex_count - 1}, got {invalid[0]}.")


def concatenate_clouds(clouds: Sequence[PointCloud], attributes: Iterable[str]) -> PointCloud:
    """Join clouds. Color, labels, intensity and each of the named `attributes` are kept if every cloud has them."""

    def concatenate_if_complete(arrays: list[np.ndarray | None]) -> np.ndarray | None:
        present = [array for array in arrays if array is not None]
        return np.concatenate(present) if len(present) == len(arrays) else None

    joined = {name: concatenate_if_complete([cloud.get_attribute(name) for cloud in clouds]) for name in attributes}
    return PointCloud(
        np.concatenate([cloud.xyz for cloud in clouds]),
        concatenate_if_complete([cloud.rgb for cloud in clouds]),
        concatenate_if_complete([cloud.labels for cloud in clouds]),
        concatenate_if_complete([cloud.intensity for cloud in clouds]),
        {name: values for name, values in joined.items() if values is not None},
        up=clouds[0].up,
        units=clouds[0].units,
        names=clouds[0].names,
    )


def normalize_field_name(name: str) -> str:
    """Remove letter case, punctuation, a bracketed unit and CloudCompare's `scalar_` prefix from a field name."""
    without_unit = name.lower().split("(")[0].split("[")[0]
    return "".join(filter(str.isalnum, without_unit)).removeprefix("scalar")


def find_field_name(field_names: Iterable[str], name: str) -> str | None:
    """Return the element of `field_names` that equals `name`, or else the first that equals it when normalized."""
    normalized_name = normalize_field_name(name)
    matches = [candidate for candidate in field_names if normalize_field_name(candidate) == normalized_name]
    return name if name in matches else next(iter(matches), None)


def normalize_class_name(name: str) -> str:
    """Return the form in which class names are compared: without letter case, separators or a plural s."""
    words = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").replace("-", " ").split()
    return " ".join(words).removesuffix("s")


def infer_color_max(rgb: np.ndarray) -> int:
    """Return the value of full brightness. It comes from the data, since 16-bit fields often hold 8-bit colors."""
    brightest = np.fmax.reduce(rgb, axis=None, initial=0)
    if brightest > MAX_8_BIT_COLOR:
        return MAX_16_BIT_COLOR
    return MAX_8_BIT_COLOR if brightest > MAX_UNIT_COLOR or rgb.dtype.kind != "f" else 1


def normalize_colors(rgb: np.ndarray, color_max: int | None = None) -> np.ndarray:
    """Convert colors in 0..`color_max` to float32 in 0..1."""
    color_max = color_max or infer_color_max(rgb)
    return rgb.astype(np.float32, copy=False) if color_max == 1 else rgb.astype(np.float32) / np.float32(color_max)


def to_integer_codes(values: np.ndarray) -> np.ndarray:
    """Convert labels to int32. NaN becomes UNLABELLED."""
    if values.dtype.kind == "f":
        values = np.where(np.isnan(values), UNLABELLED, values)
        is_fractional = values != np.round(values)
        if is_fractional.any():
            raise FewpointError(
                f"expected labels to be whole numbers, got {values[is_fractional][0]} "
                f"at point {is_fractional.argmax() + 1}."
            )
    elif values.dtype.kind not in "iub":
        raise FewpointError(
            f"expected labels to be whole numbers, got values of type {values.dtype}; "
            "give each class an integer code, and pass `names=` to name the codes."
        )
    if not np.can_cast(values.dtype, np.int32) and values.size and float(np.abs(values).max()) > MAX_LABEL:
        raise FewpointError(f"expected labels of at most {MAX_LABEL:,}, got {np.abs(values).max():,.0f}.")
    return values.astype(np.int32, copy=False)


def compute_bounds(xyz: np.ndarray) -> np.ndarray:
    """Return the (2, 3) minimum and maximum of each coordinate; inf and -inf if there are no points."""
    # Reducing each column separately is several times faster than reducing along axis 0.
    return np.array([[column.min(initial=np.inf), column.max(initial=-np.inf)] for column in xyz.T]).T


def count_codes(labels: np.ndarray) -> dict[int, int]:
    """Return the point count of each code, in ascending order of the codes."""
    codes, counts = np.unique(labels, return_counts=True)
    return dict(zip(codes.tolist(), counts.tolist(), strict=True))


def to_class_indices(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the (point_count,) index of each label in the sorted `codes`, or -1 if it is not among them."""
    class_indices = np.full(len(labels), -1, np.int32)
    labeled_rows = np.flatnonzero(labels >= 0)
    candidates = np.searchsorted(codes, labels[labeled_rows]).clip(0, len(codes) - 1)
    class_indices[labeled_rows] = np.where(codes[candidates] == labels[labeled_rows], candidates, -1)
    return class_indices
