"""The demo: fit to a few labels in one synthetic village, and label another."""

import hashlib
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from fewpoint.core.cloud import UNLABELLED, PointCloud, count_codes
from fewpoint.core.errors import error_context
from fewpoint.core.metrics import evaluate
from fewpoint.datasets.synthetic import VILLAGE_CLASS_NAMES, generate_village, sample_clicks
from fewpoint.estimators.segmenter import Segmenter
from fewpoint.io import write
from fewpoint.io.paths import check_output
from fewpoint.rendering.colors import compute_point_colors, get_class_colors
from fewpoint.rendering.figure import Panel, compose_panels, make_class_legend, save_image
from fewpoint.rendering.image import add_markers, draw_points

CLICKS_PER_CLASS = 20
# Lists the SHA-256 digests of the files that the demo wrote. A later run replaces only a file with such a digest.
MANIFEST_NAME = ".fewpoint-demo"

_MARKER_RADIUS = 0.7  # meters
_PANEL_WIDTH = 800  # pixels


def run_demo(output_directory: Path, force: bool) -> str:
    """Write the demo's files, and return its report."""
    example_path, scan_path, truth_path, result_path, picture_path = paths = [
        output_directory / name for name in ("example.laz", "scan.laz", "truth.laz", "labelled.laz", "demo.png")
    ]
    with error_context(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
    _check_outputs(paths, force)

    example = generate_village(1)
    clicks = sample_clicks(np.asarray(example.labels), CLICKS_PER_CLASS)
    example = example.with_labels(clicks)
    truth = generate_village(2)
    scan = truth.with_labels(np.full(len(truth), UNLABELLED))
    start_time = time.perf_counter()
    labels = Segmenter(names=VILLAGE_CLASS_NAMES).fit(example).predict(scan)
    seconds = time.perf_counter() - start_time
    scores = evaluate(labels, np.asarray(truth.labels))
    figure = _draw_figure(example, clicks, scan, labels, scores["miou"])

    _check_outputs(paths, force)  # again, because the first run compiles kernels and can take a minute
    clouds = {example_path: example, scan_path: scan, truth_path: truth, result_path: scan.with_labels(labels)}
    for path, cloud in clouds.items():
        write(path, cloud)
        _add_to_manifest(path)
    save_image(figure, picture_path)
    _add_to_manifest(picture_path)
    return (
        f"Learned from {np.count_nonzero(clicks >= 0)} labelled points, "
        f"and labelled {len(scan):,} others in {seconds:.1f} s: "
        f"mIoU {scores['miou']:.1f}, accuracy {scores['accuracy']:.1f}.\n"
        f"See {picture_path}. To do the same yourself:\n"
        f"  fewpoint segment {scan_path} --examples {example_path} -o out.laz\n"
        f"  fewpoint evaluate out.laz {truth_path}"
    )


def _draw_figure(
    example: PointCloud, clicks: np.ndarray, scan: PointCloud, labels: np.ndarray, miou: float
) -> Image.Image:
    faded_colors = compute_point_colors(example, "colour") // 3 + 160  # so that the markers stand out
    is_clicked = clicks >= 0
    marked_xyz, marked_colors = add_markers(
        example.xyz, faded_colors, example.xyz[is_clicked], get_class_colors(clicks[is_clicked]), _MARKER_RADIUS
    )
    example_image = draw_points(marked_xyz, marked_colors, width=_PANEL_WIDTH)
    result_image = draw_points(scan.xyz, get_class_colors(labels), width=_PANEL_WIDTH)
    panels = [
        Panel(f"{CLICKS_PER_CLASS} labelled points a class", example_image),
        Panel(f"Another scene, labelled from them: mIoU {miou:.1f}", result_image),
    ]
    return compose_panels(panels, make_class_legend(count_codes(labels), VILLAGE_CLASS_NAMES))


def _check_outputs(paths: Iterable[Path], force: bool) -> None:
    for path in paths:
        check_output(path, force or _is_in_manifest(path))


def _format_manifest_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n".encode()


def _is_in_manifest(path: Path) -> bool:
    manifest_path = path.with_name(MANIFEST_NAME)
    with error_context(path):
        return path.is_file() and manifest_path.is_file() and _format_manifest_line(path) in manifest_path.read_bytes()


def _add_to_manifest(path: Path) -> None:
    """Record each file as soon as it is written, so that an interrupted run does not block the next."""
    if not _is_in_manifest(path):
        manifest_path = path.with_name(MANIFEST_NAME)
        with error_context(manifest_path), manifest_path.open("ab") as manifest:
            manifest.write(_format_manifest_line(path))
