"""Figure 10 of the Seg-NN paper: a t-SNE map (van der Maaten and Hinton 2008) of the encoder's point features."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from fewpoint.core.linalg import compute_row_norms, compute_squared_distances, softmax
from fewpoint.datasets.episodes import EpisodeSampler
from fewpoint.datasets.rooms import DATASETS, LabelledBlock, get_fold_classes
from fewpoint.features.encoders.seg_nn import SegNNEncoder
from fewpoint.geometry.normalization import normalize_to_unit_box
from fewpoint.rendering.colors import get_class_color
from fewpoint.rendering.figure import LegendEntry, Panel, compose_panels

BLOCKS_PER_CLASS = 16
POINTS_PER_BLOCK = 6

PERPLEXITY = 30
BISECTION_STEP_COUNT = 24
MAX_LOG_PRECISION = 20  # of a point's Gaussian, in either direction
STEP_COUNT = 500
EXAGGERATED_STEP_COUNT = 100
EXAGGERATION = 6
MOMENTUM = 0.8
INITIAL_STD = 1e-4

_PANEL_WIDTH = 560  # pixels
_MARGIN = 16
_DOT_RADIUS = 3


def draw_feature_map(blocks: Sequence[LabelledBlock], dataset: str, device: str) -> Image.Image:
    """Draw a map for each fold. The encoder has no training, so the classes of both folds are unseen."""
    encoder = SegNNEncoder(device=device, **DATASETS[dataset].encoder_options)
    panels, legend = [], []
    for fold in (0, 1):
        episodes = EpisodeSampler(blocks, get_fold_classes(dataset, fold), ways=1)
        features, codes = _sample_features(episodes, encoder)
        panels.append(Panel(f"Fold {fold}", _draw_scatter(compute_tsne(features), codes)))
        legend += [LegendEntry(episodes.classes[code], get_class_color(code + 1)) for code in episodes.eligible_blocks]
    return compose_panels(panels, legend)


def compute_tsne(features: np.ndarray) -> np.ndarray:
    """Return (row_count, 2) positions. The gradient is exact, which suits up to a few thousand rows."""
    affinities = _compute_affinities(features).astype(np.float32)
    positions = np.random.default_rng(0).normal(0, INITIAL_STD, (len(features), 2)).astype(np.float32)
    velocities = np.zeros_like(positions)
    learning_rate = len(features) / EXAGGERATION
    for step in range(STEP_COUNT):
        kernel = 1 / (1 + _compute_neighbor_distances(positions))
        exaggeration = EXAGGERATION if step < EXAGGERATED_STEP_COUNT else 1
        forces = (exaggeration * affinities - kernel / kernel.sum()) * kernel
        velocities = MOMENTUM * velocities + learning_rate * (forces @ positions - forces.sum(1)[:, None] * positions)
        positions += velocities
    return positions


def _compute_affinities(features: np.ndarray) -> np.ndarray:
    """Return symmetric joint probabilities. Bisection gives each row's Gaussian the target perplexity."""
    squared_distances = _compute_neighbor_distances(features.astype(float))
    target_entropy = np.log(min(PERPLEXITY, len(features) / 3))
    log_precisions = np.zeros((len(features), 1))
    for step in range(1, BISECTION_STEP_COUNT + 1):
        conditionals = softmax(-np.exp(log_precisions) * squared_distances)
        entropies = -(conditionals * np.log(conditionals + 1e-30)).sum(1, keepdims=True)
        log_precisions += np.sign(entropies - target_entropy) * MAX_LOG_PRECISION / 2**step
    return (conditionals + conditionals.T) / (2 * len(features))


def _compute_neighbor_distances(rows: np.ndarray) -> np.ndarray:
    """Return squared distances with an infinite diagonal, so that no row is its own neighbor."""
    squared_distances = compute_squared_distances(rows, rows).clip(0)
    np.fill_diagonal(squared_distances, np.inf)
    return squared_distances


def _sample_features(episodes: EpisodeSampler, encoder: SegNNEncoder) -> tuple[np.ndarray, np.ndarray]:
    """Return unit features of a few points from many blocks, and their class codes."""
    rng = np.random.default_rng(0)
    features, codes = [], []
    for code, block_indices in episodes.eligible_blocks.items():
        for block_index in rng.permutation(block_indices)[:BLOCKS_PER_CLASS]:
            block, labels = episodes.sample_block(block_index, code, rng)
            rows = np.flatnonzero(labels == code)[:POINTS_PER_BLOCK]
            features.append(encoder.encode(normalize_to_unit_box(block.xyz), block.rgb)[rows])
            codes.append(labels[rows])
    stacked = np.concatenate(features)
    return stacked / compute_row_norms(stacked), np.concatenate(codes)


def _draw_scatter(positions: np.ndarray, codes: np.ndarray) -> Image.Image:
    pixels = (positions - positions.min(0)) / np.ptp(positions, axis=0) * (_PANEL_WIDTH - 2 * _MARGIN) + _MARGIN
    image = Image.new("RGB", (_PANEL_WIDTH, _PANEL_WIDTH), "white")
    draw = ImageDraw.Draw(image)
    for (x, y), code in zip(pixels.tolist(), codes.tolist(), strict=True):
        draw.ellipse((x - _DOT_RADIUS, y - _DOT_RADIUS, x + _DOT_RADIUS, y + _DOT_RADIUS), get_class_color(code + 1))
    return image
