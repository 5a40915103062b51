"""Parsers for the values of options, as click callbacks."""

import json
import re
from pathlib import Path
from typing import Literal

import click

_CODE = r"-?\d{1,9}"
_CODE_LIST = re.compile(rf"\s*{_CODE}([\s,]+{_CODE})*[\s,]*")
_PAIR_START = r"\s*\d+\s*[=:]"
# A code, perhaps quoted or written as a float, then a quoted or a bare name. Further columns are ignored.
_NAME_ROW = re.compile(
    r'^[ \t]*"?(?P<code>\d+)(?:\.0+)?"?[ \t,;=:]+(?:"(?P<quoted>[^"\n]*)"|(?P<bare>[^\s,;][^,;\t\n]*))', re.MULTILINE
)


def parse_codes(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int | str, ...] | None:
    """Return the sorted codes, and then the class names, which the command resolves."""
    if text is None:
        return None
    entries = [entry.strip() for entry in re.split("[,;]", text) if entry.strip()]
    names = [entry for entry in entries if not _CODE_LIST.fullmatch(entry)]
    if not entries or not all(any(map(str.isalpha, name)) for name in names):
        raise click.BadParameter(f"expected class codes or names between commas, such as 5,6, got {text!r}.")
    codes = {int(code) for entry in entries if entry not in names for code in entry.split()}
    return (*sorted(codes), *names)


def parse_codes_or_all(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> tuple[int | str, ...] | Literal["all"] | None:
    return "all" if text and text.strip().lower() == "all" else parse_codes(context, parameter, text)


def parse_unlabelled(context: click.Context, parameter: click.Parameter, text: str | None) -> int | str | None:
    if text is None:
        return None
    if text.lower() == "none":
        return "none"
    if not re.fullmatch(_CODE, text):
        raise click.BadParameter(f"expected one code or none, got {text!r}.")
    return int(text)


def parse_class_names(context: click.Context, parameter: click.Parameter, text: str | None) -> dict[int, str]:
    """Accept pairs such as 2=ground,5=tree, or the path of a JSON or text file."""
    if text is None:
        return {}
    try:
        names = _split_name_pairs(text) if re.match(_PAIR_START, text) else _read_names_file(Path(text))
        return {int(code): str(name).strip() for code, name in names.items()}
    except (OSError, ValueError, AttributeError) as error:
        raise click.BadParameter(
            f"expected pairs such as 2=ground,5=tree, or a file with a code and a name on each line, got {text!r}."
        ) from error


def _split_name_pairs(text: str) -> dict[str, str]:
    """A name may contain a comma, so split only before a code."""
    pairs = re.split(f"[,;](?={_PAIR_START})", text.rstrip(",; "))
    return dict(re.split("[=:]", pair, maxsplit=1) for pair in pairs)


def _read_names_file(path: Path) -> dict[str, str]:
    content = path.read_text("utf-8-sig")
    if content.lstrip().startswith("{"):
        document = json.loads(content)
        return document.get("classes", document)
    names = {row["code"]: row["quoted"] or row["bare"] or "" for row in _NAME_ROW.finditer(content)}
    if not names:
        raise ValueError("no line has a code and a name")
    return names
