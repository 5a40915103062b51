"""Evaluation of a method on N-way K-shot episodes."""

import itertools
import logging
import pkgutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from fewpoint.classifiers.blocks import Block, BlockMethod, predict_episode_scores
from fewpoint.classifiers.paper_forms import create_seg_nn
from fewpoint.core.batching import iter_batches
from fewpoint.core.cloud import UNLABELLED
from fewpoint.core.errors import FewpointError
from fewpoint.core.progress import track_progress
from fewpoint.datasets.episodes import Episode, EpisodePrediction, EpisodeSampler
from fewpoint.datasets.rooms import DATASETS, get_fold_classes
from fewpoint.methods.registry import MethodOptions, create_method, load_weights

log = logging.getLogger(__name__)

EPISODE_BATCH_SIZE = 32  # enough blocks to fill a GPU
BOOTSTRAP_SAMPLE_COUNT = 1000
PICTURE_COUNT = 4
_PANEL_WIDTH = 300  # pixels
_COLOR_CODE_OFFSET = 5  # the palette's colors from code 6 on are distinct and saturated

# Maps (support, queries, ways) to the (point_count,) classes of each query, where 0 is the background.
EpisodeMethod = Callable[[list[Block], list[Block], int], Sequence[np.ndarray]]


class EpisodeReport(TypedDict):
    """The keys are those of `fewpoint benchmark episodes --json`. Scores are percentages."""

    miou: float
    interval: list[float]  # the 95 % bootstrap interval of `miou`
    classes: dict[str, float]  # IoU by class name
    left_out: list[str]  # the classes with too few blocks
    episodes: int
    episodes_per_second: float


@dataclass(frozen=True)
class BlockEpisodeMethod:
    """The EpisodeMethod of a BlockMethod, which can also predict several episodes in one batch."""

    block_method: BlockMethod

    def __call__(self, support: list[Block], queries: list[Block], ways: int) -> list[np.ndarray]:
        return self.predict_batch([support], [queries], ways)[0]

    def predict_batch(
        self, supports: Sequence[list[Block]], queries: Sequence[list[Block]], ways: int
    ) -> list[list[np.ndarray]]:
        episode_scores = predict_episode_scores(self.block_method, supports, queries, ways + 1)
        return [[scores.argmax(1) for scores in query_scores] for query_scores in episode_scores]


def resolve_episode_method(
    name: str,
    weights: str | Path | None = None,
    dataset: str = "s3dis",
    device: str = "cpu",
    fold: int | None = None,
    paper_forms: Sequence[str] = (),
) -> EpisodeMethod:
    """Return a registered method, or the function that `name` gives as module:function."""
    if paper_forms and name != "seg-nn":
        raise FewpointError(f"expected `method='seg-nn'` with `paper_form={paper_forms[0]!r}`, got {name!r}.")
    if ":" in name:
        return _import_episode_method(name)
    archive = load_weights(name, "blocks", weights)
    if paper_forms:
        return BlockEpisodeMethod(create_seg_nn(paper_forms, device=device, **DATASETS[dataset].encoder_options))
    if archive and fold is not None:
        seen_names = sorted(set(archive.metadata["classes"]) & set(get_fold_classes(dataset, fold).values()))
        if seen_names:
            log.warning(
                "These test classes were seen in training, so the score is not few-shot: %s.", ", ".join(seen_names)
            )
    options = MethodOptions(
        device=device, weights=archive, has_background_class=True, encoder_options=DATASETS[dataset].encoder_options
    )
    return BlockEpisodeMethod(create_method(name, "blocks", options))


