"""The tables and ablations of the Seg-NN paper, as configurations. `ablations` runs them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from fewpoint.classifiers.blocks import BlockMethod
from fewpoint.classifiers.paper_forms import PAPER_FORMS, create_seg_nn
from fewpoint.classifiers.prototypes import SegNNMethod
from fewpoint.datasets.rooms import DATASETS
from fewpoint.features.encoders.seg_nn import QUEST_ENCODER_OPTIONS, SegNNEncoder
from fewpoint.methods.fused.blocks import FusedBlockConfig, FusedBlockMethod
from fewpoint.methods.registry import MethodOptions, create_method

Options = Mapping[str, Any]  # keyword arguments

WAYS_AND_SHOTS = ((2, 1), (2, 5), (3, 1), (3, 5))
CHANNELS_PER_FREQUENCY = 6  # a sine and a cosine for each axis; the paper's d counts frequencies
GAMMAS = (100, 300, 500, 700, 1000, 1200, 1500)

# The encoder's options in each row of Tables 5 and 11 to 14.
ENCODER_ABLATIONS: dict[str, dict[str, Options]] = {
    "layers": {str(count): {"stages": count} for count in range(1, 6)},
    "theta": {str(scale): {"scale": scale} for scale in (10, 20, 30, 40, 60, 80, 100)},
    "d": {str(count): {"width": count * CHANNELS_PER_FREQUENCY} for count in (5, 8, 10, 15, 20, 24, 30)},
    "distribution": {name: {"distribution": name} for name in ("gaussian", "laplace", "uniform")},
    "variance": {str(variance): {"variance": variance} for variance in (0.5, 1, 2, 5, 10, 20)},
}
QUEST_TERMS: dict[str, Options] = {
    "Neither term": {"terms": "none"},
    "Self": {"terms": "self"},
    "Cross": {"terms": "cross"},
    "Both terms": {},
}

FORESTS_ALONE = FusedBlockConfig(class_exponent=0, rival_exponent=0, bias=0, own_peak_weight=0, other_peak_weight=0)
DENSITIES_ALONE = FusedBlockConfig(vote_exponent=0)
# The settings of `fused` that are best on fold 0, and on fold 1, of both data sets, in 2-way 1-shot episodes.
FOLD_CONFIGS = (
    FusedBlockConfig(
        group_weights=(0.34, 0.19, 0.67, 0.9, 0.8, 0.11, 0.34),
        other_class_weight=0.03,
        other_background_weight=0.075,
        density_floor=0.0008,
        class_exponent=1.6,
        rival_exponent=1.3,
        vote_exponent=0.58,
        bias=1.26,
        smoothing_weights=(2.8, 11.0, 2.5, 0.38),
        own_peak_weight=0.34,
        other_peak_weight=0.24,
    ),
    FusedBlockConfig(
        group_weights=(0.52, 0.32, 0.82, 0.73, 0.23, 0.32, 0.47),
        other_class_weight=0.07,
        other_background_weight=0.1,
        density_floor=0.0011,
        class_exponent=1.55,
        rival_exponent=1.43,
        vote_exponent=0.95,
        bias=1.53,
        smoothing_weights=(0.54, 8.8, 4.5, 0.5),
        own_peak_weight=0.52,
        other_peak_weight=0.2,
    ),
)


class MethodContext(Protocol):
    """What a variant may use to create its method for one experiment and fold."""

    @property
    def dataset(self) -> str: ...

    @property
    def fold(self) -> int: ...

    @property
    def device(self) -> str: ...

    def get_quest_options(self, training_dataset: str, network_options: Options) -> MethodOptions:
        """Return options with the weights of a QUEST network, which is trained if no earlier run stored it."""


class MethodVariant(ABC):
    is_trained = False  # whether its results depend on the number of training steps

    @property
    @abstractmethod
    def method_name(self) -> str: ...

    @abstractmethod
    def create_method(self, context: MethodContext) -> BlockMethod: ...


@dataclass(frozen=True)
class RegisteredVariant(MethodVariant):
    """A training-free method with its defaults."""

    name: str

    @property
    def method_name(self) -> str:
        return self.name

    def create_method(self, context: MethodContext) -> BlockMethod:
        return create_method(self.name, "blocks", MethodOptions(device=context.device))


@dataclass(frozen=True)
class SegNNVariant(MethodVariant):
    encoder_options: Options = field(default_factory=dict)  # these override the data set's
    head_options: Options = field(default_factory=dict)

    method_name = "seg-nn"

    def create_method(self, context: MethodContext) -> BlockMethod:
        encoder_options: Options = {**DATASETS[context.dataset].encoder_options, **self.encoder_options}
        return SegNNMethod(SegNNEncoder(device=context.device, **encoder_options), **self.head_options)


@dataclass(frozen=True)
class PaperFormVariant(MethodVariant):
    paper_forms: Sequence[str]

    method_name = "seg-nn"

    def create_method(self, context: MethodContext) -> BlockMethod:
        return create_seg_nn(self.paper_forms, device=context.device, **DATASETS[context.dataset].encoder_options)


@dataclass(frozen=True)
class QuestVariant(MethodVariant):
    """Seg-PN with the paper's head. Defaults are left out of `network_options`, so that tables share their weights."""

    network_options: Options = field(default_factory=dict)
    training_dataset: str | None = None  # by default, the data set that is scored

    method_name = "seg-pn"
    is_trained = True

    def create_method(self, context: MethodContext) -> BlockMethod:
        options = context.get_quest_options(self.training_dataset or context.dataset, self.network_options)
        return create_method("seg-pn", "blocks", options)


