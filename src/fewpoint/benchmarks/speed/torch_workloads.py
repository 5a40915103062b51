"""The workloads that need PyTorch: the literal forms, and training."""

import numpy as np
import torch

from fewpoint.backends.cuda.devices import get_torch_device
from fewpoint.benchmarks import literal
from fewpoint.benchmarks.speed.inputs import (
    EPISODE_CLASSES,
    generate_episode_blocks,
    generate_episodes,
    generate_query_blocks,
    read_directory,
)
from fewpoint.benchmarks.speed.workloads import Workload
from fewpoint.classifiers.blocks import Block
from fewpoint.datasets.synthetic import generate_stool
from fewpoint.features.encoders.seg_nn import SegNNEncoder
from fewpoint.geometry.normalization import normalize_to_unit_ball
from fewpoint.networks.seg_pn import SegPNConfig
from fewpoint.training.loop import run_step
from fewpoint.training.meta_3dseg import CategoryShapes, Meta3DSegTrainer
from fewpoint.training.seg_pn import create_trainer, split_episodes

PART_POINT_COUNT = 2048
CLASSIFICATION_POINT_COUNT = 1024
CLASSIFICATION_WIDTH = 72
META_SHOT_COUNT = 10
META_SHAPE_COUNT = 16


def prepare_literal_seg_nn(cloud_count: int = 1, device: str = "cpu") -> Workload:
    frequencies = _get_frequencies(device)
    blocks = generate_query_blocks(cloud_count)
    clouds = [(frequencies.new_tensor(block.xyz), frequencies.new_tensor(block.rgb)) for block in blocks]
    return lambda: [literal.encode_seg_nn(xyz, rgb, frequencies).shape for xyz, rgb in clouds]


def prepare_literal_point_nn(device: str = "cpu") -> Workload:
    (block,) = generate_query_blocks(1)
    xyz = torch.tensor(block.xyz, device=get_torch_device(device))
    return lambda: literal.encode_point_nn(xyz)


def prepare_literal_episode(device: str = "cpu") -> Workload:
    (episode,) = generate_episodes(1)
    frequencies = _get_frequencies(device)
    return lambda: literal.predict_seg_nn_episode(episode.support, episode.queries, frequencies)


def prepare_literal_parts() -> Workload:
    shapes = _read_new_shapes(PART_POINT_COUNT)
    return lambda: [literal.encode_point_nn(xyz).shape for xyz in shapes]


def prepare_literal_classification() -> Workload:
    shapes = _read_new_shapes(CLASSIFICATION_POINT_COUNT)
    return lambda: [literal.compute_point_nn_levels(xyz, CLASSIFICATION_WIDTH) for xyz in shapes]


def prepare_seg_pn_training(head: str, step_count: int, device: str = "cpu") -> Workload:
    """A new run of `step_count` steps, with the drawing and the encoding of its episodes, and without validation."""
    split = split_episodes(generate_episode_blocks(), EPISODE_CLASSES)

    def train() -> None:
        trainer = create_trainer(split, SegPNConfig(head), step_count, seed=0, device=device)
        for step in range(step_count):
            run_step(trainer, step)

    return train


def prepare_meta_3dseg_training(device: str = "cpu") -> Workload:
    """One step of setting D at the paper's sizes. It is the same step each time, because tasks differ in size."""
    shapes = [generate_stool(seed, PART_POINT_COUNT) for seed in range(META_SHAPE_COUNT)]
    blocks = [
        Block(normalize_to_unit_ball(shape.xyz), None, np.unique(np.asarray(shape.labels), return_inverse=True)[1])
        for shape in shapes
    ]
    part_count = max(len(np.unique(np.asarray(shape.labels))) for shape in shapes)
    categories = [CategoryShapes(blocks, [], part_count)]
    trainer = Meta3DSegTrainer(categories, "D", "paper", ways=1, shots=META_SHOT_COUNT, seed=0, device=device)
    return lambda: run_step(trainer, 0)


def _get_frequencies(device: str) -> torch.Tensor:
    return torch.tensor(SegNNEncoder().get_frequencies(), device=get_torch_device(device))


def _read_new_shapes(point_count: int) -> list[torch.Tensor]:
    return [torch.tensor(normalize_to_unit_ball(shape.xyz[:point_count])) for shape in read_directory("stools/new")]
