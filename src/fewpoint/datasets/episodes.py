"""N-way K-shot episodes."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fewpoint.classifiers.blocks import Block
from fewpoint.core.errors import FewpointError
from fewpoint.datasets.rooms import LabelledBlock
from fewpoint.geometry.normalization import shift_to_origin

EPISODE_POINT_COUNT = 2048  # per block
PROTOCOLS = ("fair", "published")


class Episode(NamedTuple):
    """Class 0 is the background, and class i is `codes[i - 1]`."""

    support: list[Block]  # `shots` blocks for each class in turn; all other points of such a block are background
    queries: list[Block]  # one for each class, in random order and without classes
    truth: list[np.ndarray]  # the (point_count,) classes of each query
    codes: tuple[int, ...]


class EpisodePrediction(NamedTuple):
    """The classes of an episode's query points, where class i is `codes[i - 1]`."""

    codes: tuple[int, ...]
    predicted: np.ndarray
    truth: np.ndarray


class BlockSample(NamedTuple):
    block: Block  # without classes
    labels: np.ndarray  # (point_count,) class codes


def assemble_episode(samples_by_code: Mapping[int, Sequence[BlockSample]]) -> Episode:
    """Take each class's first sample as its query, and the others as its support. The queries keep that order."""
    codes = tuple(samples_by_code)
    episode = Episode([], [], [], codes)
    for way, (code, (query, *shots)) in enumerate(samples_by_code.items(), 1):
        episode.support.extend(shot.block._replace(classes=np.where(shot.labels == code, way, 0)) for shot in shots)
        episode.queries.append(query.block)
        episode.truth.append(to_episode_classes(query.labels, codes))
    return episode


def to_episode_classes(labels: np.ndarray, codes: Sequence[int]) -> np.ndarray:
    """Map class codes to 0 for the background, and to i for `codes[i - 1]`."""
    return (labels[:, None] == codes) @ np.arange(1, len(codes) + 1)


@dataclass
class EpisodeSampler:
    """Samples episodes from blocks. A block is eligible for a class that exceeds `min_share` and `min_points` in it.

    The "published" protocol oversamples the class that a block was chosen for, in queries too, so that point density
    leaks the labels. The "fair" protocol samples uniformly.
    """

    blocks: Sequence[LabelledBlock]
    classes: Mapping[int, str]  # names by code
    ways: int = 2
    shots: int = 1
    protocol: str = "fair"
    min_share: float = 0.05
    min_points: int = 100
    eligible_blocks: dict[int, list[int]] = field(init=False)  # block indices, for each class that has enough

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise FewpointError(f"protocol: expected one of {', '.join(PROTOCOLS)}, got {self.protocol!r}.")
        if min(self.ways, self.shots) < 1:
            raise FewpointError(f"ways and shots: expected at least 1 each, got {self.ways} and {self.shots}.")
        eligible_blocks = {code: self._find_eligible_blocks(code) for code in self.classes}
        # The support, one query, and one spare block per way, so that the classes need not share a block.
        min_block_count = self.shots + 1 + self.ways
        self.eligible_blocks = {
            code: indices for code, indices in eligible_blocks.items() if len(indices) >= min_block_count
        }
        if len(self.eligible_blocks) < self.ways:
            counts = ", ".join(f"{self.classes[code]} {len(indices)}" for code, indices in eligible_blocks.items())
            raise FewpointError(
                f"expected {self.ways} classes with at least {min_block_count} blocks each for `ways={self.ways}`, "
                f"got {len(self.eligible_blocks)} (block counts: {counts})."
            )

    def list_excluded_classes(self) -> list[str]:
        """Return the names of the classes with too few eligible blocks."""
        return [name for code, name in self.classes.items() if code not in self.eligible_blocks]

    def list_class_combinations(self) -> list[tuple[int, ...]]:
        return list(itertools.combinations(self.eligible_blocks, self.ways))

    def iter_test_generators(
        self, count_per_combination: int, seed: int
    ) -> Iterator[tuple[np.random.Generator, tuple[int, ...]]]:
        """Yield each test episode's generator and class codes. A larger count yields a superset of the episodes."""
        for codes in self.list_class_combinations():
            for index in range(count_per_combination):
                yield np.random.default_rng([seed, index, *codes]), codes

    def iter_test_episodes(self, count_per_combination: int, seed: int) -> Iterator[Episode]:
        return itertools.starmap(self.sample_episode, self.iter_test_generators(count_per_combination, seed))

    def get_sample_code(self, code: int) -> int:
        """Return `code` if `sample_block` depends on it, and else 0, so that all classes can share a cached sample."""
        return code if self.protocol == "published" else 0

    def sample_episode(self, rng: np.random.Generator, codes: Sequence[int] | None = None) -> Episode:
        """Return an episode of the classes `codes`, or of random classes."""
        support, queries, truth, codes = assemble_episode(
            {
                code: [self.sample_block(index, code, rng) for index in indices]
                for code, indices in self.choose_blocks(rng, codes).items()
            }
        )
        order = rng.permutation(len(queries))
        return Episode(support, [queries[index] for index in order], [truth[index] for index in order], codes)

    def _find_eligible_blocks(self, code: int) -> list[int]:
        return [
            index
            for index, block in enumerate(self.blocks)
            if block.class_counts.get(code, 0) > max(self.min_share * block.point_count, self.min_points)
        ]

    def choose_blocks(self, rng: np.random.Generator, codes: Sequence[int] | None = None) -> dict[int, list[int]]:
        """Return the query and support block indices of `codes`, or of random classes. Rare classes choose first."""
        if codes is None:
            codes = rng.permutation(list(self.eligible_blocks))[: self.ways].tolist()
        block_indices: dict[int, list[int]] = {code: [] for code in codes}
        used_indices: set[int] = set()
        for code in sorted(codes, key=lambda code: len(self.eligible_blocks[code])):
            shuffled = rng.permutation(self.eligible_blocks[code]).tolist()
            unused_first = sorted(shuffled, key=lambda index: index in used_indices)
            block_indices[code] = unused_first[: self.shots + 1]
            used_indices.update(block_indices[code])
        return block_indices

    def sample_block(self, block_index: int, code: int, rng: np.random.Generator) -> BlockSample:
        """Return EPISODE_POINT_COUNT points, in a random order, of a block that was chosen for the class `code`."""
        block = self.blocks[block_index]
        point_count = len(block.xyz)
        oversampled = np.empty(0, int)
        if self.protocol == "published":
            foreground = np.flatnonzero(block.labels == code)
            oversampled = rng.permutation(foreground)[: EPISODE_POINT_COUNT * len(foreground) // point_count]
        uniform_count = EPISODE_POINT_COUNT - len(oversampled)
        uniform = rng.choice(point_count, uniform_count, replace=point_count < EPISODE_POINT_COUNT)
        indices = rng.permutation(np.append(oversampled, uniform))
        rgb = None if block.rgb is None else block.rgb[indices]
        return BlockSample(Block(shift_to_origin(block.xyz[indices]), rgb), block.labels[indices])
