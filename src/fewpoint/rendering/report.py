"""A run's report as one HTML file, with its pictures inline and no script."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from fewpoint.core.errors import FewpointError
from fewpoint.io.atomic import atomic_write
from fewpoint.io.paths import check_output
from fewpoint.pipeline.review import ScanReview
from fewpoint.quality.estimate import rate_iou
from fewpoint.rendering.colors import get_class_color, get_class_colors
from fewpoint.rendering.image import draw_points
from fewpoint.rendering.markup import Markup, make_element, make_table
from fewpoint.rendering.tile_map import MapTile, draw_tile_map

MAX_DETAILED_SCAN_COUNT = 12  # the worst ones; this bounds the memory and the file's size
MAX_LISTED_REGION_COUNT = 10
PICTURE_WIDTH = 900
_JPEG_QUALITY = 85
_DOUBT_STOPS = (0.1, 0.5, 0.9)
_DOUBT_COLORS = np.array([(215, 219, 224), (250, 170, 40), (200, 20, 30)])
_SUFFIXES = (".html", ".htm")


class Wording(NamedTuple):
    title: str
    score_name: str
    explanation: str
    is_rated: bool = True  # whether a low score means poor labels


SEGMENT_WORDING = Wording(
    "Labelling report",
    "Estimated IoU",
    "IoU is the overlap of a class with its true extent, in percent. These scores are estimated from the classifier's "
    "votes and from how the scan differs from the examples. No ground truth was used, so they are no measurement.",
)
CHECK_WORDING = Wording(
    "Label check",
    "Agreement (IoU)",
    "Agreement is the overlap, in percent, of each class with the prediction of a classifier that did not see the "
    "labels that it judges. A suspect label is a candidate for inspection. An error that is made everywhere alike "
    "can go unnoticed, and a class that is hard to recognise has a low agreement even if its labels are right.",
    is_rated=False,
)


@dataclass(frozen=True)
class ReportEntry:
    wording: Wording
    names: Mapping[int, str]
    class_counts: Mapping[int, int]
    iou: Mapping[int, float]  # empty if there is no estimate
    notes: Sequence[str]
    review: ScanReview


class _ScanRow(NamedTuple):
    """What is kept of every scan."""

    name: str
    point_count: int
    miou: float | None
    doubtful_share: float  # in percent
    bounds: np.ndarray

    def get_rank_key(self) -> tuple[float, str]:
        return -self.doubtful_share, self.name


def check_report_path(path: Path, force: bool, output: str | None) -> None:
    """Raise if the report cannot be written. It may lie in the run's `output` directory, which may not exist yet."""
    if path.suffix.lower() not in _SUFFIXES:
        raise FewpointError(f"{path}: expected `report=` to end in .html, got {path.suffix or 'no extension'}.")
    if output is None or path.parent.exists() or path.parent.resolve() != Path(output).resolve():
        check_output(path, force)


class ReportBuilder:
    def __init__(self) -> None:
        self._rows: list[_ScanRow] = []
        self._details: list[tuple[_ScanRow, ReportEntry]] = []
        self._missing: list[tuple[str, str]] = []
        self._class_counts: Counter[int] = Counter()
        self._names: dict[int, str] = {}

    def add_scan(self, name: str, entry: ReportEntry) -> None:
        miou = float(np.mean(list(entry.iou.values()))) if entry.iou else None
        row = _ScanRow(name, sum(entry.class_counts.values()), miou, entry.review.doubtful_share, entry.review.bounds)
        self._rows.append(row)
        self._details = sorted([*self._details, (row, entry)], key=lambda detail: detail[0].get_rank_key())
        del self._details[MAX_DETAILED_SCAN_COUNT:]
        self._class_counts.update(entry.class_counts)
        self._names |= entry.names

    def add_missing(self, name: str, reason: str) -> None:
        self._missing.append((name, reason))

    def write(self, path: Path) -> None:
        """Write nothing if no scan has a result, so that an earlier report stays."""
        if not self._details:
            return
        wording = self._details[0][1].wording
        style = Markup(files(__package__).joinpath("report.css").read_text("utf-8"))
        head = make_element(
            "head",
            Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
            make_element("title", wording.title),
            make_element("style", style),
        )
        body = make_element(
            "body",
            make_element("h1", wording.title),
            *(self._make_overview(wording) if len(self._rows) > 1 else ()),
            *(_make_scan_section(rank, row, entry) for rank, (row, entry) in enumerate(self._details, 1)),
            *self._make_missing_section(),
            make_element("footer", wording.explanation, f" Made with fewpoint {version('fewpoint')}."),
        )
        with atomic_write(path) as file:
            file.write(f"<!doctype html>{make_element('html', head, body, lang='en')}".encode(errors="replace"))

    def _make_overview(self, wording: Wording) -> Iterable[Markup]:
        rows = sorted(self._rows, key=_ScanRow.get_rank_key)
        links = [f"#scan-{rank}" if rank <= len(self._details) else None for rank in range(1, len(rows) + 1)]
        cells = [
            [
                make_element("a", f"{rank}. {row.name}", href=link) if link else f"{rank}. {row.name}",
                f"{row.point_count:,}",
                f"{row.doubtful_share:.2f} %",
                _make_score(row.miou, wording),
            ]
            for rank, (row, link) in enumerate(zip(rows, links, strict=True), 1)
        ]
        table = make_table(["Scan", "Points", "Doubtful", wording.score_name], cells)
        worst_share = max(rows[0].doubtful_share, np.finfo(float).tiny)
        colors = _to_doubt_colors(np.array([row.doubtful_share / worst_share for row in rows])).tolist()
        tiles = [
            MapTile(row.name, row.bounds, _to_css(color), link)
            for row, color, link in zip(rows, colors, links, strict=True)
        ]
        figures = []
        if tile_map := draw_tile_map(tiles):
            figures.append(_make_figure(tile_map, "The scans from above, numbered from the most doubtful (red)."))
        yield make_element("h2", "Which scans to inspect first")
        yield make_element("div", *figures, make_element("div", table, class_="scroll"), class_="columns")
        yield make_element("h2", "Classes in all scans")
        yield _make_class_table(self._class_counts, self._names, {}, wording)

    def _make_missing_section(self) -> Iterable[Markup]:
        if self._missing:
            yield make_element("h2", "Scans that this report lacks")
            yield make_element("ul", *(make_element("li", f"{name}: {reason}") for name, reason in self._missing))


