import sys

import pytest
import torch

from fewpoint import FewpointError
from fewpoint.backends.cuda.devices import create_torch_backend, get_torch_device
from fewpoint.backends.cuda.torch_backend import TorchBackend


@pytest.mark.parametrize("device", ["gpu", "cuda:x", "cuda:-1", "cuda:99"])
def test_unknown_device_is_refused(device):
    with pytest.raises(FewpointError, match=f"device: expected .*'{device}'"):
        get_torch_device(device)


@pytest.mark.parametrize("cause", ["not installed", "disabled", "old GPU"])
def test_gpu_without_triton_gets_plain_pytorch(monkeypatch, cause):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5) if cause == "old GPU" else (9, 0))
    monkeypatch.setenv("FEWPOINT_DISABLE_TRITON", "1" if cause == "disabled" else "0")
    if cause == "not installed":
        monkeypatch.setitem(sys.modules, "triton.runtime", None)
    backend = create_torch_backend("cuda:0")
    assert (type(backend), backend.device) == (TorchBackend, torch.device("cuda", 0))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_gets_triton(triton_backend):
    assert type(create_torch_backend("cuda")) is type(triton_backend)
