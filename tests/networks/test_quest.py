import numpy as np
import pytest
import torch

from fewpoint.classifiers.blocks import Block
from fewpoint.networks.quest import WIDTH, SupportSummary
from fewpoint.networks.seg_pn import SegPNConfig


def create_quest(**settings):
    torch.manual_seed(0)
    return SegPNConfig("quest", encoder={"width": 6}, **settings).create_network("cpu").double()


def test_quest_has_the_parameter_count_of_the_paper():
    network = SegPNConfig("quest").create_network("cpu")
    assert sum(parameter.numel() for parameter in network.parameters()) == 242_148


@pytest.mark.parametrize("pooling", [24, 32])
@pytest.mark.parametrize("point_count", [1, 100, 256, 2048, 2500])
def test_statistics_equal_those_of_repeated_points(pooling, point_count):
    network = create_quest(pooling=pooling)
    features = torch.rand(point_count, WIDTH, dtype=torch.double)
    maxima = features[torch.arange(2048 // pooling * pooling) % point_count].view(-1, pooling, WIDTH).amax(1)
    torch.testing.assert_close(network._compute_statistics(features), network.summarise.weight @ maxima)


def test_paper_terms_equal_equations_8_to_11():
    network = create_quest(terms="paper")
    prototypes, support, query = torch.rand(3, 64, WIDTH, dtype=torch.double)
    support_statistics, query_statistics = map(network._compute_statistics, (support, query))
    cross_term = (torch.softmax(query_statistics.T @ support_statistics, 1) @ prototypes.T).T
    gram_difference = query_statistics.T @ query_statistics - support_statistics.T @ support_statistics
    self_term = prototypes @ torch.diag(gram_difference @ network.gate.weight[0])
    summary = SupportSummary(prototypes, support_statistics[None], torch.ones(1, 64))
    torch.testing.assert_close(network._adjust_prototypes(summary, query), prototypes + self_term + cross_term)


def test_no_trained_parameter_has_a_gradient_of_rounding_errors():
    network = create_quest()
    classes = np.arange(64) % 3
    features = list(torch.rand(2, 64, network.encoder.output_width))
    logits = network.float()(features, [Block(np.zeros((64, 3)), None, classes)], 3)
    torch.nn.functional.cross_entropy(logits, torch.tensor(classes)).backward()
    assert all(parameter.grad.abs().max() > 1e-5 for parameter in network.parameters() if parameter.requires_grad)
