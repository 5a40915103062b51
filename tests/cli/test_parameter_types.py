from pathlib import Path

import click
import pytest

from fewpoint.cli.parameter_types import parse_class_names, parse_codes_or_all, parse_unlabelled


@pytest.mark.parametrize(
    ("text", "expected"),
    [("6, 5,", (5, 6)), ("-1 2", (-1, 2)), ("low tree, 6", (6, "low tree")), ("ALL", "all"), (None, None)],
)
def test_codes(text, expected):
    assert parse_codes_or_all(None, None, text) == expected


@pytest.mark.parametrize(
    "content",
    [
        "2 ground\n5 high tree\n",
        "\ufeffcode;name\r\n2;ground\r\n\r\n5;high tree\r\n",
        '{"2": "ground", "5": "high tree"}',
        '{"classes": {"5": "high tree"}}',
        'code,name,note\n2,,\n5.0,"high tree",checked\n',
    ],
)
def test_names_from_a_file(content):
    Path("names.txt").write_text(content, "utf-8", newline="")
    assert parse_class_names(None, None, "names.txt")[5] == "high tree"


def test_a_name_may_contain_a_comma():
    assert parse_class_names(None, None, "2=ground, bare,5:tree;") == {2: "ground, bare", 5: "tree"}


@pytest.mark.parametrize("parse", [parse_class_names, parse_codes_or_all, parse_unlabelled])
@pytest.mark.parametrize("text", ["", "2.5", "9" * 30])
def test_invalid_values_are_named(parse, text):
    with pytest.raises(click.BadParameter, match=f"got '{text}'"):
        parse(None, None, text)
