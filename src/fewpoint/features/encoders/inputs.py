"""Validation of an encoder's input, and its conversion to a batch on the device."""

import numpy as np
from numpy.typing import ArrayLike

from fewpoint.backends.protocol import Backend, CloudBatch, DeviceArray
from fewpoint.core.cloud import infer_color_max, normalize_colors
from fewpoint.core.errors import FewpointError


def prepare_input(backend: Backend, xyz: ArrayLike, rgb: ArrayLike | None) -> tuple[CloudBatch, bool]:
    """Return a cloud (n, 3) or a batch (batch, n, 3) as a CloudBatch, and whether it was a single cloud."""
    positions = _prepare_positions(backend, xyz)
    colors = None if rgb is None else _prepare_colors(backend, rgb)
    shape = tuple(positions.shape)
    if len(shape) not in (2, 3) or shape[-1] != 3 or 0 in shape:
        raise FewpointError(f"xyz: expected a non-empty array of shape (n, 3) or (batch, n, 3), got {shape}.")
    if colors is not None and colors.shape != shape:
        raise FewpointError(f"rgb: expected the shape of xyz, {shape}, got {tuple(colors.shape)}.")
    check_finite("xyz", positions)

    is_single_cloud = len(shape) == 2
    if is_single_cloud:
        positions = positions[None]
        colors = None if colors is None else colors[None]
    point_counts = backend.to_device(np.full(len(positions), shape[-2], np.int32))
    return CloudBatch(positions, colors, point_counts), is_single_cloud


def check_finite(name: str, values: DeviceArray) -> None:
    largest = float(abs(values).max())  # NaN if any value is
    if not np.isfinite(largest):
        raise FewpointError(f"{name}: expected finite values, got {largest}.")


def _prepare_positions(backend: Backend, xyz: DeviceArray) -> DeviceArray:
    if backend.is_device_tensor(xyz):
        return xyz.detach().float().contiguous()
    return backend.to_device(np.asarray(_to_host_array("xyz", xyz), np.float32, order="C"))


def _prepare_colors(backend: Backend, rgb: DeviceArray) -> DeviceArray:
    """Return float32 colors in 0..1."""
    if not backend.is_device_tensor(rgb):
        return backend.to_device(np.ascontiguousarray(normalize_colors(_to_host_array("rgb", rgb))))
    colors = rgb.detach().float().contiguous()
    # The range of the colors follows from their type and their largest value, so only that value goes to the host.
    largest = colors.max().item() if colors.numel() else 0
    color_max = infer_color_max(np.array([largest], float if rgb.is_floating_point() else int))
    return colors if color_max == 1 else colors / color_max


def _to_host_array(name: str, values: DeviceArray) -> np.ndarray:
    if getattr(values, "is_cuda", False):
        raise FewpointError(
            f"{name}: expected an array on the encoder's device, got a tensor on {values.device}. "
            f"Pass `device='{values.device}'` to the encoder."
        )
    return np.asarray(values)
