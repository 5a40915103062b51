"""Class names as comment lines, such as `# class_name "label" 2 "ground"`, for the formats that have comments.

Strings are JSON in ASCII, since several PLY readers refuse other bytes, and a name must not break its line.
"""

import json
import re
from collections.abc import Iterable

from fewpoint.core.cloud import FieldClassNames

_JSON_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
_NAME_COMMENT = re.compile(rf"\s*(?:#|comment)\s+class_name ({_JSON_STRING}) (\d{{1,10}}) ({_JSON_STRING})\s*")


def parse_name_comments(lines: Iterable[str]) -> dict[str, dict[int, str]]:
    names: dict[str, dict[int, str]] = {}
    for match in filter(None, map(_NAME_COMMENT.fullmatch, lines)):
        names.setdefault(json.loads(match[1]), {})[int(match[2])] = json.loads(match[3])
    return names


def is_name_comment(line: str) -> bool:
    return _NAME_COMMENT.fullmatch(line) is not None


def format_name_comments(prefix: str, class_names: FieldClassNames) -> list[str]:
    """Return a line for each name, without a line break. `prefix` is "#" or "comment"."""
    return [
        f"{prefix} class_name {json.dumps(field_name)} {code} {json.dumps(name)}"
        for field_name, names in class_names.items()
        for code, name in sorted(names.items())
    ]
