"""Seg-PN's settings, and the network that they define."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from fewpoint.backends.cuda.devices import get_torch_device
from fewpoint.classifiers.paper_forms import create_seg_nn_encoder
from fewpoint.features.encoders.point_nn import PointNNEncoder
from fewpoint.features.encoders.seg_nn import QUEST_ENCODER_OPTIONS
from fewpoint.io.archive import Archive
from fewpoint.networks.correction import Correction
from fewpoint.networks.quest import Quest
from fewpoint.networks.state import to_tensors


@dataclass
class SegPNConfig:
    """The field names are keys in the metadata of stored weights.

    head: "correction", or the paper's "quest".
    encoder: keyword arguments of `create_seg_nn_encoder`.
    backbone, terms, pooling: the paper's ablations of QUEST.
    """

    head: str = "correction"
    backbone: str = "seg-nn"
    encoder: dict[str, Any] = field(default_factory=dict)
    terms: str = "both"
    pooling: int = 32

    def with_paper_forms(self, paper_forms: Collection[str]) -> Self:
        """Return the settings with these parts of QUEST's network in the paper's form."""
        encoder_forms = sorted(set(paper_forms) - {"head"})
        return replace(
            self,
            encoder=self.encoder | {"paper_forms": encoder_forms} if encoder_forms else self.encoder,
            terms="paper" if "head" in paper_forms else self.terms,
        )

    def create_network(
        self, device: str, frequencies: np.ndarray | None = None, has_background_class: bool = True
    ) -> Quest | Correction:
        encoder_options = QUEST_ENCODER_OPTIONS | self.encoder if self.head == "quest" else self.encoder
        encoder = create_seg_nn_encoder(device=device, frequencies=frequencies, **encoder_options)
        network: Quest | Correction
        if self.head == "quest":
            backbone = encoder if self.backbone == "seg-nn" else PointNNEncoder(device=device)
            network = Quest(backbone, self.terms, self.pooling)
        else:
            network = Correction(encoder, has_background_class)
        # Stored with the weights, so that they do not depend on NumPy's random streams.
        network.register_buffer("frequencies", torch.tensor(encoder.get_frequencies()))
        return network.to(get_torch_device(device))


def restore_seg_pn(weights: Archive, device: str, has_background_class: bool) -> Quest | Correction:
    config = SegPNConfig(**weights.metadata["settings"])
    network = config.create_network(device, weights.arrays["frequencies"], has_background_class)
    network.load_state_dict(to_tensors(weights.arrays))
    return network.eval()
