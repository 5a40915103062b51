"""Runs the Seg-NN paper's tables and figures, and formats them as Markdown."""

import json
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from PIL import Image

from fewpoint.benchmarks.ablation_objects import OBJECT_METHODS, Row, score_few_shot_classes, score_whole_sets
from fewpoint.benchmarks.ablation_tables import (
    WAYS_AND_SHOTS,
    Experiment,
    Options,
    QuestVariant,
    SegNNVariant,
    Table,
    build_tables,
)
from fewpoint.benchmarks.cached_episodes import CachedEpisodeRunner
from fewpoint.benchmarks.episodes import BlockEpisodeMethod, EpisodeReport, run_episodes
from fewpoint.benchmarks.feature_map import draw_feature_map
from fewpoint.benchmarks.prototype_bias import measure_prototype_bias
from fewpoint.benchmarks.similarity import draw_feature_similarity
from fewpoint.classifiers.prototypes import PrototypeMethod
from fewpoint.core.errors import FewpointError, require_extra
from fewpoint.datasets.episodes import EpisodeSampler
from fewpoint.datasets.rooms import DATASETS, LabelledBlock, get_fold_classes, load_blocks
from fewpoint.io.archive import load_archive
from fewpoint.io.atomic import atomic_write
from fewpoint.methods.registry import MethodOptions, create_method
from fewpoint.rendering.figure import save_image

if TYPE_CHECKING:
    from fewpoint.training.episode_cache import EpisodeCachePool

Result = TypeVar("Result")

FOLDS = (0, 1)


