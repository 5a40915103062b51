"""Feature schemas: which extractors produced a model's features, in which version, with which columns."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class ExtractorSchema(NamedTuple):
    extractor: str
    version: int
    columns: tuple[str, ...]


# A row of features is the concatenation of these extractors' columns.
FeatureSchema = tuple[ExtractorSchema, ...]


def schema_to_json(schema: FeatureSchema) -> list[dict[str, Any]]:
    return [entry._asdict() for entry in schema]


def schema_from_json(entries: Iterable[Mapping[str, Any]]) -> FeatureSchema:
    return tuple(ExtractorSchema(entry["extractor"], entry["version"], tuple(entry["columns"])) for entry in entries)
