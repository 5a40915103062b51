"""Meta-3DSeg (Hao and Fang): a PointNet whose weights are θ_t + θ_m, where a meta learner predicts each task's θ_m."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fewpoint.backends.cuda.devices import get_torch_device
from fewpoint.backends.selection import get_backend
from fewpoint.classifiers.blocks import Block, get_classes
from fewpoint.core.parallel import make_slices
from fewpoint.core.progress import track_progress
from fewpoint.core.records import ArrayRecord, NamedArrays, add_prefix, select_prefix
from fewpoint.io.archive import Archive
from fewpoint.networks.pointnet import (
    Descriptors,
    apply_layers,
    compute_activations,
    compute_part_logits,
    compute_point_losses,
    compute_statistics,
    initialize_layers,
)
from fewpoint.networks.state import NamedTensors, to_arrays, to_tensors

META_UPDATE_SCALE = 0.02  # of θ_m
META_HIDDEN_WIDTH = 10
GRADIENT_EPSILON = 1e-12
MAX_POINT_COUNT = 2048  # of a shape
MIN_TUNING_STEP_COUNT = 100
TUNING_STEPS_PER_SHAPE = 2
TUNING_BATCH_SIZE = 10
TUNING_LEARNING_RATE = 1e-3

# Augmented fine-tuning. Lengths are in radii of a shape.
AUGMENTED_STEP_FACTOR = 1.5
AUGMENTED_LEARNING_RATE = 7e-3
WARMUP_STEP_COUNT = 5
LOG_SCALE_STD = 0.12
SHIFT_STD = 0.04
WARP_AMPLITUDE = 0.05
MAX_WARP_FREQUENCY = 5

SUPPORT_BATCH_SIZE = 20  # the shapes that give θ_m and the batch normalization statistics
BYTES_PER_ACTIVATION = 16  # four float32 arrays of the widest layer are alive at once


class Preset(NamedTuple):
    embedding_widths: tuple[int, ...]
    predictor_widths: tuple[int, ...]
    scorer_widths: tuple[int, ...]
    training_point_count: int  # of a shape in a training step
    support_point_count: int  # of a shape in the batch that gives θ_m
    augments_tuning: bool = False  # stored weights of the other presets must keep their predictions


PRESETS = {
    "paper": Preset((64, 128, 128, 512, 2048), (256, 256, 128), (256, 128), 2048, 1024),
    "medium": Preset((64, 64, 128, 256), (128, 128, 64), (32, 16), 128, 512, augments_tuning=True),
    "small": Preset((32, 64, 64, 128), (64, 64, 64), (32, 16), 256, 2048),
}


class ShapeBatch(NamedTuple):
    xyz: Tensor  # (B, N, 3)
    parts: Tensor  # (B, N) part indices, and -1 for unlabelled


@dataclass(frozen=True)
class Meta3DSegHead(ArrayRecord):
    weights: NamedArrays  # of the fine-tuned PointNet
    statistics: NamedArrays  # of its batch normalization, on the support

    def to_arrays(self) -> NamedArrays:
        return add_prefix("tuned", self.weights) | add_prefix("norms", self.statistics)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(select_prefix("tuned", arrays), select_prefix("norms", arrays))


class Meta3DSeg(nn.Module):
    """The names of the submodules are keys in stored weights.

    setting: "A" has no meta learner; "B" predicts μ; "C" samples θ_m from μ and σ; "D" also weights the points.
    training_part_count: the number of parts of all training categories.
    """

    head_type = Meta3DSegHead

    def __init__(self, setting: str, preset: str, training_part_count: int, seed: int = 0) -> None:
        super().__init__()
        self.setting = setting
        self.preset = PRESETS[preset]
        self.seed = seed
        descriptor_width = 2 * self.preset.embedding_widths[-1] + 3
        learner_weights = initialize_layers("embed", 3, self.preset.embedding_widths)
        learner_weights |= initialize_layers("predict", descriptor_width, self.preset.predictor_widths)
        # Given a dict, ParameterDict would sort the keys, and checkpoints identify parameters by their order.
        self.learner = nn.ParameterDict(list(learner_weights.items()))  # θ_t
        self.pretraining = nn.Linear(self.preset.predictor_widths[-1], training_part_count)  # setting A's last layer
        scorer_weights = initialize_layers("score", descriptor_width, self.preset.scorer_widths)
        self.scorer = nn.ParameterDict(list(scorer_weights.items()))
        self.score = nn.Linear(self.preset.scorer_widths[-1], 1)
        self.mean = _create_meta_learner()
        self.deviation = _create_meta_learner()
        for output_layer in (self.score, self.mean[-1], self.deviation[-1]):
            for parameter in output_layer.parameters():
                nn.init.zeros_(parameter)

    @classmethod
    def restore(cls, weights: Archive, device: str, seed: int) -> Self:
        metadata = weights.metadata
        network = cls(metadata["setting"], metadata["preset"], metadata["known_parts"], seed)
        network.load_state_dict(to_tensors(weights.arrays))
        return network.to(get_torch_device(device)).eval()

    @property
    def device(self) -> torch.device:
        return self.score.weight.device

    def sample_batch(self, blocks: Sequence[Block], point_count: int, rng: np.random.Generator) -> ShapeBatch:
        """Return `point_count` random points of each labelled shape, repeated where it has fewer."""
        xyz, parts = [], []
        for block in blocks:
            rows = np.resize(rng.permutation(len(block.xyz)), point_count)
            xyz.append(block.xyz[rows])
            parts.append(get_classes(block)[rows])
        return ShapeBatch(
            torch.tensor(np.array(xyz), dtype=torch.float32, device=self.device),
            torch.tensor(np.array(parts), dtype=torch.long, device=self.device),
        )

    def compute_task_weights(self, support: ShapeBatch, part_count: int) -> NamedTensors:
        """Return θ_t + θ_m, with a new last layer for the task's parts."""
        activations = compute_activations(dict(self.learner), support.xyz)
        weights = dict(self.learner) | _fit_nearest_mean_layer(activations.features, support.parts, part_count)
        if self.setting == "A":
            return weights

        # The gradient is an input of the meta learner, so θ_t learns to first order. Only the point scores need the
        # second order, because they reach the query loss through that gradient alone.
        trains_scorer = self.training and self.setting == "D"
        detached = {name: values.detach().requires_grad_() for name, values in weights.items()}
        losses = compute_point_losses(compute_part_logits(detached, support.xyz), support.parts)
        if self.setting == "D":
            scores = self._score_points(activations.descriptors)
            losses = losses * scores / scores.mean()
        loss = losses.sum() / (support.parts >= 0).sum()
        gradients = torch.autograd.grad(loss, list(detached.values()), create_graph=trains_scorer)
        loss = loss if trains_scorer else loss.detach()
        updates = self._predict_updates(gradients, loss)
        return {name: values + update for (name, values), update in zip(weights.items(), updates, strict=True)}

    def fit(self, blocks: Sequence[Block], class_count: int) -> Meta3DSegHead:
        """Add θ_m, and then fine-tune on the examples."""
        rng = np.random.default_rng(self.seed)
        support = self._sample_shapes(blocks, SUPPORT_BATCH_SIZE, self.preset.support_point_count, rng)
        task_weights = self.compute_task_weights(support, class_count)
        weights = {name: values.detach().clone().requires_grad_() for name, values in task_weights.items()}
        optimizer = torch.optim.Adam(weights.values(), fused=True)
        for learning_rate in track_progress(self._make_tuning_schedule(len(blocks)), "Fine-tuning"):
            optimizer.param_groups[0]["lr"] = learning_rate
            batch = self._sample_tuning_batch(blocks, rng)
            optimizer.zero_grad()
            compute_point_losses(compute_part_logits(weights, batch.xyz), batch.parts).mean().backward()
            optimizer.step()
        if self.preset.augments_tuning:  # the statistics must be those of the shapes that the weights were tuned on
            support = self._sample_deformed_shapes(blocks, SUPPORT_BATCH_SIZE, MAX_POINT_COUNT // 2, rng)
        with torch.no_grad():
            return Meta3DSegHead(to_arrays(weights), to_arrays(compute_statistics(weights, support.xyz)))

    @torch.no_grad()
    def predict_scores(self, head: Meta3DSegHead, blocks: Sequence[Block]) -> list[np.ndarray]:
        weights = to_tensors(head.weights, self.device)
        statistics = to_tensors(head.statistics, self.device)
        shape_bytes = MAX_POINT_COUNT * self.preset.embedding_widths[-1] * BYTES_PER_ACTIVATION
        scores = []
        for batch in make_slices(len(blocks), get_backend(str(self.device)).get_batch_size(shape_bytes)):
            # Repeating points gives the shapes one size, and does not change a maximum over a shape.
            point_count = max(len(block.xyz) for block in blocks[batch])
            xyz = np.array([np.resize(block.xyz, (point_count, 3)) for block in blocks[batch]], np.float32)
            logits = compute_part_logits(weights, torch.tensor(xyz, device=self.device), statistics).cpu().numpy()
            scores += [rows[: len(block.xyz)] for rows, block in zip(logits, blocks[batch], strict=True)]
        return scores

    def _make_tuning_schedule(self, example_count: int) -> list[float]:
        """Return each step's learning rate. With augmentation it warms up, and falls to 0 over the second half."""
        step_count = max(MIN_TUNING_STEP_COUNT, TUNING_STEPS_PER_SHAPE * example_count)
        if not self.preset.augments_tuning:
            return [TUNING_LEARNING_RATE] * step_count
        step_count = round(AUGMENTED_STEP_FACTOR * step_count)
        return [
            AUGMENTED_LEARNING_RATE * min((step + 1) / WARMUP_STEP_COUNT, 1, 2 * (1 - step / step_count))
            for step in range(step_count)
        ]

    def _sample_tuning_batch(self, blocks: Sequence[Block], rng: np.random.Generator) -> ShapeBatch:
        point_count = self.preset.training_point_count
        if self.preset.augments_tuning:
            return self._sample_deformed_shapes(blocks, TUNING_BATCH_SIZE, point_count, rng)
        return self._sample_shapes(blocks, TUNING_BATCH_SIZE, max(point_count, MAX_POINT_COUNT // len(blocks)), rng)

    def _sample_shapes(
        self, blocks: Sequence[Block], max_shape_count: int, point_count: int, rng: np.random.Generator
    ) -> ShapeBatch:
        chosen = [blocks[index] for index in rng.permutation(len(blocks))[:max_shape_count]]
        return self.sample_batch(chosen, point_count, rng)

    def _sample_deformed_shapes(
        self, blocks: Sequence[Block], shape_count: int, point_count: int, rng: np.random.Generator
    ) -> ShapeBatch:
        """Warp, scale and shift each axis of each shape. Shapes repeat, so that even one gives a varied batch."""
        chosen = [blocks[index] for index in np.resize(rng.permutation(len(blocks)), shape_count).tolist()]
        xyz, parts = self.sample_batch(chosen, point_count, rng)
        size = shape_count, 1, 3
        frequencies, phases = (xyz.new_tensor(rng.uniform(0, limit, size)) for limit in (MAX_WARP_FREQUENCY, 2 * np.pi))
        log_scales, shifts = (xyz.new_tensor(rng.normal(0, std, size)) for std in (LOG_SCALE_STD, SHIFT_STD))
        warped = xyz + WARP_AMPLITUDE * torch.sin(frequencies * xyz + phases)
        return ShapeBatch(warped * log_scales.exp() + shifts, parts)

    def _score_points(self, descriptors: Descriptors) -> Tensor:
        """Return the (B × N,) weight of each point in the support loss."""
        hidden = apply_layers("score", dict(self.scorer), descriptors.local.detach(), descriptors.pooled.detach())
        return self.score(hidden).flatten().sigmoid()

    def _predict_updates(self, gradients: Sequence[Tensor], loss: Tensor) -> list[Tensor]:
        """Return θ_m of each weight array: μ, and in training under settings C and D, μ + σε."""
        normalized = torch.cat(
            [gradient.flatten() * (gradient.square().mean() + GRADIENT_EPSILON).rsqrt() for gradient in gradients]
        )
        inputs = torch.stack([normalized, loss.expand_as(normalized)], 1)
        # Subtracting the output for a zero gradient leaves such a weight unchanged.
        zero_gradient_inputs = functional.pad(inputs[:1, 1:], (1, 0))
        updates = (self.mean(inputs) - self.mean(zero_gradient_inputs))[:, 0]
        sizes = [gradient.numel() for gradient in gradients]
        if self.training and self.setting != "B":
            # Stored checkpoints resume on a random stream that is drawn array by array.
            noise = torch.cat([torch.randn(size, device=self.device) for size in sizes])
            updates = updates + functional.softplus(self.deviation(inputs)[:, 0] - 1) * noise
        pieces = (META_UPDATE_SCALE * updates).split(sizes)
        return [piece.view(gradient.shape) for piece, gradient in zip(pieces, gradients, strict=True)]


def _create_meta_learner() -> nn.Sequential:
    """Return a network from one weight's gradient and the support loss to a scalar."""
    return nn.Sequential(nn.Linear(2, META_HIDDEN_WIDTH), nn.ReLU(), nn.Linear(META_HIDDEN_WIDTH, 1))


def _fit_nearest_mean_layer(features: Tensor, parts: Tensor, part_count: int) -> NamedTensors:
    """Return a last layer whose logit is, up to a constant, -|features - the part's mean|² / sqrt(C)."""
    part_masks = (parts.flatten() == torch.arange(part_count, device=parts.device)[:, None]).to(features.dtype)
    temperature_root = features.shape[2] ** 0.25
    means = part_masks @ features.flatten(0, 1) / part_masks.sum(1, keepdim=True).clamp(min=1) / temperature_root
    return {"last": 2 * means.T / temperature_root, "last_shift": -means.square().sum(1)}