def _make_scan_section(rank: int, row: _ScanRow, entry: ReportEntry) -> Markup:
    review, wording = entry.review, entry.wording
    summary = [f"{row.point_count:,} points, of which {row.doubtful_share:.2f} % are doubtful."]
    if row.miou is not None:
        summary += [f" {wording.score_name}, as a mean over the classes: ", _make_score(row.miou, wording)]
    figures = []
    if len(review.sample.xyz):
        xyz, numbered_xyz = review.sample.xyz, review.region_xyz[:MAX_LISTED_REGION_COUNT]
        labels = draw_points(xyz, get_class_colors(review.sample.labels), width=PICTURE_WIDTH)
        doubts = draw_points(
            xyz, _to_doubt_colors(review.sample.doubts), width=PICTURE_WIDTH, numbered_xyz=numbered_xyz
        )
        figures = [
            _make_figure(_embed_image(labels, "The labels"), "The labels, in the colours of the table."),
            _make_figure(_embed_image(doubts, "The doubts"), "Grey labels are probably right, and red ones wrong."),
        ]
    tables = [_make_class_table(entry.class_counts, entry.names, entry.iou, wording), _make_region_table(entry)]
    return make_element(
        "section",
        make_element("h2", row.name),
        make_element("p", *summary),
        make_element("ul", *(make_element("li", note) for note in entry.notes)),
        make_element(
            "div", *figures, *(make_element("div", table, class_="scroll") for table in tables), class_="columns"
        ),
        id=f"scan-{rank}",
    )


def _make_class_table(
    counts: Mapping[int, int], names: Mapping[int, str], iou: Mapping[int, float], wording: Wording
) -> Markup:
    total = sum(counts.values())
    rows = [
        [_make_class_name(code, names), f"{counts.get(code, 0):,}", f"{100 * counts.get(code, 0) / total:.1f} %"]
        + ([_make_score(iou.get(code), wording)] if iou else [])
        for code in sorted({*counts, *iou})
    ]
    return make_table(["Class", "Points", "Share", *([wording.score_name] if iou else [])], rows)


def _make_region_table(entry: ReportEntry) -> Markup:
    regions = entry.review.regions[:MAX_LISTED_REGION_COUNT]
    if not regions:
        return make_element("p", "No region is doubtful.")
    has_likely = regions[0].likely_code is not None
    rows = [
        [f"{number}. {region.position}", f"{region.point_count:,}", _make_class_name(region.code, entry.names)]
        + ([] if region.likely_code is None else [_make_class_name(region.likely_code, entry.names)])
        + [f"{region.score:.2f}"]
        for number, region in enumerate(regions, 1)
    ]
    return make_table(
        ["Region to inspect (x, y, z)", "Points", "Label", *(["Looks like"] if has_likely else []), "Doubt"], rows
    )


def _make_class_name(code: int, names: Mapping[int, str]) -> Markup:
    swatch = make_element("span", class_="swatch", style=f"background: {_to_css(get_class_color(code))}")
    return make_element("span", swatch, "unlabelled" if code < 0 else f"{code} {names.get(code, '')}")


def _make_score(iou: float | None, wording: Wording) -> str:
    if iou is None:
        return "–"
    if not wording.is_rated:
        return f"{iou:.0f}"
    return make_element("span", f"{iou:.0f} {rate_iou(iou)}", class_=f"score {rate_iou(iou)}")


def _make_figure(content: Markup, caption: str) -> Markup:
    return make_element("figure", content, make_element("figcaption", caption))


def _embed_image(image: Image.Image, description: str) -> Markup:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return make_element(
        "img", src=f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}", alt=description
    )


def _to_doubt_colors(doubts: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(doubts, _DOUBT_STOPS, channel) for channel in _DOUBT_COLORS.T]).astype(np.uint8)


def _to_css(color: Sequence[int]) -> str:
    return "#" + bytes(color).hex()
