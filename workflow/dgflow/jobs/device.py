"""Picks the device that a job computes on."""

import torch

from dgflow.core.errors import DgflowError
from dgflow.core.gpus import lease_card


def claim_device(wanted: str) -> torch.device:
    """Call before any other use of CUDA, which reads the list of cards only once."""
    if wanted != "cpu":
        lease_card()
    return available_device(wanted, "the config says `device: cuda`")


def available_device(wanted: str, asked: str) -> torch.device:
    """`asked` says who wants a GPU, in case there is none."""
    if wanted != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if wanted == "cuda":
        build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
        raise DgflowError(
            f"{asked}, but this job finds no GPU (torch {torch.__version__}, built for {build}). "
            "Run where there is one, or set the device to `cpu`."
        )
    return torch.device("cpu")