@dataclass(frozen=True)
class AblationStudy:
    """Results and weights are stored under a hash of their settings, so that a second run computes only what is new.

    dataset_directories: of "s3dis" and "scannet". Ablations use the first.
    object_directories: of "modelnet", "scanobjectnn" and "shapenet".
    cached_points: as for `train_seg_pn`, and for CachedEpisodeRunner in the rows of Seg-NN and Point-NN.
    method_names: the methods whose rows are run, or all if empty.
    """

    dataset_directories: Mapping[str, Path]
    output_directory: Path
    protocol: str = "fair"
    count_per_combination: int = 100  # episodes
    steps: int = 24_000  # of each training run
    device: str = "cpu"
    cached_points: int | None = None
    object_directories: Mapping[str, Path] = field(default_factory=dict)
    method_names: Collection[str] = ()
    folds: Sequence[int] = FOLDS
    _block_cache: dict[tuple[str, bool], list[LabelledBlock]] = field(default_factory=dict, init=False, repr=False)
    _cached_runner: CachedEpisodeRunner = field(default_factory=CachedEpisodeRunner, init=False, repr=False)

    def iter_markdown_sections(self, table_names: Sequence[str] = ()) -> Iterator[str]:
        """Run the named tables and figures, or all, and yield each as soon as it is complete."""
        sections = self._list_sections()
        for name in table_names:
            if name not in sections:
                raise FewpointError(
                    f"table: expected one of {', '.join(sections)} for these data sets and methods, got {name!r}."
                )
        (self.output_directory / "runs").mkdir(parents=True, exist_ok=True)
        for name in table_names or sections:
            yield f"### {name}\n\n{sections[name]()}\n"

    def get_blocks(self, dataset: str, uses_color: bool = True) -> list[LabelledBlock]:
        """Return the same list for the same arguments, since cached encodings are valid for one list."""
        if (dataset, uses_color) not in self._block_cache:
            self._block_cache[dataset, uses_color] = (
                load_blocks(self.dataset_directories[dataset], dataset)
                if uses_color
                else [replace(block, rgb=None) for block in self.get_blocks(dataset)]
            )
        return self._block_cache[dataset, uses_color]

    @cached_property
    def training_cache_pool(self) -> "EpisodeCachePool":
        from fewpoint.training.episode_cache import EpisodeCachePool  # needs PyTorch

        return EpisodeCachePool()

    def get_run_path(self, suffix: str, *settings: object) -> Path:
        run_key = zlib.crc32(repr([self.dataset_directories, self.protocol, *settings]).encode())
        return self.output_directory / "runs" / f"{run_key:08x}.{suffix}"

    def get_training_key(self) -> object:
        """Return the settings that tell training runs apart."""
        return (self.steps, self.cached_points) if self.cached_points else self.steps

    def _list_sections(self) -> dict[str, Callable[[], str]]:
        sections: dict[str, Callable[[], str]] = {}
        if datasets := list(self.dataset_directories):
            for name, table in build_tables(datasets).items():
                if rows := {title: row for title, row in table.items() if self._is_selected(row.variant.method_name)}:
                    sections[name] = partial(self._run_table, rows)
            if self._is_selected("seg-pn"):
                sections["efficiency"] = partial(self._run_efficiency_table, datasets[0])
                sections["bias"] = partial(self._run_bias_table, datasets[0])
            if self._is_selected("seg-nn"):
                sections["similarity"] = partial(self._save_similarity_figure, datasets[0])
                sections["tsne"] = partial(self._save_feature_map, datasets[0])
        if self.object_directories and any(map(self._is_selected, OBJECT_METHODS)):
            sections["objects"] = partial(self._run_object_table, score_whole_sets, self.object_directories)
            if modelnet := self.object_directories.get("modelnet"):
                sections["few-shot"] = partial(self._run_object_table, score_few_shot_classes, modelnet)
        return sections

    def _is_selected(self, method_name: str) -> bool:
        return not self.method_names or method_name in self.method_names

    def _run_table(self, table: Table) -> str:
        rows: list[Row] = []
        for title, experiment in table.items():
            reports = {f"Fold {fold}": self._run_experiment(experiment, fold) for fold in self.folds}
            rows.append({"": title, **_summarize_folds(reports)})
        return _format_table(rows)

    def _run_efficiency_table(self, dataset: str) -> str:
        """Table 3, on fold 0."""
        trained = Experiment(dataset, QuestVariant())
        context = _FoldContext(self, trained, 0)
        network = create_method("seg-pn", "blocks", context.get_quest_options(dataset, {}))
        parameter_count = sum(parameter.numel() for parameter in network.parameters())
        duration_path = context.get_weights_path(dataset, {}).with_suffix(".seconds")
        minutes = float(duration_path.read_bytes()) / 60 if duration_path.exists() else "resumed, so unknown"
        costs: dict[str, Row] = {
            "seg-nn": {"Parameters": "0", "Minutes of training": 0},
            "seg-pn": {"Parameters": f"{parameter_count:,}", "Minutes of training": minutes},
        }
        experiments = {"seg-nn": Experiment(dataset, SegNNVariant()), "seg-pn": trained}
        return _format_table(
            {"": name, "Fold 0": self._run_experiment(experiment, 0)["miou"], **costs[name]}
            for name, experiment in experiments.items()
        )

    def _run_bias_table(self, dataset: str) -> str:
        def measure_percentages(experiment: Experiment) -> list[float]:
            biases = []
            for fold in self.folds:
                options = _FoldContext(self, experiment, fold).get_quest_options(dataset, {})
                episodes = self._create_sampler(experiment, fold).iter_test_episodes(self.count_per_combination, 0)
                biases.append(measure_prototype_bias(create_method("seg-pn", "blocks", options), episodes))
            return (100 * np.mean(biases, 0)).tolist()

        rows: list[Row] = []
        for ways, shots in WAYS_AND_SHOTS:
            experiment = Experiment(dataset, QuestVariant(), ways, shots)
            run_settings = experiment, self.folds, self.count_per_combination, self.get_training_key()
            path = self.get_run_path("json", "bias", *run_settings)
            original, adjusted = _load_or_compute(path, partial(measure_percentages, experiment))
            rows.append({"": f"{ways}-way {shots}-shot", "Before QUEST, %": original, "After, %": adjusted})
        return _format_table(rows)

    def _run_object_table(self, score_method: Callable[..., Row], data: object) -> str:
        return _format_table(
            _load_or_compute(self.get_run_path("json", method, data), partial(score_method, method, data, self.device))
            for method in filter(self._is_selected, OBJECT_METHODS)
        )

    def _run_experiment(self, experiment: Experiment, fold: int) -> EpisodeReport:
        def run() -> EpisodeReport:
            method = experiment.variant.create_method(_FoldContext(self, experiment, fold))
            episodes = self._create_sampler(experiment, fold)
            if self.cached_points and isinstance(method, PrototypeMethod):
                return self._cached_runner.run(method, episodes, self.count_per_combination, self.cached_points)
            return run_episodes(BlockEpisodeMethod(method), episodes, self.count_per_combination)

        method_key = self.get_training_key() if experiment.variant.is_trained else self.cached_points or 0
        path = self.get_run_path("json", experiment, fold, self.count_per_combination, method_key)
        return _load_or_compute(path, run)

    def _create_sampler(self, experiment: Experiment, fold: int) -> EpisodeSampler:
        blocks = self.get_blocks(experiment.dataset, experiment.uses_color)
        classes = get_fold_classes(experiment.dataset, 1 - fold if experiment.scores_training_classes else fold)
        return EpisodeSampler(blocks, classes, experiment.ways, experiment.shots, self.protocol)

    def _save_similarity_figure(self, dataset: str) -> str:
        figure = draw_feature_similarity(
            self.get_blocks(dataset), DATASETS[dataset].class_names.index("chair"), self.device
        )
        return self._save_figure(figure, "similarity", "One point's similarity to the others")

    def _save_feature_map(self, dataset: str) -> str:
        figure = draw_feature_map(self.get_blocks(dataset), dataset, self.device)
        return self._save_figure(figure, "tsne", "A t-SNE map of Seg-NN's features")

    def _save_figure(self, figure: Image.Image, name: str, caption: str) -> str:
        path = self.output_directory / f"{name}.png"
        save_image(figure, path)
        return f"![{caption}]({path})"


