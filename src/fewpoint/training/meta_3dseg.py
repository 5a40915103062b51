"""Meta-training of Meta-3DSeg over tasks of part segmentation."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewpoint.backends.cuda.devices import get_torch_device
from fewpoint.classifiers.blocks import Block, get_classes
from fewpoint.core.errors import FewpointError
from fewpoint.core.metrics import compute_part_miou
from fewpoint.core.progress import track_progress
from fewpoint.datasets.shapes import Category
from fewpoint.geometry.normalization import normalize_to_unit_ball
from fewpoint.networks.meta_3dseg import MAX_POINT_COUNT, Meta3DSeg, ShapeBatch
from fewpoint.networks.pointnet import (
    compute_activations,
    compute_part_logits,
    compute_point_losses,
    compute_statistics,
)
from fewpoint.training.loop import run_training

DEFAULT_STEP_COUNTS = {"paper": 20_000, "medium": 3000, "small": 3000}
LEARNING_RATE = 1e-3
QUERY_COUNT = 4  # for each category of a task
MIN_SHAPE_COUNT = 3  # in a category: one each for the support, the query and validation
MIN_PART_COUNT = 2
SHAPES_PER_VALIDATION_SHAPE = 6
MAX_VALIDATION_SHAPE_COUNT = 8


class CategoryShapes(NamedTuple):
    """A category's shapes in the unit ball, with part indices from 0."""

    training: list[Block]
    validation: list[Block]
    part_count: int


class Meta3DSegTrainer:
    """A step's task has `ways` categories, each with 1 to `shots` support shapes and up to QUERY_COUNT queries."""

    def __init__(
        self,
        categories: Sequence[CategoryShapes],
        setting: str,
        preset: str,
        ways: int,
        shots: int,
        seed: int,
        device: str,
    ) -> None:
        self.categories = categories
        self.part_counts = np.array([category.part_count for category in categories])
        self.ways = ways
        self.shots = shots
        self.seed = seed
        torch.manual_seed(seed)
        self.network = Meta3DSeg(setting, preset, int(self.part_counts.sum())).to(get_torch_device(device))
        self.optimizer = torch.optim.Adam(self.network.parameters(), fused=True)

    def get_learning_rate(self, step: int) -> float:
        return LEARNING_RATE

    def compute_loss(self, step: int, rng: np.random.Generator) -> Tensor:
        return self._compute_pretraining_loss(rng) if self.network.setting == "A" else self._compute_task_loss(rng)

    def validate(self) -> float:
        rng = np.random.default_rng(self.seed)
        category_scores = []
        for category in self.categories:
            queries = self._sample_batch(category.validation, rng)
            logits = self._predict_queries(category.training[: self.shots], queries, category.part_count, rng)
            shape_scores = [
                compute_part_miou(predicted, truth, np.arange(category.part_count))
                for predicted, truth in zip(logits.argmax(2).cpu().numpy(), queries.parts.cpu().numpy(), strict=True)
            ]
            category_scores.append(np.mean(shape_scores))
        return float(np.mean(category_scores))

    def _compute_pretraining_loss(self, rng: np.random.Generator) -> Tensor:
        """Return the supervised loss over the parts of all categories."""
        blocks = []
        for index in rng.integers(len(self.categories), size=self.shots + QUERY_COUNT):
            blocks += _draw_shapes(self.categories[index], 1, self.part_counts[:index].sum(), rng)
        batch = self._sample_batch(blocks, rng)
        features = compute_activations(dict(self.network.learner), batch.xyz).features
        return compute_point_losses(self.network.pretraining(features), batch.parts).mean()

    def _compute_task_loss(self, rng: np.random.Generator) -> Tensor:
        """Return the loss on a random task's queries, under the weights that its support gives."""
        category_indices = rng.permutation(len(self.categories))[: self.ways]
        shot_count = int(rng.integers(1, self.shots + 1))
        support: list[Block] = []
        query_blocks: list[Block] = []
        part_count = 0
        for index in category_indices:
            blocks = _draw_shapes(self.categories[index], shot_count + QUERY_COUNT, part_count, rng)
            support_count = min(shot_count, len(blocks) - 1)
            support += blocks[:support_count]
            query_blocks += blocks[support_count:]
            part_count += self.categories[index].part_count
        queries = self._sample_batch(query_blocks, rng)
        logits = self._predict_queries(support, queries, part_count, rng)
        # A part that the support lacks cannot be predicted, so it adds no loss.
        support_parts = queries.parts.new_tensor(np.unique(np.concatenate([get_classes(block) for block in support])))
        targets = torch.where(torch.isin(queries.parts, support_parts), queries.parts, -1)
        return compute_point_losses(logits, targets).mean()

    def _predict_queries(
        self, support_blocks: Sequence[Block], queries: ShapeBatch, part_count: int, rng: np.random.Generator
    ) -> Tensor:
        support = self._sample_batch(support_blocks, rng)
        weights = self.network.compute_task_weights(support, part_count)
        return compute_part_logits(weights, queries.xyz, compute_statistics(weights, support.xyz))

    def _sample_batch(self, blocks: Sequence[Block], rng: np.random.Generator) -> ShapeBatch:
        return self.network.sample_batch(blocks, self.network.preset.training_point_count, rng)


