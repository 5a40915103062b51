"""The back end for a device name."""

from functools import cache

from fewpoint.backends.protocol import Backend
from fewpoint.core.errors import require_extra


@cache
def get_backend(device: str) -> Backend:
    """Return the back end for "cpu", for "cuda" or "cuda:N", or for "torch", which is PyTorch on the CPU."""
    if device == "cpu":
        from fewpoint.backends.cpu.backend import CpuBackend

        return CpuBackend()
    with require_extra("torch"):
        from fewpoint.backends.cuda.devices import create_torch_backend
    return create_torch_backend(device)
