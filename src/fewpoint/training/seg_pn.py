"""Training of Seg-PN's two heads on episodes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fewpoint.classifiers.block_batches import flatten_episodes
from fewpoint.classifiers.blocks import Block, predict_episode_scores
from fewpoint.core.errors import FewpointError
from fewpoint.core.metrics import ConfusionMatrix
from fewpoint.core.parallel import make_slices
from fewpoint.core.progress import track_progress
from fewpoint.datasets.episodes import Episode, EpisodePrediction, EpisodeSampler
from fewpoint.datasets.rooms import LabelledBlock
from fewpoint.geometry.rotation import make_z_rotation
from fewpoint.networks.correction import Correction
from fewpoint.networks.quest import Quest
from fewpoint.networks.seg_pn import SegPNConfig
from fewpoint.training.checkpoint import Metadata
from fewpoint.training.episode_cache import EncodedEpisode, EpisodeCache, EpisodeCachePool, rotate_and_jitter
from fewpoint.training.loop import create_step_generators, run_training

Network = TypeVar("Network", bound=Quest | Correction)

DEFAULT_STEP_COUNTS = {"correction": 3000, "quest": 24_000}
LEARNING_RATE = 1e-3
WEIGHT_DECAY = 0.1
PAPER_STEP_COUNT = 24_000
PAPER_HALVING_INTERVAL = 7000  # steps; a shorter run halves the learning rate proportionally sooner

# Every fifth run of four consecutive blocks is held out.
HELD_OUT_RUN_LENGTH = 4
HELD_OUT_RUN_INTERVAL = 5
MIN_VALIDATION_EPISODE_COUNT = 2
MAX_VALIDATION_EPISODE_COUNT = 60
STEPS_PER_VALIDATION_EPISODE = 20

# The second entry of a seed sequence, which separates these random streams.
CORRECTION_STREAM, VALIDATION_STREAM = 1, 2
ENCODING_BATCH_SIZE = 32  # episodes

# For the correction.
STEPS_PER_ENCODED_EPISODE = 3
EPISODES_PER_STEP = 16
SAMPLED_POINT_COUNT = 256  # of a query
INPUT_NOISE_STD = 0.1
BACKGROUND_LOSS_WEIGHT = 0.5  # the background does not count in the mIoU


class EpisodeSplit(NamedTuple):
    """Both parts have the training classes, in different blocks if there are enough."""

    training: EpisodeSampler
    validation: EpisodeSampler


class SegPNTrainer(ABC, Generic[Network]):
    """The optimizer, schedule and validation that both heads share."""

    def __init__(self, network: Network, split: EpisodeSplit, step_count: int, seed: int) -> None:
        self.network: Network = network
        self.optimizer = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
        self.device = next(network.parameters()).device
        self.episodes = split.training
        self.class_count = split.training.ways + 1
        self.step_count = step_count
        self.seed = seed
        self.validation_episodes = [split.validation.sample_episode(rng) for rng in self.create_validation_generators()]

    def create_validation_generators(self) -> list[np.random.Generator]:
        """Return a new generator for each validation episode, so that every validation sees the same ones."""
        episode_count = MIN_VALIDATION_EPISODE_COUNT + self.step_count // STEPS_PER_VALIDATION_EPISODE
        return [
            np.random.default_rng([self.seed, VALIDATION_STREAM, index])
            for index in range(min(episode_count, MAX_VALIDATION_EPISODE_COUNT))
        ]

    def get_learning_rate(self, step: int) -> float:
        return LEARNING_RATE * 0.5 ** (step * PAPER_STEP_COUNT // (PAPER_HALVING_INTERVAL * self.step_count))

    @abstractmethod
    def compute_loss(self, step: int, rng: np.random.Generator) -> Tensor: ...

    def validate(self) -> float:
        confusion = ConfusionMatrix()
        for codes, predicted, truth in self._predict_validation():
            # 0 is the background, so that every class code moves up by 1.
            shifted_codes = np.array([0, *np.add(codes, 1)])
            confusion.add(shifted_codes[predicted], shifted_codes[truth])
        class_scores = confusion.compute_report()["classes"]
        return float(np.mean([scores["iou"] for code, scores in class_scores.items() if code != 0]))

    @abstractmethod
    def _predict_validation(self) -> Iterator[EpisodePrediction]:
        """Yield the prediction for each validation episode."""


class QuestTrainer(SegPNTrainer[Quest]):
    """One episode a step. The encoder has no weights, so the episodes of the next steps are encoded in one batch."""

    def __init__(self, network: Quest, split: EpisodeSplit, step_count: int, seed: int) -> None:
        super().__init__(network, split, step_count, seed)
        self._prefetched: dict[int, EncodedEpisode] = {}

    def compute_loss(self, step: int, rng: np.random.Generator) -> Tensor:
        episode, features = self._sample_episode(step, rng)
        logits = self.network(features, episode.support, self.class_count)
        return functional.cross_entropy(logits, torch.tensor(np.concatenate(episode.truth), device=self.device))

    def _sample_episode(self, step: int, rng: np.random.Generator) -> EncodedEpisode:
        if step not in self._prefetched:
            self._prefetched = self._prefetch(step)
        return self._prefetched.pop(step)

    def _prefetch(self, first_step: int) -> dict[int, EncodedEpisode]:
        blocks_per_episode = self.episodes.ways * (self.episodes.shots + 1)
        episode_count = min(max(self.network.get_batch_size() // blocks_per_episode, 1), ENCODING_BATCH_SIZE)
        episodes = {}
        for step in range(first_step, min(first_step + episode_count, self.step_count)):
            rng, _ = create_step_generators(self.seed, step)
            episodes[step] = _augment_episode(self.episodes.sample_episode(rng), rng, rotate_and_jitter)
        blocks = [block for episode in episodes.values() for block in (*episode.support, *episode.queries)]
        features = self.network.encode_blocks(blocks)
        return {
            step: EncodedEpisode(episode, features[block_slice])
            for (step, episode), block_slice in zip(
                episodes.items(), make_slices(len(blocks), blocks_per_episode), strict=True
            )
        }

    def _predict_validation(self) -> Iterator[EpisodePrediction]:
        supports = [episode.support for episode in self.validation_episodes]
        queries = [episode.queries for episode in self.validation_episodes]
        episode_scores = predict_episode_scores(self.network, supports, queries, self.class_count)
        for episode, scores in zip(self.validation_episodes, episode_scores, strict=True):
            yield EpisodePrediction(episode.codes, np.concatenate(scores).argmax(1), np.concatenate(episode.truth))


class CachedQuestTrainer(QuestTrainer):
    """A step encodes nothing that an earlier one did, and projects only the cached points of each block."""

    def __init__(
        self, network: Quest, split: EpisodeSplit, step_count: int, seed: int, caches: Sequence[EpisodeCache]
    ) -> None:
        super().__init__(network, split, step_count, seed)
        self._cache, self._validation_cache = caches
        self._validation_sampler = split.validation

    def _sample_episode(self, step: int, rng: np.random.Generator) -> EncodedEpisode:
        return self._cache.sample_episode(self.episodes, rng)

    @torch.no_grad()
    def _predict_validation(self) -> Iterator[EpisodePrediction]:
        for rng in self.create_validation_generators():
            episode, features = self._validation_cache.sample_episode(self._validation_sampler, rng)
            logits = self.network(features, episode.support, self.class_count)
            yield EpisodePrediction(episode.codes, logits.argmax(1).cpu().numpy(), np.concatenate(episode.truth))


class CorrectionSamples(NamedTuple):
    """The first SAMPLED_POINT_COUNT points of each query of some episodes. A query's points are in a random order."""

    inputs: Tensor  # (episode_count, point_count, class_count, input_width) float16
    classes: Tensor  # (episode_count, point_count)