def train_meta_3dseg(
    categories: Sequence[Category],
    path: Path,
    setting: str = "D",
    preset: str = "paper",
    ways: int = 1,
    shots: int = 10,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
) -> float:
    """Train, write the weights to `path`, and return their mIoU on shapes held out of the training categories."""
    if len(categories) < ways:
        raise FewpointError(f"expected at least {ways} categories for `ways={ways}`, got {len(categories)}.")
    category_shapes = [_load_shapes(category) for category in track_progress(categories, "Categories")]
    trainer = Meta3DSegTrainer(category_shapes, setting, preset, ways, shots, seed, device)
    metadata = {
        "setting": setting,
        "preset": preset,
        "known_parts": int(trainer.part_counts.sum()),
        "ways": ways,
        "shots": shots,
        "categories": [category.name for category in categories],
    }
    return run_training(trainer, steps or DEFAULT_STEP_COUNTS[preset], path, "meta-3dseg weights", metadata)


def _load_shapes(category: Category) -> CategoryShapes:
    paths = category.training_paths if category.has_fixed_split else category.training_paths + category.test_paths
    shapes = [category.load_sample(path, MAX_POINT_COUNT) for path in paths]
    shape_labels = [np.asarray(shape.labels) for shape in shapes]
    part_codes = sorted({code for labels in shape_labels for code in np.unique(labels) if code >= 0})
    if len(shapes) < MIN_SHAPE_COUNT or len(part_codes) < MIN_PART_COUNT:
        raise FewpointError(
            f"category {category.name}: expected at least {MIN_SHAPE_COUNT} shapes and {MIN_PART_COUNT} parts, "
            f"got {len(shapes)} and {len(part_codes)}."
        )
    blocks = [
        Block(normalize_to_unit_ball(shape.xyz), None, np.where(labels < 0, -1, np.searchsorted(part_codes, labels)))
        for shape, labels in zip(shapes, shape_labels, strict=True)
    ]
    validation_count = max(1, min(len(blocks) // SHAPES_PER_VALIDATION_SHAPE, MAX_VALIDATION_SHAPE_COUNT))
    return CategoryShapes(blocks[:-validation_count], blocks[-validation_count:], len(part_codes))


def _draw_shapes(category: CategoryShapes, shape_count: int, first_part: int, rng: np.random.Generator) -> list[Block]:
    """Return random training shapes, with part indices from `first_part`.

    They share one random permutation and reflection of the axes, which makes more tasks out of few categories.
    """
    transform = (np.eye(3)[rng.permutation(3)] * rng.choice([-1, 1], 3)).astype(np.float32)
    blocks = []
    for index in rng.permutation(len(category.training))[:shape_count]:
        block = category.training[index]
        parts = get_classes(block)
        blocks.append(Block(block.xyz @ transform, None, np.where(parts < 0, -1, parts + first_part)))
    return blocks
