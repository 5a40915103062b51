"""What a format can store. The output schema assigns fields according to these rules."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

NUMERIC_KINDS = "iufb"


class ValueRange(NamedTuple):
    """The values that a field of a fixed type can store."""

    minimum: float = -np.inf
    maximum: float = np.inf
    is_integer: bool = False

    def can_store(self, values: np.ndarray) -> bool:
        if values.dtype.kind not in NUMERIC_KINDS:
            return False
        if self.is_integer and values.dtype.kind == "f" and (values != np.round(values)).any():
            return False
        return not values.size or not (values.min() < self.minimum or values.max() > self.maximum)


@dataclass(frozen=True)
class FieldRules:
    """A format's limits, for the output of one particular cloud.

    label_field: the name of a new label field.
    reserved_names: names that the writer uses for its own fields.
    fixed_fields: fields that every point record has, as in LAS. An attribute of the same name is stored there.
    class_codes: the codes that `label_field` can store, if it is a fixed field.
    only_attributes: the only attributes that the format stores, if it does not store any by name.
    losses: descriptions of further data that this output cannot store.
    sidecar_path: a file of the source that readers locate by the source's name, and that the output needs too.
    """

    label_field: str = "label"
    stores_text: bool = False
    stores_vectors: bool = False
    stores_faces: bool = False
    stores_class_names: bool = False
    allows_spaces_in_names: bool = False
    max_name_bytes: int = 255
    reserved_names: tuple[str, ...] = ()
    fixed_fields: Mapping[str, ValueRange] = field(default_factory=dict)
    class_codes: ValueRange | None = None
    only_attributes: tuple[str, ...] | None = None
    losses: tuple[str, ...] = ()
    sidecar_path: Path | None = None


def get_default_rules(_cloud: object) -> FieldRules:
    """Return the rules of a format that stores any scalar numeric column."""
    return FieldRules()