@dataclass(frozen=True)
class FusedVariant(MethodVariant):
    configs: Sequence[FusedBlockConfig]  # by the fold that is scored

    method_name = "fused"

    def create_method(self, context: MethodContext) -> BlockMethod:
        return FusedBlockMethod(config=self.configs[context.fold])


@dataclass(frozen=True)
class Experiment:
    """A row of a table: one variant under one condition, scored on both folds."""

    dataset: str
    variant: MethodVariant
    ways: int = 2
    shots: int = 1
    uses_color: bool = True
    scores_training_classes: bool = False


Table = dict[str, Experiment]  # by row title


def build_tables(datasets: Sequence[str]) -> dict[str, Table]:
    """Return a comparison of the methods on each data set, and 2-way 1-shot ablations on the first."""
    first_dataset = datasets[0]

    def make_table(variants: Mapping[str, MethodVariant]) -> Table:
        return {title: Experiment(first_dataset, variant) for title, variant in variants.items()}

    return {
        **{dataset: _build_comparison_table(dataset) for dataset in datasets},
        **{
            name: make_table(
                {title: _vary_seg_nn_encoder(options, first_dataset) for title, options in settings.items()}
            )
            for name, settings in ENCODER_ABLATIONS.items()
        },
        **{
            f"seg-pn-{name}": make_table({title: _vary_quest_encoder(options) for title, options in settings.items()})
            for name, settings in ENCODER_ABLATIONS.items()
        },
        **{
            name: {
                "Position": Experiment(first_dataset, variant, uses_color=False),
                "Position and colour": Experiment(first_dataset, variant),
            }
            for name, variant in (("colour", SegNNVariant()), ("seg-pn-colour", QuestVariant()))
        },
        "gamma": make_table({str(gamma): SegNNVariant(head_options={"gamma": gamma}) for gamma in GAMMAS}),
        "form": make_table(
            {
                "The release": SegNNVariant(),
                **{f"The paper's {form}": PaperFormVariant((form,)) for form in PAPER_FORMS},
                "The paper": PaperFormVariant(PAPER_FORMS),
            }
        ),
        "seg-pn-form": make_table(
            {"The release's layers": QuestVariant(), "The paper's equations": QuestVariant({"terms": "paper"})}
        ),
        "quest": {
            f"{title}, {ways}-way": Experiment(first_dataset, QuestVariant(options), ways)
            for ways in (2, 3)
            for title, options in QUEST_TERMS.items()
        },
        "pooling": make_table(
            {str(size): QuestVariant({} if size == 32 else {"pooling": size}) for size in (8, 16, 24, 32, 40, 48)}
        ),
        "backbone": make_table(
            {
                "Point-NN, projection": QuestVariant({"backbone": "point-nn", "terms": "linear"}),
                "Point-NN, QUEST": QuestVariant({"backbone": "point-nn"}),
                "Seg-NN, projection": QuestVariant({"terms": "linear"}),
                "Seg-NN, QUEST": QuestVariant(),
            }
        ),
        "seen": {
            f"{name}, {ways}-way {shots}-shot, {'seen' if is_seen else 'unseen'}": Experiment(
                first_dataset, variant, ways, shots, scores_training_classes=is_seen
            )
            for name, variant in (("seg-nn", SegNNVariant()), ("seg-pn", QuestVariant()))
            for ways, shots in WAYS_AND_SHOTS
            for is_seen in (True, False)
        },
        "transfer": {
            **{f"seg-nn on {target}": Experiment(target, SegNNVariant(), shots=5) for target in datasets},
            **{
                f"{source} to {target}": Experiment(target, QuestVariant(training_dataset=source), shots=5)
                for source in datasets
                for target in datasets
            },
        },
        "views": make_table(
            {
                "Forests": FusedVariant((FORESTS_ALONE, FORESTS_ALONE)),
                "Densities": FusedVariant((DENSITIES_ALONE, DENSITIES_ALONE)),
                "Both": RegisteredVariant("fused"),
            }
        ),
        "held-out": {
            f"{dataset}, {ways}-way {shots}-shot": Experiment(dataset, FusedVariant(FOLD_CONFIGS[::-1]), ways, shots)
            for dataset in datasets
            for ways, shots in WAYS_AND_SHOTS
        },
    }


def _changes_encoder(encoder_options: Options, default_options: Options) -> bool:
    """Rows that repeat the defaults must be equal experiments, so that they share one result."""
    return SegNNEncoder(**{**default_options, **encoder_options}) != SegNNEncoder(**default_options)


def _vary_seg_nn_encoder(encoder_options: Options, dataset: str) -> SegNNVariant:
    return SegNNVariant(encoder_options if _changes_encoder(encoder_options, DATASETS[dataset].encoder_options) else {})


def _vary_quest_encoder(encoder_options: Options) -> QuestVariant:
    return QuestVariant(
        {"encoder": encoder_options} if _changes_encoder(encoder_options, QUEST_ENCODER_OPTIONS) else {}
    )


def _build_comparison_table(dataset: str) -> Table:
    variants: dict[str, MethodVariant] = {
        "point-nn": RegisteredVariant("point-nn"),
        "seg-nn": SegNNVariant(),
        "seg-pn": QuestVariant(),
        "fused": RegisteredVariant("fused"),
    }
    return {
        f"{name}, {ways}-way {shots}-shot": Experiment(dataset, variant, ways, shots)
        for name, variant in variants.items()
        for ways, shots in WAYS_AND_SHOTS
    }
