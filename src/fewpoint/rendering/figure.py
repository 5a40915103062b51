"""Figures: a row of titled panels above a legend. Lengths are in pixels."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from PIL import Image, ImageDraw, ImageFont

from fewpoint.io.atomic import atomic_write
from fewpoint.rendering.colors import Color, get_class_color

MAX_LEGEND_CLASS_COUNT = 40

_FONT_SIZE = 20
_LEFT_MARGIN = 16
_TITLE_HEIGHT = 36
_TITLE_TOP = 8
_LEGEND_GAP = 6  # between the panels and the legend
_LEGEND_LINE_HEIGHT = 30
_LEGEND_BOTTOM_MARGIN = 10
_SWATCH_SIZE = 20
_SWATCH_TOP = 2  # aligns a swatch with its text
_TEXT_INDENT = 28  # from the left of a swatch to its text, and from the end of the text to the next swatch


class Panel(NamedTuple):
    title: str
    image: Image.Image


class LegendEntry(NamedTuple):
    text: str
    color: Color


def load_font(texts: Iterable[str], size: int = _FONT_SIZE) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return a font that can draw all of `texts`. Pillow's own has only ASCII; Unifont has nearly every script."""
    if all(text.isascii() for text in texts):
        return ImageFont.load_default(size)
    return ImageFont.truetype(str(Path(__file__).parent / "fonts" / "unifont.woff"), size)


def compose_panels(panels: Sequence[Panel], legend: Sequence[LegendEntry]) -> Image.Image:
    font = load_font([*(panel.title for panel in panels), *(entry.text for entry in legend)])
    panel_width = max(panel.image.width for panel in panels)
    panel_height = max(panel.image.height for panel in panels)
    width = panel_width * len(panels)
    legend_top = _TITLE_HEIGHT + panel_height + _LEGEND_GAP
    corners = _lay_out_legend([font.getlength(entry.text) for entry in legend], legend_top, width)
    height = corners[-1][1] + _LEGEND_LINE_HEIGHT + _LEGEND_BOTTOM_MARGIN if legend else legend_top

    figure = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(figure)
    for index, (title, image) in enumerate(panels):
        left = index * panel_width
        figure.paste(image, (left, _TITLE_HEIGHT + (panel_height - image.height) // 2))
        draw.text((left + _LEFT_MARGIN, _TITLE_TOP), title, "black", font)
    for (left, top), (text, color) in zip(corners, legend, strict=True):
        draw.rectangle((left, top + _SWATCH_TOP, left + _SWATCH_SIZE, top + _SWATCH_TOP + _SWATCH_SIZE), color)
        draw.text((left + _TEXT_INDENT, top), text, "black", font)
    return figure


def make_class_legend(counts: Mapping[int, int], names: Mapping[int, str]) -> list[LegendEntry]:
    """Return entries for the largest classes, in the order of their codes."""
    largest_codes = sorted(counts, key=lambda code: -counts[code])[:MAX_LEGEND_CLASS_COUNT]
    entries = []
    for code in sorted(largest_codes):
        name = normalize("NFC", names.get(code, ""))
        words = ["unlabelled"] if code < 0 else [str(code), *name.split()]  # on one line
        entries.append(LegendEntry(" ".join(words), get_class_color(code)))
    return entries


def save_image(image: Image.Image, path: Path) -> None:
    with atomic_write(path) as file:
        image.save(file, "PNG", compress_level=3)


def _lay_out_legend(text_widths: Sequence[float], top: int, width: int) -> list[tuple[int, int]]:
    """Return the top left corner of each entry, in lines that wrap at `width`."""
    corners = []
    left = _LEFT_MARGIN
    for text_width in text_widths:
        entry_width = text_width + 2 * _TEXT_INDENT
        if left + entry_width > width and left > _LEFT_MARGIN:
            left = _LEFT_MARGIN
            top += _LEGEND_LINE_HEIGHT
        corners.append((left, top))
        left += int(entry_width)
    return corners
