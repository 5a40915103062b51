"""The batched back ends run on the GPU if there is one. Without one, Triton's kernels run in its interpreter."""

import os

import pytest
import torch

from fewpoint.backends.cuda.torch_backend import TorchBackend

HAS_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda", 0) if HAS_GPU else torch.device("cpu")
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported


@pytest.fixture
def device_name():
    return "cuda" if HAS_GPU else "torch"


@pytest.fixture
def triton_backend():
    pytest.importorskip("triton")
    from fewpoint.backends.cuda.triton_backend import LaunchConfig, Tile, TritonBackend

    if HAS_GPU:
        return TritonBackend(DEVICE)
    # The interpreter's time follows the number of programs. These tiles still split the tests' arrays along both axes.
    tiles = dict.fromkeys(
        ["differences", "projected_edges", "gated_edges", "interpolation", "standardization"], Tile(32, 32, 1)
    )
    return TritonBackend(DEVICE, LaunchConfig(search_query_count=32, waves=Tile(256, 4, 1), **tiles))


@pytest.fixture(params=["pytorch", "triton"])
def backend(request):
    return TorchBackend(DEVICE) if request.param == "pytorch" else request.getfixturevalue("triton_backend")


@pytest.fixture
def use_backend(monkeypatch, device_name):
    """A function that makes encoders use a given back end, except those whose device is "cpu"."""
    from fewpoint.backends.selection import get_backend

    def install(backend):
        monkeypatch.setattr(
            "fewpoint.features.encoders.base.get_backend",
            lambda device: backend if device == device_name else get_backend(device),
        )

    return install