class CorrectionTrainer(SegPNTrainer[Correction]):
    """Encoding costs far more than a step, so a fixed set of episodes is encoded once and sampled at each step."""

    def compute_loss(self, step: int, rng: np.random.Generator) -> Tensor:
        samples = self._training_samples
        rows = torch.tensor(rng.integers(len(samples.inputs), size=EPISODES_PER_STEP), device=self.device)
        inputs = samples.inputs[rows].flatten(0, 1).float()
        logits = self.network(inputs + INPUT_NOISE_STD * torch.randn_like(inputs))
        class_weights = logits.new_tensor([BACKGROUND_LOSS_WEIGHT] + [1.0] * self.episodes.ways)
        return functional.cross_entropy(logits, samples.classes[rows].flatten(), class_weights)

    @cached_property
    def _training_samples(self) -> CorrectionSamples:
        def draw_episode(index: int) -> Episode:
            rng = np.random.default_rng([self.seed, CORRECTION_STREAM, index])
            return _augment_episode(self.episodes.sample_episode(rng), rng, _rotate_by_quarter_turns)

        indices = range(1 + self.step_count // STEPS_PER_ENCODED_EPISODE)
        batches = [
            self._encode([draw_episode(index) for index in indices[batch]])
            for batch in track_progress(make_slices(len(indices), ENCODING_BATCH_SIZE), "Encoding")
        ]
        return CorrectionSamples(*map(torch.cat, zip(*batches, strict=True)))

    @cached_property
    def _validation_samples(self) -> CorrectionSamples:
        return self._encode(self.validation_episodes)

    def _encode(self, episodes: Sequence[Episode]) -> CorrectionSamples:
        heads = self.network.fit_episodes([episode.support for episode in episodes], self.class_count)
        batches = self.network.iter_inputs(heads, [episode.queries for episode in episodes])
        inputs = torch.cat([batch[:, :SAMPLED_POINT_COUNT].half() for batch in batches])
        classes = np.array(flatten_episodes([episode.truth for episode in episodes]))[:, :SAMPLED_POINT_COUNT]
        return CorrectionSamples(
            inputs.view(len(episodes), -1, *inputs.shape[2:]),
            torch.tensor(classes.reshape(len(episodes), -1), device=self.device),
        )

    def _predict_validation(self) -> Iterator[EpisodePrediction]:
        inputs, classes = self._validation_samples
        with torch.no_grad():
            predicted = self.network(inputs.float()).argmax(-1)
        codes = [episode.codes for episode in self.validation_episodes]
        return map(EpisodePrediction, codes, predicted.cpu().numpy(), classes.cpu().numpy())


def create_trainer(
    split: EpisodeSplit,
    config: SegPNConfig,
    step_count: int,
    seed: int,
    device: str,
    cached_points: int | None = None,
    cache_pool: EpisodeCachePool | None = None,
) -> QuestTrainer | CorrectionTrainer:
    torch.manual_seed(seed)
    network = config.create_network(device)
    if isinstance(network, Correction):
        return CorrectionTrainer(network, split, step_count, seed)
    if cached_points:
        caches = (cache_pool or EpisodeCachePool()).select_caches(network, split, cached_points, seed)
        return CachedQuestTrainer(network, split, step_count, seed, caches)
    return QuestTrainer(network, split, step_count, seed)


def train_seg_pn(
    blocks: Sequence[LabelledBlock],
    classes: Mapping[int, str],
    path: Path,
    config: SegPNConfig,
    steps: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    cached_points: int | None = None,
    cache_pool: EpisodeCachePool | None = None,
    **episode_options: Any,
) -> float:
    """Train on episodes of `classes`, write the weights to `path`, and return their validation mIoU.

    cached_points: if given, QUEST trains on cached encodings of this many points of each block.
    cache_pool: holds those encodings for later runs.
    episode_options: keyword arguments of EpisodeSampler.
    """
    step_count = steps or DEFAULT_STEP_COUNTS[config.head]
    split = split_episodes(blocks, classes, **episode_options)
    trainer = create_trainer(split, config, step_count, seed, device, cached_points, cache_pool)
    metadata: Metadata = {
        "settings": asdict(config),
        "classes": list(classes.values()),
        "episodes": episode_options,
        "cached_points": cached_points,
        "points": sum(block.point_count for block in blocks),
    }
    return run_training(trainer, step_count, path, "seg-pn weights", metadata)


def split_episodes(blocks: Sequence[LabelledBlock], classes: Mapping[int, str], **episode_options: Any) -> EpisodeSplit:
    all_episodes = EpisodeSampler(blocks, classes, **episode_options)
    is_held_out = np.arange(len(blocks)) // HELD_OUT_RUN_LENGTH % HELD_OUT_RUN_INTERVAL == 0
    try:
        return EpisodeSplit(
            training=EpisodeSampler(list(compress(blocks, ~is_held_out)), classes, **episode_options),
            validation=EpisodeSampler(list(compress(blocks, is_held_out)), classes, **episode_options),
        )
    except FewpointError:  # one part has too few blocks for an episode
        return EpisodeSplit(all_episodes, all_episodes)


def _rotate_by_quarter_turns(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rotated = xyz @ make_z_rotation(rng.integers(4) * np.pi / 2)
    rng.standard_normal(xyz.shape)  # stored checkpoints resume on a random stream that includes these draws
    return rotated


def _augment_episode(
    episode: Episode, rng: np.random.Generator, transform: Callable[[np.ndarray, np.random.Generator], np.ndarray]
) -> Episode:
    def augment_blocks(blocks: Sequence[Block]) -> list[Block]:
        return [block._replace(xyz=transform(block.xyz, rng).astype(np.float32)) for block in blocks]

    return episode._replace(support=augment_blocks(episode.support), queries=augment_blocks(episode.queries))