def run_episodes(
    method: EpisodeMethod,
    episodes: EpisodeSampler,
    count_per_combination: int = 100,
    seed: int = 0,
    picture_directory: Path | None = None,
) -> EpisodeReport:
    """Predict and score `count_per_combination` episodes of each combination of classes."""
    episode_count = count_per_combination * len(episodes.list_class_combinations())
    picture_interval = -(-episode_count // PICTURE_COUNT)
    overlaps = []
    total_seconds = 0.0
    results = _predict_episodes(method, episodes.iter_test_episodes(count_per_combination, seed), episodes.ways)
    for index, (episode, query_classes, seconds) in enumerate(track_progress(results, "Episodes", episode_count)):
        total_seconds += seconds
        _check_predictions(query_classes, episode)
        prediction = EpisodePrediction(episode.codes, np.concatenate(query_classes), np.concatenate(episode.truth))
        overlaps.append(count_overlaps(prediction, episodes))
        if picture_directory and index % picture_interval == 0:
            _save_episode_picture(episode, query_classes, episodes.classes, picture_directory / f"episode_{index}.png")
    return create_report(overlaps, episodes, total_seconds, seed)


def count_overlaps(prediction: EpisodePrediction, episodes: EpisodeSampler) -> np.ndarray:
    """Return the (2, class_count) sizes of the intersection and the union, for each eligible class of `episodes`."""
    codes = list(episodes.eligible_blocks)
    counts = np.zeros((2, len(codes)))
    for way, code in enumerate(prediction.codes, 1):
        is_predicted, is_true = prediction.predicted == way, prediction.truth == way
        counts[:, codes.index(code)] = np.sum(is_predicted & is_true), np.sum(is_predicted | is_true)
    return counts


def create_report(
    overlaps: Sequence[np.ndarray], episodes: EpisodeSampler, total_seconds: float, seed: int
) -> EpisodeReport:
    """Return each class's IoU from `count_overlaps` summed over all episodes, without the background."""
    intersections, unions = np.stack(overlaps, 1)
    ious = 100 * intersections.sum(0) / np.maximum(unions.sum(0), 1)
    return EpisodeReport(
        miou=float(ious.mean()),
        interval=_bootstrap_miou_interval(intersections, unions, seed),
        classes={episodes.classes[code]: float(iou) for code, iou in zip(episodes.eligible_blocks, ious, strict=True)},
        left_out=episodes.list_excluded_classes(),
        episodes=len(overlaps),
        episodes_per_second=len(overlaps) / total_seconds,
    )


def _import_episode_method(name: str) -> EpisodeMethod:
    if "" not in sys.path:  # a console script does not search the working directory, where the user's module is
        sys.path.insert(0, "")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise FewpointError(f"method: expected an importable module:function, got {name!r} ({error}).") from error


def _predict_episodes(
    method: EpisodeMethod, episodes: Iterable[Episode], ways: int
) -> Iterator[tuple[Episode, Sequence[np.ndarray], float]]:
    """Yield each episode with its predictions and the seconds that they took."""
    batch_size = EPISODE_BATCH_SIZE if isinstance(method, BlockEpisodeMethod) else 1
    for batch in iter_batches(episodes, batch_size):
        supports, queries = [episode.support for episode in batch], [episode.queries for episode in batch]
        start_time = time.perf_counter()
        predictions: Sequence[Sequence[np.ndarray]]
        if isinstance(method, BlockEpisodeMethod):
            predictions = method.predict_batch(supports, queries, ways)
        else:
            predictions = [method(supports[0], queries[0], ways)]
        seconds = (time.perf_counter() - start_time) / len(batch)
        yield from zip(batch, predictions, itertools.repeat(seconds))


def _check_predictions(predictions: Sequence[np.ndarray], episode: Episode) -> None:
    expected_shapes = [truth.shape for truth in episode.truth]
    actual_shapes = [np.shape(prediction) for prediction in predictions]
    if actual_shapes != expected_shapes:
        raise FewpointError(
            f"method: expected one class per query point, in arrays of shapes {expected_shapes}, got {actual_shapes}."
        )


def _bootstrap_miou_interval(intersections: np.ndarray, unions: np.ndarray, seed: int) -> list[float]:
    """Return the 95 % interval from resampling the rows of (episode_count, class_count) counts."""
    episode_count = len(unions)
    probabilities = np.full(episode_count, 1 / episode_count)
    multiplicities = np.random.default_rng(seed).multinomial(episode_count, probabilities, BOOTSTRAP_SAMPLE_COUNT)
    # The masked division leaves out a class that a resample lacks.
    mious = np.ma.divide(100 * multiplicities @ intersections, multiplicities @ unions).mean(1)
    return np.percentile(np.ma.compressed(mious), [2.5, 97.5]).tolist()


def _save_episode_picture(
    episode: Episode, predictions: Sequence[np.ndarray], class_names: Mapping[int, str], path: Path
) -> None:
    from fewpoint.rendering.colors import get_class_color, get_class_colors
    from fewpoint.rendering.figure import LegendEntry, Panel, compose_panels, save_image
    from fewpoint.rendering.image import draw_points

    def draw_panel(title: str, block: Block, classes: np.ndarray) -> Panel:
        colors = get_class_colors(np.where(classes, classes + _COLOR_CODE_OFFSET, UNLABELLED))
        return Panel(title, draw_points(block.xyz, colors, width=_PANEL_WIDTH, cut_away_rooms=False))

    first_shots = episode.support[:: len(episode.support) // len(episode.codes)]
    panels = [draw_panel("Support", block, np.asarray(block.classes)) for block in first_shots]
    for title, query_classes in (("Truth", episode.truth), ("Prediction", predictions)):
        panels += [draw_panel(title, *query) for query in zip(episode.queries, query_classes, strict=True)]
    legend = [
        LegendEntry(class_names[code], get_class_color(way + _COLOR_CODE_OFFSET))
        for way, code in enumerate(episode.codes, 1)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    save_image(compose_panels(panels, [*legend, LegendEntry("background", get_class_color(UNLABELLED))]), path)
