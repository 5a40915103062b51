"""PyTorch devices by name, and the choice between Triton and plain PyTorch."""

import logging
import os

import torch

from fewpoint.backends.cuda.torch_backend import TorchBackend
from fewpoint.core.errors import FewpointError

logger = logging.getLogger(__name__)

MIN_TRITON_CAPABILITY = (8, 0)
DISABLE_TRITON_VARIABLE = "FEWPOINT_DISABLE_TRITON"


def get_torch_device(device: str) -> torch.device:
    """Return the PyTorch device for "cuda" or "cuda:N", or the CPU for "cpu" or "torch"."""
    if device in ("cpu", "torch"):
        return torch.device("cpu")
    device_type, _, index_text = device.partition(":")
    if device_type != "cuda" or not (index_text or "0").isdecimal():
        raise FewpointError(f"device: expected cpu, cuda or cuda:N, got {device!r}.")
    min_device_count = int(index_text or 0) + 1
    if torch.cuda.device_count() < min_device_count:
        raise FewpointError(
            f"device: expected a GPU count of at least {min_device_count} for {device!r}, "
            f"got {torch.cuda.device_count()}. "
            "Install a CUDA build of PyTorch, or pass `device='cpu'`."
        )
    return torch.device("cuda", int(index_text) if index_text else torch.cuda.current_device())


def create_torch_backend(device: str) -> TorchBackend:
    """Return the Triton back end where Triton can run on `device`, and else the plain PyTorch one."""
    torch_device = get_torch_device(device)
    if (
        torch_device.type != "cuda"
        or os.environ.get(DISABLE_TRITON_VARIABLE) == "1"
        or torch.cuda.get_device_capability(torch_device) < MIN_TRITON_CAPABILITY
    ):
        return TorchBackend(torch_device)
    try:
        from triton.runtime import driver

        from fewpoint.backends.cuda.triton_backend import TritonBackend

        driver.active.get_current_target()  # Triton builds its driver module here, which needs a C compiler
    except (ImportError, RuntimeError) as error:
        logger.info("Using plain PyTorch operations, which are slower, because Triton is unavailable: %s", error)
        return TorchBackend(torch_device)
    return TritonBackend(torch_device)
