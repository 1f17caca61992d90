"""Copying of tensors to a GPU without waiting for the work that is already queued on it."""

import torch
from torch import Tensor


def to_device(device: torch.device, tensor: Tensor) -> Tensor:
    """Return the tensor on `device`, copying it asynchronously if it goes from a CPU to a GPU."""
    if device.type != "cuda" or tensor.is_cuda:
        return tensor.to(device)
    # Only a copy from pinned memory is truly asynchronous.
    return tensor.pin_memory().to(device, non_blocking=True)
