"""Figure 2(b) of the Seg-NN paper: how far prototypes lie from their classes in the query, before and after QUEST."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fewpoint.datasets.episodes import Episode

if TYPE_CHECKING:
    from fewpoint.networks.quest import Quest


class PrototypeBias(NamedTuple):
    """Means of 1 - Pearson's correlation, which the shift and scale of layer normalization do not change."""

    original: float
    adjusted: float


def measure_prototype_bias(network: "Quest", episodes: Iterable[Episode]) -> PrototypeBias:
    """Compare each prototype with its class's mean feature, in every query that has the class."""
    distances = []
    for episode in episodes:
        for query, truth in zip(episode.queries, episode.truth, strict=True):
            features, *prototype_sets = network.compute_query_prototypes(episode.support, query, len(episode.codes) + 1)
            for way in np.unique(truth[truth > 0]):
                class_mean = features[truth == way].mean(0)
                distances.append([1 - np.corrcoef(class_mean, prototypes[way])[0, 1] for prototypes in prototype_sets])
    return PrototypeBias(*np.mean(distances, 0).tolist())
