"""From the class names in `classes` and `only` to codes."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from fewpoint.core.cloud import PointCloud, count_codes
from fewpoint.core.errors import FewpointError
from fewpoint.io import CloudFile, ReadOptions
from fewpoint.io.class_names import find_class_names, find_codes_by_name, merge_class_names
from fewpoint.io.paths import list_input_files, parse_example_argument
from fewpoint.io.polygons import is_polygon_file, read_polygons
from fewpoint.pipeline.class_codes import assign_class_codes

_MAX_LISTED_NAME_COUNT = 30


@dataclass(frozen=True)
class NameSources:
    """Where a run's classes get their names.

    given: names that take precedence: the user's, a model's, or those of a command with fixed classes.
    examples: each PATH or CLASS=PATH.
    """

    scans: Sequence[str | Path] = ()
    examples: Sequence[str] = ()
    given: Mapping[int, str] = field(default_factory=dict)
    read_options: ReadOptions = field(default_factory=ReadOptions)


def resolve_classes(entries: Sequence[int | str], sources: NameSources, parameter: str) -> tuple[int, ...]:
    """Return the sorted codes of `entries`, which are codes or names. Files are read only if a name needs them.

    A name is looked up among the run's own classes, and then among the classes of the scans.
    """
    codes = {entry for entry in entries if not isinstance(entry, str)}
    pending = [entry for entry in entries if isinstance(entry, str)]
    known_names: dict[str, None] = {}
    tables = _iter_name_tables(sources, pending)
    while pending and (names := next(tables, None)) is not None:
        known_names |= dict.fromkeys(names.values())
        codes.update(code for name in pending for code in find_codes_by_name(name, names))
        pending[:] = [name for name in pending if not find_codes_by_name(name, names)]
    if pending:
        choices = ", ".join(list(known_names)[:_MAX_LISTED_NAME_COUNT])
        raise FewpointError(
            f"expected `{parameter}=` to have codes or known class names ({choices or 'there are none'}), "
            f"got {', '.join(map(repr, pending))}. Use the code, or name it with `names=`."
        )
    return tuple(sorted(codes))


def _iter_name_tables(sources: NameSources, pending: list[str]) -> Iterator[Mapping[int, str]]:
    yield sources.given
    if sources.examples:
        yield _read_example_names(sources)
    yield _read_scan_names(sources, pending)


def _read_example_names(sources: NameSources) -> dict[int, str]:
    """Give the classes the codes that the fit will give them."""
    class_arguments: list[str] = []
    polygon_classes: list[str] = []
    used_codes: set[int] = set()
    name_tables = []
    for class_name, text in map(parse_example_argument, sources.examples):
        if class_name:
            (polygon_classes if is_polygon_file(Path(text)) else class_arguments).append(class_name)
            continue
        for path in list_input_files([text]):
            if is_polygon_file(path):
                polygon_classes += read_polygons(path, sources.read_options.label_field).class_names
                continue
            codes, names = _summarize_classes(CloudFile(path, sources.read_options).iter_chunks(), sources.given)
            used_codes |= codes
            name_tables.append(names)
    names = merge_class_names(name_tables) | dict(sources.given)
    assign_class_codes(class_arguments + polygon_classes, names, used_codes)
    return names


def _read_scan_names(sources: NameSources, requested_names: list[str]) -> dict[int, str]:
    """Raise if a requested name has other codes in another scan, since a run applies the same codes to all."""
    read_options = replace(sources.read_options, is_label_field_optional=True)
    tables: dict[Path, dict[int, str]] = {}
    for path in list_input_files(sources.scans):
        with suppress(FewpointError):  # the file's own job reports it
            file = CloudFile(path, read_options)
            # Whether the codes are ASPRS's shows only in the points, so only the first scan is examined for that.
            is_first = not tables
            cloud = next(file.iter_chunks()) if is_first else file.read_sample()
            tables[path] = find_class_names(cloud, sources.given) if is_first else dict(cloud.names or {})
    for name in requested_names:
        paths = {tuple(codes): path for path, names in tables.items() if (codes := find_codes_by_name(name, names))}
        if len(paths) > 1:
            actual = " and ".join(f"{', '.join(map(str, codes))} in {path}" for codes, path in paths.items())
            raise FewpointError(f"expected the class {name!r} to have the same codes in all scans, got {actual}.")
    return merge_class_names(tables.values())


def _summarize_classes(chunks: Iterator[PointCloud], given: Mapping[int, str]) -> tuple[set[int], dict[int, str]]:
    """Return the codes that a file's points have, and their names."""
    first_chunk = next(chunks)
    codes = {
        code for chunk in chain([first_chunk], chunks) if chunk.labels is not None for code in count_codes(chunk.labels)
    }
    return codes, {code: name for code, name in find_class_names(first_chunk, given).items() if code in codes}
