"""HTML and SVG elements. Every string is escaped unless it is Markup, so names from files stay text."""

from collections.abc import Iterable, Sequence
from html import escape

_VOID_TAGS = {"img"}


class Markup(str):
    """A string that is valid HTML as it stands."""


def make_element(tag: str, *children: str, **attributes: object) -> Markup:
    """In an attribute's name, a trailing underscore is dropped and the others become hyphens."""
    pairs = (f' {name.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for name, value in attributes.items())
    start_tag = f"<{tag}{''.join(pairs)}>"
    content = "".join(child if isinstance(child, Markup) else escape(child) for child in children)
    return Markup(start_tag if tag in _VOID_TAGS else f"{start_tag}{content}</{tag}>")


def make_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Markup:
    def make_row(tag: str, cells: Sequence[str]) -> Markup:
        return make_element("tr", *(make_element(tag, cell) for cell in cells))

    return make_element("table", make_row("th", header), *(make_row("td", row) for row in rows))
