"""The default Seg-PN: Seg-NN's scores, plus a learned correction that starts at zero.

The network never sees a feature, only similarities between a point and a class, level by level, relative to the other
classes and to the rest of the query. So it cannot overfit the training classes, and ignores the order of points.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fewpoint.backends.protocol import DeviceArray, PointFeatures
from fewpoint.classifiers.block_batches import flatten_episodes, make_episode_indices, make_episode_slices, stack_padded
from fewpoint.classifiers.blocks import BatchedBlockMethod, Block, make_class_masks
from fewpoint.classifiers.prototypes import MIN_NORM, PASS_COUNT, SegNNHead, SegNNMethod, compute_feature_norms
from fewpoint.core.parallel import make_slices
from fewpoint.features.encoders.seg_nn import SegNNEncoder

ATTRIBUTE_COUNT = 5  # height above the block's lowest point, depth below its highest, red, green, blue
SIMILARITY_FORM_COUNT = 4  # each similarity, its margin, and two statistics over the query
HIDDEN_WIDTH = 64
INITIAL_SHARPNESS = 0.2
COSINE_LIMIT = 1.01  # -log(COSINE_LIMIT - cosine) expands the range near 1, and stays finite
MIN_ATTRIBUTE_STD = 0.05
SIMILARITY_QUANTILE = 0.95
MARGIN_QUANTILE = 0.90
BYTES_PER_SCORE = 2048  # for the inputs and the hidden layers of one point and one class


@dataclass(frozen=True)
class CorrectionHead(SegNNHead):
    mean: np.ndarray  # (class_count, ATTRIBUTE_COUNT): of each class's attributes
    spread: np.ndarray  # (class_count, ATTRIBUTE_COUNT): their standard deviation


class Correction(nn.Module, BatchedBlockMethod[CorrectionHead]):
    """The names of the layers and of `sharpness` are keys in stored weights."""

    head_type = CorrectionHead

    def __init__(self, encoder: SegNNEncoder, has_background_class: bool = True) -> None:
        super().__init__()
        self.seg_nn = SegNNMethod(encoder)
        self.has_background_class = has_background_class
        cosine_count = PASS_COUNT * (1 + len(encoder.level_widths))
        input_width = 2 + SIMILARITY_FORM_COUNT * (cosine_count + ATTRIBUTE_COUNT)  # with the logit and the flag
        self.layers = nn.Sequential(
            nn.Linear(input_width, HIDDEN_WIDTH), nn.GELU(), nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH), nn.GELU()
        )
        self.last = nn.Linear(HIDDEN_WIDTH, 1)
        nn.init.zeros_(self.last.weight)
        self.sharpness = nn.Parameter(torch.tensor(INITIAL_SHARPNESS))

    def forward(self, inputs: Tensor) -> Tensor:
        """Map (..., class_count, input_width) to (..., class_count) logits. Input 0 is Seg-NN's logit."""
        base_logits = self.sharpness * inputs[..., :1]
        hidden = self.layers(torch.cat([torch.tanh(base_logits), inputs[..., 1:]], -1))
        return (base_logits + self.last(hidden))[..., 0]

    def fit_episodes(self, supports: Sequence[Sequence[Block]], class_count: int) -> list[CorrectionHead]:
        seg_nn_heads = self.seg_nn.fit_episodes(supports, class_count)
        return [
            CorrectionHead(head.prototypes, *_compute_attribute_moments(blocks, class_count))
            for head, blocks in zip(seg_nn_heads, supports, strict=True)
        ]

    @torch.no_grad()
    def predict_episodes(
        self, heads: Sequence[CorrectionHead], queries: Sequence[Sequence[Block]]
    ) -> list[list[np.ndarray]]:
        logits = [rows for inputs in self.iter_inputs(heads, queries) for rows in self(inputs).cpu().numpy()]
        block_scores = [rows[: len(block.xyz)] for rows, block in zip(logits, flatten_episodes(queries), strict=True)]
        return [block_scores[block_slice] for block_slice in make_episode_slices(queries)]

    def iter_inputs(self, heads: Sequence[CorrectionHead], queries: Sequence[Sequence[Block]]) -> Iterator[Tensor]:
        """Yield the network's (B, N, class_count, input_width) inputs for consecutive batches of the query blocks."""
        device = self.sharpness.device
        blocks = flatten_episodes(queries)
        head_indices = make_episode_indices(queries)
        pass_cosines = [
            torch.as_tensor(cosines) for cosines in self.seg_nn.map_passes(self._compute_cosines, heads, queries)
        ]
        attributes = torch.as_tensor(stack_padded([_get_attributes(block) for block in blocks]), device=device)
        means = torch.as_tensor(np.stack([head.mean for head in heads])[head_indices], device=device)
        stds = torch.as_tensor(np.stack([head.spread for head in heads])[head_indices], device=device)
        point_counts = torch.tensor([len(block.xyz) for block in blocks], device=device)

        _, point_count, class_count, _ = pass_cosines[0].shape
        batch_size = self.seg_nn.encoder.backend.get_batch_size(point_count * class_count * BYTES_PER_SCORE)
        for batch in make_slices(len(blocks), batch_size):
            rows = batch, slice(max(len(block.xyz) for block in blocks[batch]))  # without the other batches' padding
            deviations = (attributes[rows][:, :, None] - means[batch, None]).abs()
            deviations /= stds[batch, None] + MIN_ATTRIBUTE_STD
            yield self._assemble_inputs([cosines[rows] for cosines in pass_cosines], deviations, point_counts[batch])

    def _compute_cosines(self, features: PointFeatures, prototypes: DeviceArray) -> DeviceArray:
        """Return (B, N, class_count, 1 + level_count) cosines: over all columns, and then over those of each level."""
        encoder = self.seg_nn.encoder
        array_module = encoder.backend.array_module
        dot_products, squared_norms, level_cosines = [], [], []
        for level_features, columns in zip(
            features.split_levels(encoder.level_widths), encoder.level_slices, strict=True
        ):
            level_prototypes = prototypes[..., columns]
            prototype_norms = array_module.linalg.vector_norm(level_prototypes, axis=2).clip(MIN_NORM)[:, None]
            norms = compute_feature_norms(encoder, level_features)
            dot_products.append(level_features.compute_dot_products(level_prototypes))
            squared_norms.append(norms**2)
            level_cosines.append(dot_products[-1] / norms / prototype_norms)
        return array_module.stack([sum(dot_products) / array_module.sqrt(sum(squared_norms)), *level_cosines], -1)

    def _assemble_inputs(self, pass_cosines: list[Tensor], deviations: Tensor, point_counts: Tensor) -> Tensor:
        """deviations: (B, N, class_count, ATTRIBUTE_COUNT), in standard deviations from each class's mean."""
        logits = torch.logaddexp(*(self.seg_nn.gamma * cosines[..., :1] for cosines in pass_cosines))
        background_flags = torch.zeros_like(logits)
        background_flags[:, :, 0] = self.has_background_class
        similarities = torch.cat(
            [*(-torch.log(COSINE_LIMIT - cosines) for cosines in pass_cosines), 1 - torch.log1p(deviations)], -1
        )
        margins = _compute_margins(similarities)
        inputs = [
            logits - logits.amax(2, keepdim=True),
            background_flags,
            similarities - 1,
            margins,
            similarities - _compute_upper_quantile(similarities, point_counts, SIMILARITY_QUANTILE),
            _compute_upper_quantile(margins, point_counts, MARGIN_QUANTILE).expand_as(margins),
        ]
        return torch.cat(inputs, -1)


