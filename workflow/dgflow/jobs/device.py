"""Choose the device that a job computes on, and the precision and kernels that suit it."""

import os
import warnings

import torch

from dgflow.core.errors import DgflowError
from dgflow.core.gpu_memory import first_sentence, is_out_of_memory
from dgflow.core.gpus import (
    BoundedWait,
    is_given_by_cluster,
    lease_card,
    release_card,
    visible_cards,
)
from dgflow.core.progress import terminal

GPU_REQUIREMENTS = (
    "dgflow's pinned build of torch needs NVIDIA driver 580 or later, and a GPU newer than the "
    "V100."
)
# CUDA says this of a GPU in an exclusive compute mode that another process is using.
BUSY_PHRASE = "busy or unavailable"


def claim_device(setting: str, can_share: bool = False) -> torch.device:
    """Reserve a GPU for this job if it should use one, and return the job's device.

    Call this before any other use of CUDA, which reads the list of visible GPUs only once.

    Parameters
    ----------
    setting : {"auto", "cpu", "cuda"}
        The config's `device`.
    can_share : bool
        Whether the job is small enough to share its GPU with other jobs.
    """
    if setting != "cpu":
        lease_card(can_share=can_share)
    return available_device(setting, "the config says `device: cuda`")


def available_device(setting: str, reason: str, suggest_cpu: bool = True) -> torch.device:
    """Return the device to compute on, after checking that a GPU really works.

    Parameters
    ----------
    setting : {"auto", "cpu", "cuda"}
        With "auto", the CPU is used if no GPU works. With "cuda", that is an error.
    reason : str
        Why a GPU is required, such as "`--device cuda` was given". It starts the error message.
    suggest_cpu : bool
        Whether that message should offer the CPU as an alternative.

    Raises
    ------
    DgflowError
        If a GPU is required, or a cluster has allocated one, and torch cannot use it. Also if
        other programs leave no room on it, which is never a reason to use the CPU.
    """
    if setting == "cpu":
        return torch.device("cpu")
    cuda_error = _find_cuda_error()
    if cuda_error is None:
        # By default, convolutions would round float32 to 10 bits.
        torch.backends.cudnn.allow_tf32 = False
        return torch.device("cuda")

    has_gpu = bool(visible_cards())
    release_card()
    unusable = f"torch cannot use the GPU ({cuda_error}). {GPU_REQUIREMENTS}"
    if setting == "cuda":
        cause = unusable if has_gpu else (f"no GPU was found ({cuda_error}).")
        alternative = ", or set the device to `cpu`" if suggest_cpu else ""
        raise DgflowError(f"{reason}, but {cause} Use a machine with a working GPU{alternative}.")
    if has_gpu and is_given_by_cluster():
        raise DgflowError(
            f"the cluster gave this job a GPU, but {unusable} Choose other nodes, or set `device: "
            "cpu` to run without a GPU."
        )
    if has_gpu or is_given_by_cluster():
        terminal.write(
            f"dgflow: WARNING: {unusable} This runs ON THE CPU, which is far slower. To silence "
            "this warning, set the device to `cpu`."
        )
    return torch.device("cpu")


def _find_cuda_error() -> str | None:
    """Return why torch cannot compute on a GPU, or None if it can. This waits for a full GPU."""
    wait = BoundedWait()
    while True:
        try:
            _compute_on_gpu()
        except (RuntimeError, AssertionError) as error:
            cause = first_sentence(error)
            is_occupied = is_out_of_memory(error) or BUSY_PHRASE in cause
        else:
            return None
        if not is_occupied:
            build = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
            return f"torch {torch.__version__}, built for {build}: {cause}"
        wait.pause(f"other programs are using all of the GPU's memory ({cause})")


def _compute_on_gpu() -> None:
    # Any warning here would only repeat the error that follows it.
    with warnings.catch_warnings(action="ignore"):
        # A GPU that is too old fails only when a kernel runs on it.
        torch.ones(1, device="cuda").add_(1).item()


def precision_on(device: torch.device, setting: str) -> str:
    """Return the precision to compute in, which is "float32" or "bfloat16".

    The setting "auto" means bfloat16 if the hardware has instructions for it. Any other setting is
    returned as it is.
    """
    if setting != "auto":
        return setting
    return "bfloat16" if _has_native_bfloat16(device) else "float32"


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if "ONEDNN_MAX_CPU_ISA" in os.environ:
        # The user has limited oneDNN's instruction set, so it would only emulate bfloat16.
        return False
    return torch.cpu._is_avx512_bf16_supported()


def choose_kernels(device: torch.device, deterministic: bool) -> None:
    """Make a GPU use kernels whose results repeat exactly, or else the fastest ones."""
    if device.type != "cuda":
        return
    torch.backends.cudnn.benchmark = not deterministic
    # cuBLAS is deterministic only with a fixed workspace.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    # An operation with no deterministic kernel only warns, so it cannot stop a user's algorithm.
    # In this mode, torch also leaves attention as it is. `training/determinism.py` sees to that.
    torch.use_deterministic_algorithms(deterministic, warn_only=True)
    # cuDNN's attention has no deterministic gradient. The other kernels of attention have one.
    torch.backends.cuda.enable_cudnn_sdp(not deterministic)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
