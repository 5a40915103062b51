"""The output schema: the one place that decides the name of every written field, before any work starts."""

import filecmp
import itertools
import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fewpoint.core.cloud import FieldClassNames, PointCloud, find_field_name, normalize_field_name
from fewpoint.core.errors import FewpointError, error_context
from fewpoint.io.asprs import ASPRS_NAMES
from fewpoint.io.atomic import atomic_write
from fewpoint.io.field_names import LABEL_NAMES, RGB, STANDARD_NAMES, XYZ
from fewpoint.io.field_rules import NUMERIC_KINDS, FieldRules
from fewpoint.io.options import MEMORY_PER_POINT, check_memory
from fewpoint.io.registry import Format, get_extension, get_format
from fewpoint.io.table import FieldRoles, Table

if TYPE_CHECKING:
    from fewpoint.io.cloud_file import CloudFile

log = logging.getLogger(__name__)

NEW_FIELD_PREFIX = "fewpoint_"  # for a new field whose usual name is in use
ORIGINAL_INTENSITY_FIELD = "original_intensity"  # for intensities that a fixed field cannot store exactly
STORAGE_TYPES: dict[np.dtype, np.dtype] = {np.dtype(bool): np.dtype("u1"), np.dtype("f2"): np.dtype("f4")}


@dataclass(frozen=True)
class OutputSchema:
    """The fields of one output file.

    is_source_format: the output has the format of the source, whose layout and header records are preserved.
    roles: the fields for positions, colors, intensity and labels.
    attribute_fields: the field of each attribute, or one field per component where a vector is split.
        An attribute that the format cannot store has none.
    output_field: the attribute that receives new labels, or None if they replace the cloud's labels.
    new_fields: the attribute name to use for each requested new field.
    losses: descriptions of what the output cannot store.
    sidecar_path: a file that is copied beside the output, under the output's stem.
    class_names: the names to store, for each field of class codes.
    """

    path: Path
    format: Format
    is_source_format: bool
    roles: FieldRoles
    attribute_fields: Mapping[str, tuple[str, ...]]
    output_field: str | None
    new_fields: Mapping[str, str]
    losses: tuple[str, ...]
    sidecar_path: Path | None
    class_names: FieldClassNames

    @property
    def label_field(self) -> str | None:
        return self.roles.label

    def iter_attribute_columns(self, cloud: PointCloud, names: Iterable[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the (field name, values) pairs that store the attributes `names` of `cloud`."""
        for name in names:
            fields = self.attribute_fields[name]
            values = cloud.attributes[name]
            values = values.astype(STORAGE_TYPES.get(values.dtype, values.dtype), copy=False)
            if len(fields) > 1:
                yield from zip(fields, values.reshape(len(values), len(fields)).T, strict=True)
            elif fields:
                yield fields[0], values[:, 0] if values.shape[1:] == (1,) else values

    def write(self, chunks: Iterable[PointCloud]) -> None:
        """Write one cloud atomically or, if the format is streamable, all the chunks of one file."""
        assert self.format.writer is not None
        with atomic_write(self.path) as file:
            self.format.writer(file, chunks, self)
            if self.sidecar_path:
                _copy_sidecar(self.sidecar_path, self.path)


def _check_sidecar(sidecar_path: Path, output_path: Path) -> None:
    """Raise if copying the sidecar would replace one that does not belong to the file being replaced."""
    target_path = output_path.with_suffix(sidecar_path.suffix)
    if target_path.exists() and not output_path.exists() and not filecmp.cmp(sidecar_path, target_path):
        raise FewpointError(f"{target_path} exists and belongs to another file; choose another output name.")


def _copy_sidecar(sidecar_path: Path, output_path: Path) -> None:
    target_path = output_path.with_suffix(sidecar_path.suffix)
    if not (target_path.exists() and target_path.samefile(sidecar_path)):
        with sidecar_path.open("rb") as source_file, atomic_write(target_path) as target_file:
            shutil.copyfileobj(source_file, target_file)


def plan_output(
    source: "CloudFile | PointCloud",
    path: str | Path,
    *,
    class_codes: Sequence[int] | np.ndarray = (),
    output_field: str | None = None,
    new_fields: Sequence[str] = (),
    names: Mapping[int, str] | None = None,
    log_losses: bool = True,
) -> OutputSchema:
    """Decide the fields with which `source` is written to `path`, or raise if it cannot be.

    class_codes: the codes that will be stored as labels, including existing ones that stay.
    output_field: a new field for those labels. It must not be a standard field or a field of the source.
    new_fields: further scalar fields to add, such as "confidence". One whose name is in use gets a prefix.
    names: names for the new labels, which are stored with those that the source has.
    log_losses: warn of the data that the output cannot store, and of fields that are renamed.
    """
    path = Path(path)
    with error_context(path):
        file_format = get_format(path, writing=True)
    cloud = source if isinstance(source, PointCloud) else _read_representative_cloud(source, file_format)
    with error_context(path):
        is_source_format = cloud.source is not None and cloud.source.format == file_format.name
        rules = file_format.field_rules(cloud)
        if rules.sidecar_path:
            _check_sidecar(rules.sidecar_path, path)
        planner = _FieldPlanner(cloud, rules, is_source_format)
        replaces_labels = len(class_codes) > 0 and output_field is None
        roles = planner.assign_roles(has_labels=replaces_labels or cloud.labels is not None)
        attribute_fields = {name: planner.assign_attribute(name) for name in cloud.attributes}
        if replaces_labels:
            check_class_codes(np.asarray(class_codes), roles.label, rules)
        elif cloud.labels is not None and not is_source_format:
            check_class_codes(cloud.labels, roles.label, rules)
        if output_field is not None:
            output_field = planner.assign_output_field(output_field)
        new_field_names = {name: planner.assign_new_field(name) for name in new_fields}

    attribute_fields |= {name: (name,) for name in [output_field, *new_field_names.values()] if name}
    losses = planner.list_losses(attribute_fields)
    if log_losses:
        if losses:
            log.warning(
                "%s: the %s format cannot store: %s.",
                path,
                get_extension(path).split(".")[1].upper(),
                "; ".join(losses),
            )
        for name, field_name in planner.renamed_fields:
            log.warning("%s: the field name %r is in use or too long; writing it as %r.", path, name, field_name)
    return OutputSchema(
        path,
        file_format,
        is_source_format,
        roles,
        attribute_fields,
        output_field,
        new_field_names,
        losses,
        rules.sidecar_path,
        planner.assign_class_names(roles.label, attribute_fields, output_field, names or {}),
    )


def _read_representative_cloud(source: "CloudFile", output_format: Format) -> PointCloud:
    """Return as little of the source as determines the output's fields and what it loses."""
    if output_format.name == source.format.name:
        return source.read_sample()
    with error_context(source.path):
        if not output_format.is_streamable:
            check_memory(MEMORY_PER_POINT * len(source))
    return next(source.iter_chunks())


def check_class_codes(codes: np.ndarray, label_field: str | None, rules: FieldRules) -> None:
    """Raise if `label_field` has a fixed type that cannot store one of the non-negative `codes`."""
    code_range = rules.class_codes if label_field == rules.label_field else rules.fixed_fields.get(label_field or "")
    if code_range is None:
        return
    invalid = codes[(codes >= 0) & ((codes < code_range.minimum) | (codes > code_range.maximum))]
    if invalid.size:
        reason = ", which means unlabelled there" if invalid[0] == 0 else ""
        raise FewpointError(
            f"expected class codes in {max(code_range.minimum, 0):.0f}..{code_range.maximum:.0f} for the field "
            f"{label_field!r}, got {invalid[0]}{reason}; use other codes, pass `output_field='label'`, "
            "or write a PLY file."
        )


class _FieldPlanner:
    """Assigns field names for one output, such that no two fields share a name."""

    def __init__(self, cloud: PointCloud, rules: FieldRules, is_source_format: bool) -> None:
        self.cloud = cloud
        self.rules = rules
        self.is_source_format = is_source_format
        content = cloud.source.content if cloud.source else None
        self.source_table = content if isinstance(content, Table) else None
        self.role_fields: list[str] = []
        self.assigned_fields = set(rules.reserved_names)
        self.renamed_fields: list[tuple[str, str]] = []

    def assign_roles(self, has_labels: bool) -> FieldRoles:
        """Name the position, color, intensity and label fields. In its own format, a file keeps its spellings."""
        original = self.source_table.find_roles() if self.source_table and self.is_source_format else FieldRoles()
        roles = FieldRoles(
            position=original.position or XYZ,
            color=(original.color or RGB) if self._needs_color_fields() else (),
            intensity=None if self.cloud.intensity is None else original.intensity or self._name_intensity_field(),
            label=self._name_label_field() if has_labels else None,
        )
        self.role_fields = roles.list_fields()
        if roles.intensity and "intensity" in self.rules.fixed_fields:
            self.role_fields.append("intensity")
        self.assigned_fields.update(self.role_fields)
        return roles

    def _needs_color_fields(self) -> bool:
        if self.cloud.rgb is None:
            return False
        if self.source_table is None or not self.is_source_format or self.source_table.find_roles().color:
            return True
        splat_colors = self.source_table.compute_splat_colors()
        return splat_colors is None or not np.array_equal(splat_colors, self.cloud.rgb, equal_nan=True)

    def _name_intensity_field(self) -> str:
        assert self.cloud.intensity is not None
        value_range = self.rules.fixed_fields.get("intensity")
        if value_range is None or value_range.can_store(self.cloud.intensity):
            return "intensity"
        return self._find_unused_name(ORIGINAL_INTENSITY_FIELD, f"{NEW_FIELD_PREFIX}intensity")

    def _name_label_field(self) -> str:
        source = self.cloud.source
        if source and source.label_field and self.is_source_format:
            return source.label_field
        candidates = [self.rules.label_field, *(name for (name,) in LABEL_NAMES)]
        if source and source.label_field and not source.has_asprs_codes:
            # Labels keep their field's name, unless the format has a fixed field for them.
            candidates.insert(1 if self.rules.class_codes else 0, self._make_valid_name(source.label_field))
        unused = (name for name in candidates if find_field_name(self.cloud.attributes, name) is None)
        return next(unused, None) or self._find_unused_name(f"{NEW_FIELD_PREFIX}label")

    def assign_attribute(self, name: str) -> tuple[str, ...]:
        """Return the fields that store an attribute: none, one, or one per component."""
        if self.rules.only_attributes is not None and find_field_name(self.rules.only_attributes, name) is None:
            return ()
        if self._is_source_field(name) and name not in self.assigned_fields:
            self.assigned_fields.add(name)
            return (name,)
        values = self.cloud.attributes[name]
        if values.dtype.kind not in NUMERIC_KINDS and not self.rules.stores_text:
            return ()
        component_count = int(np.prod(values.shape[1:]))
        if component_count > 1 and not self.rules.stores_vectors:
            return tuple(self._assign_name(f"{name}_{index}") for index in range(component_count))
        fixed_field = find_field_name(self.rules.fixed_fields, name)
        if (
            fixed_field
            and not self._is_assigned(fixed_field)
            and self.rules.fixed_fields[fixed_field].can_store(values)
        ):
            self.assigned_fields.add(fixed_field)
            return (fixed_field,)
        return (self._assign_name(name),)

    def _is_source_field(self, name: str) -> bool:
        """Return whether the attribute is written back to the field that it was read from."""
        if not self.is_source_format:
            return False
        if self.source_table is None:
            return name in self.rules.fixed_fields
        column = self.source_table.columns.get(name)
        return column is not None and column.shape == self.cloud.attributes[name].shape

    def _is_assigned(self, name: str) -> bool:
        return name in self.assigned_fields or find_field_name(self.role_fields, name) is not None

    def _assign_name(self, name: str) -> str:
        valid_name = self._make_valid_name(name)
        if self._is_assigned(valid_name) or find_field_name(self.rules.fixed_fields, valid_name):
            valid_name = self._find_unused_name(f"{_remove_unit(name)}_value")
        elif valid_name != name and valid_name in self.cloud.attributes:
            valid_name = self._find_unused_name(name)
        if valid_name.replace("_", " ").split() != name.replace("_", " ").split():
            self.renamed_fields.append((name, valid_name))
        self.assigned_fields.add(valid_name)
        return valid_name

    def _check_storable(self, name: str) -> None:
        if self.rules.only_attributes is not None and name not in self.rules.only_attributes:
            raise FewpointError(f"expected a format that can store the new field {name!r}; write a LAZ or PLY file.")

    def assign_output_field(self, name: str) -> str:
        self._check_storable(name)
        valid_name = self._make_valid_name(name)
        if not normalize_field_name(name) or len(name.encode(errors="replace")) > self.rules.max_name_bytes:
            raise FewpointError(
                f"expected `output_field=` to be a name of 1 to {self.rules.max_name_bytes} bytes, got {name!r}."
            )
        if self._is_in_use(valid_name):
            kind = "a standard field" if normalize_field_name(name) in STANDARD_NAMES else "a field of the input"
            raise FewpointError(
                f"expected `output_field=` to name a new field, got {name!r}, which is {kind}; choose another name."
            )
        self.assigned_fields.add(valid_name)
        return valid_name

    def assign_new_field(self, name: str) -> str:
        self._check_storable(name)
        field_name = self._find_unused_name(name, NEW_FIELD_PREFIX + name)
        if field_name != name:
            self.renamed_fields.append((name, field_name))
        self.assigned_fields.add(field_name)
        return field_name

    def _is_in_use(self, name: str) -> bool:
        """Return whether `name`, in any spelling, is a standard field or a field of the input or the output."""
        names = [*STANDARD_NAMES, *self.assigned_fields, *self.rules.fixed_fields, *self.cloud.attributes]
        if self.cloud.source and self.cloud.source.label_field:
            names.append(self.cloud.source.label_field)
        return find_field_name(names, name) is not None

    def _find_unused_name(self, *preferred_names: str) -> str:
        """Return the first preferred name that is not in use, or else the last one with a number appended."""
        stem = _remove_unit(preferred_names[-1])
        numbered = (self._make_valid_name(stem, f"_{number}") for number in itertools.count(2))
        candidates = itertools.chain(map(self._make_valid_name, preferred_names), numbered)
        return next(name for name in candidates if not self._is_in_use(name))

    def _make_valid_name(self, name: str, suffix: str = "") -> str:
        name = (" " if self.rules.allows_spaces_in_names else "_").join(name.split()) or "field"
        return name.encode(errors="replace")[: self.rules.max_name_bytes - len(suffix)].decode(errors="ignore") + suffix

    def assign_class_names(
        self,
        label_field: str | None,
        attribute_fields: Mapping[str, tuple[str, ...]],
        output_field: str | None,
        new_names: Mapping[int, str],
    ) -> FieldClassNames:
        """Return the names of each written field. `new_names` belong to `output_field`, or else to the labels."""
        source = self.cloud.source
        stored = source.class_names if source else {}
        class_names = {
            fields[0]: stored[name] for name, fields in attribute_fields.items() if fields and name in stored
        }
        label_names = dict(self.cloud.names or {})
        if label_field:
            class_names[label_field] = label_names
        if source and source.has_asprs_codes and self.is_source_format and not output_field and not label_names:
            # The standard's own names go without saying in LAS, so they add no record to a file's header.
            new_names = {} if new_names.items() <= ASPRS_NAMES.items() else new_names
        if target_field := output_field or label_field:
            class_names[target_field] = {**label_names, **new_names}
        valid_names = {
            field_name: {int(code): str(name) for code, name in names.items() if name and int(code) >= 0}
            for field_name, names in class_names.items()
        }
        return {field_name: names for field_name, names in valid_names.items() if names}

    def list_losses(self, attribute_fields: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
        losses: list[str] = []
        if self.cloud.source and not self.is_source_format:
            losses.extend(self.cloud.source.content.native_records)
        if self.cloud.faces is not None and len(self.cloud.faces) and not self.rules.stores_faces:
            losses.append("faces")
        if self.cloud.names and not self.rules.stores_class_names and not self.is_source_format:
            losses.append("class names")
        dropped_names = [name for name, fields in attribute_fields.items() if not fields]
        if self.rules.only_attributes is None:
            losses.extend(f"the text field {name!r}" for name in dropped_names)
        return (*losses, *self.rules.losses)


def _remove_unit(name: str) -> str:
    """Remove a bracketed unit, after which `normalize_field_name` would ignore an appended suffix."""
    return name.split("(")[0].split("[")[0].strip()
