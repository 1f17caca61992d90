"""Picks the device that a job computes on, and the precision that suits it."""

import os
import warnings

import torch

from dgflow.core.errors import DgflowError
from dgflow.core.gpus import is_given_by_cluster, lease_card, release_card, visible_cards
from dgflow.core.progress import terminal

NEEDS = "The pinned build needs NVIDIA's driver 580 or later, and a card newer than the V100."


def claim_device(wanted: str, can_share: bool = False) -> torch.device:
    """Call before any other use of CUDA, which reads the list of cards only once."""
    if wanted != "cpu":
        lease_card(can_share=can_share)
    return available_device(wanted, "the config says `device: cuda`")


def available_device(wanted: str, asked: str, cpu_will_do: bool = True) -> torch.device:
    """`asked` says who wants a GPU, in case there is none."""
    if wanted == "cpu":
        return torch.device("cpu")
    if not (fault := _fault_of_cuda()):
        # Left alone, convolutions would round float32 to 10 bits.
        torch.backends.cudnn.allow_tf32 = False
        return torch.device("cuda")
    is_listed = bool(visible_cards())
    release_card()
    cannot = f"torch cannot use the GPU ({fault}). {NEEDS}"
    if wanted == "cuda":
        cause = cannot if is_listed else f"this job finds no GPU ({fault})."
        alternative = ", or set the device to `cpu`" if cpu_will_do else ""
        raise DgflowError(f"{asked}, but {cause} Run where one works{alternative}.")
    if is_listed and is_given_by_cluster():
        remedy = "Choose other nodes, or set `device: cpu` to ask for no GPU."
        raise DgflowError(f"the cluster gave this job a card, but {cannot} {remedy}")
    if is_listed or is_given_by_cluster():
        terminal.write(
            f"dgflow: WARNING: {cannot} This runs ON THE CPU, which is far slower. "
            "Set the device to `cpu` if that is meant."
        )
    return torch.device("cpu")


def _fault_of_cuda() -> str | None:
    build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
    try:
        # What torch warns of, it then raises.
        with warnings.catch_warnings(action="ignore"):
            # A card that is too old shows only when a kernel runs.
            torch.ones(1, device="cuda").add_(1).item()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).strip().splitlines()[0].split(". ")[0]
        return f"torch {torch.__version__}, built for {build}: {cause}"
    return None


def precision_on(device: torch.device, wanted: str) -> str:
    """`auto` is bfloat16 where the hardware computes in it."""
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # With its instructions capped, oneDNN would only imitate them.
        is_native = torch.cpu._is_avx512_bf16_supported() and "ONEDNN_MAX_CPU_ISA" not in os.environ
    return "bfloat16" if is_native else "float32"


def choose_kernels(device: torch.device, deterministic: bool) -> None:
    """For a backbone on a GPU: those that repeat their results exactly, or else the fastest."""
    if device.type != "cuda":
        return
    torch.backends.cudnn.benchmark = not deterministic
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    # An operation with no such kernel warns in the job's log, and does not stop a user's algorithm.
    torch.use_deterministic_algorithms(deterministic, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
