"""Typed records of arrays, and the flat mappings that model files store."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Self, TypeVar

import numpy as np

NamedArrays = dict[str, np.ndarray]
Value = TypeVar("Value")


@dataclass(frozen=True)
class ArrayRecord:
    """Base of frozen dataclasses whose fields are arrays, or None where an array is optional.

    A field is stored under its name, or under `field(metadata={"key": ...})`. Stored keys are part of the model format.
    A record that contains other records overrides both methods.
    """

    def to_arrays(self) -> NamedArrays:
        arrays = {field.metadata.get("key", field.name): getattr(self, field.name) for field in fields(self)}
        return {key: array for key, array in arrays.items() if array is not None}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Build the record from its own keys in `arrays`, and ignore the other keys."""
        keys = ((field, field.metadata.get("key", field.name)) for field in fields(cls))
        return cls(**{field.name: arrays[key] for field, key in keys if key in arrays or field.default is MISSING})

    @classmethod
    def concatenate(cls, records: Sequence[Self]) -> Self:
        """Join records whose arrays all have one row for each item."""
        parts = [record.to_arrays() for record in records]
        return cls.from_arrays({key: np.concatenate([part[key] for part in parts]) for key in parts[0]})

    def select_rows(self, rows: np.ndarray) -> Self:
        """Index every array of a record that has one row for each item."""
        return self.from_arrays({key: array[rows] for key, array in self.to_arrays().items()})


def add_prefix(prefix: str, mapping: Mapping[str, Value]) -> dict[str, Value]:
    """Return the entries with the keys `prefix.key`."""
    return {f"{prefix}.{key}": value for key, value in mapping.items()}


def select_prefix(prefix: str, mapping: Mapping[str, Value]) -> dict[str, Value]:
    """Return the entries whose keys start with `prefix.`, without that prefix. The inverse of `add_prefix`."""
    return {key.removeprefix(f"{prefix}."): value for key, value in mapping.items() if key.startswith(f"{prefix}.")}
