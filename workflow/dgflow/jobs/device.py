"""Picks the device that a job computes on."""

import torch

from dgflow.core.errors import DgflowError
from dgflow.core.gpus import lease_card


def claim_device(wanted: str) -> torch.device:
    """Call before any other use of CUDA, which reads the list of cards only once."""
    if wanted != "cpu":
        lease_card()
        if torch.cuda.is_available():
            return torch.device("cuda")
    if wanted == "cuda":
        build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
        raise DgflowError(
            f"the config says `device: cuda`, but this job finds no GPU "
            f"(torch {torch.__version__}, built for {build}). "
            "Run where there is one, or set `device: auto` or `cpu`."
        )
    return torch.device("cpu")
