"""The feature extractors by name. Their modules are imported on demand."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name

from fewpoint.core.errors import FewpointError
from fewpoint.features.schema import ExtractorSchema, FeatureSchema


@dataclass(frozen=True)
class ExtractorEntry:
    """An extractor. Stored models depend on its values, so a change to them needs a new entry beside this one.

    columns: "module:name" of its sequence of columns. None for an encoder, whose columns have no names.
    used_by: the tasks of each method whose models get these features.
    is_deprecated: only stored models have these features.
    has_user_columns: the columns are named after the user's fields, so only a model's schema lists them.
    needs_terrain: whether tiles must be in the terrain-following frame, with their heights above the ground.
    tile_extractor: "module:name" of its ExtractTileFeatures, if it describes the voxels of scans.
    """

    version: int
    columns: str | None
    used_by: Mapping[str, tuple[str, ...]]
    tile_extractor: str | None = None
    needs_terrain: bool = False
    has_user_columns: bool = False
    is_deprecated: bool = False


_ALL_TASKS = ("scans", "parts", "classify")

EXTRACTORS = {
    "multiscale": ExtractorEntry(
        1,
        "fewpoint.features.multiscale:COLUMNS",
        {"fused": ("scans",)},
        "fewpoint.features.tile_features:get_multiscale",
    ),
    "terrain": ExtractorEntry(
        1,
        "fewpoint.features.terrain:COLUMNS",
        {"fused": ("scans",)},
        "fewpoint.features.terrain:extract_terrain_features",
        needs_terrain=True,
    ),
    "fields": ExtractorEntry(
        1, None, {}, "fewpoint.features.user_fields:extract_field_features", has_user_columns=True
    ),
    "intrinsic": ExtractorEntry(1, "fewpoint.features.intrinsic:COLUMN_NAMES", {"fused": ("parts",)}),
    "extrinsic": ExtractorEntry(1, "fewpoint.features.extrinsic:COLUMN_NAMES", {"fused": ("parts",)}),
    "descriptors": ExtractorEntry(
        1, "fewpoint.features.descriptors:VERSION_1_COLUMN_NAMES", {"fused": ("classify",)}, is_deprecated=True
    ),
    "histograms": ExtractorEntry(1, "fewpoint.features.descriptors:COLUMN_NAMES", {"fused": ("classify",)}),
    "pooled": ExtractorEntry(1, "fewpoint.features.pooled_descriptors:COLUMN_NAMES", {"fused": ("classify",)}),
    "seg-nn": ExtractorEntry(1, None, {"seg-nn": _ALL_TASKS, "seg-pn": ("scans",)}),
    "point-nn": ExtractorEntry(1, None, {"point-nn": _ALL_TASKS}),
    "pointnet": ExtractorEntry(1, None, {"meta-3dseg": ("parts",)}),
}
# Models of format version 1 store no schema. They used those of these extractors that serve their method and task.
_FORMAT_1_EXTRACTORS = ("multiscale", "intrinsic", "descriptors", "seg-nn", "point-nn", "pointnet")


def get_extractor_schema(name: str) -> ExtractorSchema:
    entry = EXTRACTORS[name]
    columns = resolve_name(entry.columns) if entry.columns else ()
    names = (column if isinstance(column, str) else "/".join(map(str, column)) for column in columns)
    return ExtractorSchema(name, entry.version, tuple(names))


def get_default_schema(method: str, task: str) -> FeatureSchema:
    """Return the schema of a new model."""
    names = _list_extractors(method, task)
    return tuple(get_extractor_schema(name) for name in names if not EXTRACTORS[name].is_deprecated)


def get_format_1_schema(method: str, task: str) -> FeatureSchema:
    """Return the schema that a model of format version 1 implies."""
    return tuple(get_extractor_schema(name) for name in _list_extractors(method, task) if name in _FORMAT_1_EXTRACTORS)


def _list_extractors(method: str, task: str) -> list[str]:
    return [name for name, entry in EXTRACTORS.items() if task in entry.used_by.get(method, ())]


def needs_terrain(schema: FeatureSchema) -> bool:
    return any(EXTRACTORS[entry.extractor].needs_terrain for entry in schema)


def check_schema(schema: FeatureSchema) -> None:
    """Refuse a stored schema that this release cannot compute."""
    for stored in schema:
        has_user_columns = stored.extractor in EXTRACTORS and EXTRACTORS[stored.extractor].has_user_columns
        comparable = stored._replace(columns=()) if has_user_columns else stored
        if stored.extractor not in EXTRACTORS or comparable != get_extractor_schema(stored.extractor):
            known = ", ".join(f"{name} {entry.version}" for name, entry in EXTRACTORS.items())
            raise FewpointError(
                f"expected features of a known extractor ({known}), got {stored.extractor} {stored.version} "
                f"with {len(stored.columns)} columns. Upgrade fewpoint."
            )