def _get_attributes(block: Block) -> np.ndarray:
    """Return a (point_count, ATTRIBUTE_COUNT) float32 array. A block without color is black."""
    heights = (block.xyz[:, 2] - block.xyz[:, 2].min()).astype(np.float32)
    colors = np.zeros((len(heights), 3)) if block.rgb is None else block.rgb
    return np.column_stack([heights, heights.max() - heights, colors]).astype(np.float32)


def _compute_attribute_moments(blocks: Sequence[Block], class_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (class_count, ATTRIBUTE_COUNT) means and standard deviations."""
    class_masks = np.concatenate([make_class_masks(block, class_count) for block in blocks], 1)
    attributes = np.concatenate([_get_attributes(block) for block in blocks]).astype(float)
    counts = class_masks.sum(1, keepdims=True).clip(1)
    means = class_masks @ attributes / counts
    variances = np.maximum(class_masks @ attributes**2 / counts - means**2, 0)
    return means.astype(np.float32), np.sqrt(variances).astype(np.float32)


def _compute_margins(similarities: Tensor) -> Tensor:
    """Return each class's (B, N, class_count, F) similarities less the highest of the other classes."""
    best, best_classes = similarities.max(2, keepdim=True)
    second_best = similarities.scatter(2, best_classes, -torch.inf).amax(2, keepdim=True)
    return similarities - torch.where(similarities == best, second_best, best)


def _compute_upper_quantile(values: Tensor, point_counts: Tensor, quantile: float) -> Tensor:
    """Return the (B, 1, class_count, F) linearly interpolated quantile over the points that are not padding.

    Only the values above the quantile are sorted.
    """
    point_count = values.shape[1]
    is_padding = torch.arange(point_count, device=values.device) >= point_counts[:, None]
    top_count = min(point_count, int((1 - quantile) * (point_count - 1)) + 2)
    descending = values.masked_fill(is_padding[..., None, None], -torch.inf).topk(top_count, dim=1).values
    ranks = ((1 - quantile) * (point_counts - 1).double()).view(-1, 1, 1, 1)
    above, below = (descending.take_along_dim(rounded.long(), 1) for rounded in (ranks.floor(), ranks.ceil()))
    return torch.lerp(above, below, ranks.frac().float())
