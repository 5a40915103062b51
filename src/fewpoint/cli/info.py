from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fewpoint.cli import options
from fewpoint.cli.console import print_json, print_line, print_table, raise_for_failures, to_command_line_terms
from fewpoint.core.errors import FewpointError

if TYPE_CHECKING:
    from fewpoint.io import ReadOptions

_ALWAYS_PRINTED_KEYS = ("points", "colour")  # any other is omitted if it is zero or empty
_TABLE_HEADERS = {"labels": ["Code", "Points"], "classes": ["Class", "Examples"]}
_KEY_COLUMN_WIDTH = 18


@click.command()
@click.argument("files", nargs=-1, required=True, type=options.PATH)
@options.names
@options.read_options
@options.as_json
def info(files: tuple[Path, ...], names: dict[int, str], read_options: "ReadOptions", as_json: bool) -> None:
    """Say what scans, directories or models hold: points, bounds, attributes and classes."""
    from fewpoint.io.paths import list_input_files

    if len(files) == 1 and not files[0].is_dir():
        (print_json if as_json else _print_summary)(_summarize_path(files[0], names, read_options))
        return
    entries: list[dict[str, Any]] = []
    for path in list_input_files(files):
        try:
            entries.append({"file": str(path), **_summarize_path(path, names, read_options)})
        except FewpointError as error:
            entries.append({"file": str(path), "error": to_command_line_terms(str(error))})
    if as_json:
        print_json(entries)
    else:
        _print_entries([entry for entry in entries if "error" not in entry])
    raise_for_failures([entry["error"] for entry in entries if "error" in entry], len(entries))


def _summarize_path(path: Path, names: dict[int, str], read_options: "ReadOptions") -> dict[str, Any]:
    from fewpoint.io import CloudFile
    from fewpoint.io.class_names import read_class_names
    from fewpoint.io.model_summary import is_archive, summarize_archive
    from fewpoint.io.summary import summarize_file

    if is_archive(path):
        summary = summarize_archive(path)
        return summary | {"names": summary["names"] | names}
    file = CloudFile(path, read_options)
    summary = summarize_file(file)
    names = read_class_names(file, names)
    return summary | {"names": {code: names[code] for code in summary["labels"] or () if code in names}}


def _print_entries(entries: list[dict[str, Any]]) -> None:
    for entry in entries:
        _print_summary(entry)
        print_line()
    scans = [entry for entry in entries if "points" in entry]
    print_line(f"Total: {sum(entry['points'] for entry in scans):,} points in {len(scans):,} files")


def _print_summary(summary: Mapping[str, Any]) -> None:
    for key, value in summary.items():
        if not isinstance(value, dict) and (value or key in _ALWAYS_PRINTED_KEYS):
            print_line(key.replace("_", " ").capitalize().ljust(_KEY_COLUMN_WIDTH) + _format_value(value))
    for key, header in _TABLE_HEADERS.items():
        if counts := summary.get(key):
            print_line()
            print_table(header, [[f"{code} {summary['names'].get(code, '')}", count] for code, count in counts.items()])


def _format_value(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.10g}"
        case list():
            return ", ".join(map(_format_value, value))
    return str(value)
