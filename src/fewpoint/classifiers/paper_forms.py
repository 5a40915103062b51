"""Seg-NN with chosen parts in the form of its paper, and the others as its authors released them."""

from collections.abc import Collection
from typing import Any

from fewpoint.classifiers.blocks import BlockMethod
from fewpoint.classifiers.prototypes import PrototypeMemoryMethod, SegNNMethod
from fewpoint.features.encoders.paper_seg_nn import PaperSegNNEncoder
from fewpoint.features.encoders.seg_nn import SegNNEncoder

PAPER_FORMS = ("embedding", "edges", "head")
PAPER_GAMMA = 1000.0


def create_seg_nn_encoder(paper_forms: Collection[str] = (), **encoder_options: Any) -> SegNNEncoder:
    if "embedding" not in paper_forms and "edges" not in paper_forms:
        return SegNNEncoder(**encoder_options)
    if "edges" in paper_forms:
        encoder_options["upsampling"] = encoder_options.get("neighbours", SegNNEncoder.neighbours)
    return PaperSegNNEncoder(
        uses_paper_embedding="embedding" in paper_forms, uses_paper_edges="edges" in paper_forms, **encoder_options
    )


def create_seg_nn(paper_forms: Collection[str] = (), **encoder_options: Any) -> BlockMethod:
    """The paper's head has one pass, a prototype for each class of each support block, and a larger gamma."""
    encoder = create_seg_nn_encoder(paper_forms, **encoder_options)
    return PrototypeMemoryMethod(encoder, gamma=PAPER_GAMMA) if "head" in paper_forms else SegNNMethod(encoder)