@dataclass(frozen=True)
class _FoldContext:
    """The MethodContext of one experiment on one fold."""

    study: AblationStudy
    experiment: Experiment
    fold: int

    @property
    def dataset(self) -> str:
        return self.experiment.dataset

    @property
    def device(self) -> str:
        return self.study.device

    @property
    def episode_options(self) -> Options:
        return {"ways": self.experiment.ways, "shots": self.experiment.shots, "protocol": self.study.protocol}

    def get_weights_path(self, training_dataset: str, network_options: Options) -> Path:
        settings = [training_dataset, self.fold, network_options, self.episode_options, self.study.get_training_key()]
        return self.study.get_run_path("weights", *settings, *([] if self.experiment.uses_color else ["no color"]))

    def get_quest_options(self, training_dataset: str, network_options: Options) -> MethodOptions:
        path = self.get_weights_path(training_dataset, network_options)
        if not path.exists():
            self._train_quest(path, training_dataset, network_options)
        weights = load_archive(path, "seg-pn weights")
        return MethodOptions(device=self.device, weights=weights, has_background_class=True)

    def _train_quest(self, path: Path, training_dataset: str, network_options: Options) -> None:
        with require_extra("torch"):
            from fewpoint.networks.seg_pn import SegPNConfig
            from fewpoint.training.loop import get_checkpoint_path
            from fewpoint.training.seg_pn import train_seg_pn
        study = self.study
        blocks = study.get_blocks(training_dataset, self.experiment.uses_color)
        classes = get_fold_classes(training_dataset, 1 - self.fold)
        config = SegPNConfig("quest", **network_options)
        is_resumed, start_time = get_checkpoint_path(path).exists(), time.perf_counter()
        cache_options: Options = {"cached_points": study.cached_points, "cache_pool": study.training_cache_pool}
        train_seg_pn(
            blocks, classes, path, config, study.steps, device=study.device, **cache_options, **self.episode_options
        )
        if not is_resumed:
            _save_json(path.with_suffix(".seconds"), time.perf_counter() - start_time)


def _summarize_folds(reports: Mapping[str, EpisodeReport]) -> Row:
    """Return each fold's mIoU, and their mean with the half-width of its 95 % interval. Folds are independent."""
    mious = {title: report["miou"] for title, report in reports.items()}
    half_widths = [np.ptp(report["interval"]) / 2 for report in reports.values()]
    return {
        **mious,
        "Mean": float(np.mean(list(mious.values()))),
        "±": float(np.linalg.norm(half_widths)) / len(reports),
        "Episodes": f"{sum(report['episodes'] for report in reports.values()):,}",
        "Episodes a second": [*reports.values()][-1]["episodes_per_second"],
    }


def _load_or_compute(path: Path, compute: Callable[[], Result]) -> Result:
    if not path.exists():
        _save_json(path, compute())
    return json.loads(path.read_bytes())


def _save_json(path: Path, value: object) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(value).encode())


def _format_table(rows: Iterable[Row]) -> str:
    table = list(rows)
    cells = [[cell if isinstance(cell, str) else f"{cell:.1f}" for cell in row.values()] for row in table]
    header, *lines = (f"| {' | '.join(line)} |" for line in (table[0], *cells))
    return "\n".join([header.replace("|  |", "| |"), "|---" * len(table[0]) + "|", *lines])
