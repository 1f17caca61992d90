"""`dgflow run` starts Snakemake on the packaged workflow, with defaults that suit dgflow."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from dgflow.core.errors import DgflowError
from dgflow.core.gpus import SHARES_OF_A_CARD, visible_cards
from dgflow.core.layout import DEFAULT_PROFILE, PROFILES, WORKFLOW

CONFIG_FILE = Path("config.yaml")
PROJECT_SLURM_PROFILE = Path("workflow/profiles/slurm")
# Snakemake uses this profile without being asked, if the project has it.
PROJECT_DEFAULT_PROFILE = Path("profiles/default")

# These patterns match the start of an argument. Short options can be combined, as in `-kc4`.
CONFIG_OPTIONS = r"--configfile|--directory|-d$|--config\b|-C$"
CORES_OPTIONS = r"--cores|--jobs|-[a-zA-Z]*[cj](\d*|all)$"
RESOURCES_OPTION = r"--res"
# With any of these, the user wants to see Snakemake's own output.
VERBOSE_OPTIONS = (
    r"-[a-zA-Z]*[npqe]$"
    r"|--(dry|verbose|quiet|print|profile|workflow-profile|executor|report|lint|list|unlock|logger)"
)


def run(arguments: Sequence[str]) -> NoReturn:
    """Replace this process with Snakemake, and pass the user's arguments on to it."""
    os.execv(sys.executable, snakemake_command(arguments))


def require_config() -> None:
    """Raise an error unless the current folder has a config.yaml."""
    if not CONFIG_FILE.exists():
        raise DgflowError("there is no config.yaml in this folder. Write one with `dgflow init`.")


def has_option(arguments: Sequence[str], pattern: str) -> bool:
    """Return whether any argument starts with a match of the regular expression."""
    return any(re.match(pattern, argument) for argument in arguments)


def snakemake_command(arguments: Sequence[str]) -> list[str]:
    """Return the command line that runs Snakemake, and prepare this process's PATH for it.

    dgflow's defaults come before the user's arguments, so that the user's flags and profiles win.
    """
    if not has_option(arguments, CONFIG_OPTIONS):
        require_config()

    has_profile = has_option(arguments, "--profile") or "SNAKEMAKE_PROFILE" in os.environ
    options = _profile_options(arguments, has_profile)
    if not has_profile:
        options += _local_options(arguments)
    options += ["--snakefile", str(WORKFLOW / "Snakefile")]
    options += _resolve_slurm_profile(arguments)

    # Snakemake looks on the PATH for programs that are installed beside this interpreter.
    programs = Path(sys.executable).parent
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ.get('PATH', '')}"
    return [sys.executable, "-m", "snakemake", *options]


def _profile_options(arguments: Sequence[str], has_profile: bool) -> list[str]:
    """Return the options that apply dgflow's default profile beneath any of the user's."""
    has_workflow_profile = _has_default_profile() or has_option(arguments, "--workflow-profile")
    options = []
    if not has_workflow_profile:
        # As a workflow profile, dgflow's defaults would override the user's `--profile`.
        options += ["--workflow-profile", "none"]

    if not has_profile and not has_workflow_profile:
        # With no other profile to give way to, the defaults can be plain flags.
        options += ["--rerun-triggers", "mtime", "--rerun-incomplete", "--scheduler", "greedy"]
    elif "none" not in arguments:
        options += ["--profile", str(DEFAULT_PROFILE)]
        if has_profile and not has_option(arguments, "--profile"):
            # The flag above would otherwise hide the profile that this variable names.
            options += ["--profile", os.environ["SNAKEMAKE_PROFILE"]]
    return options


def _has_default_profile() -> bool:
    """Return whether the project has a default profile that is not dgflow's own."""
    if not PROJECT_DEFAULT_PROFILE.exists():
        return False
    return not PROJECT_DEFAULT_PROFILE.samefile(DEFAULT_PROFILE)


def _local_options(arguments: Sequence[str]) -> list[str]:
    """Return the defaults for a run on this machine: a quiet terminal, all cores and all GPUs."""
    options = []
    if not has_option(arguments, VERBOSE_OPTIONS):
        options += ["--logger", "dgflow"]
    if not has_option(arguments, CORES_OPTIONS):
        options += ["--cores", "all"]
    if not has_option(arguments, RESOURCES_OPTION):
        n_gpus = len(visible_cards())
        if n_gpus:
            options += ["--resources", f"gpu={n_gpus}", f"gpu_shares={SHARES_OF_A_CARD * n_gpus}"]
    return options


def _resolve_slurm_profile(arguments: Sequence[str]) -> list[str]:
    """Return the arguments with the name in `--profile slurm` replaced by the profile's folder."""
    resolved: list[str] = []
    for argument in arguments:
        if argument.startswith("--profile="):
            resolved += ["--profile", _find_profile(argument.removeprefix("--profile="))]
        elif resolved and resolved[-1] == "--profile":
            resolved.append(_find_profile(argument))
        else:
            resolved.append(argument)
    return resolved


def _find_profile(name: str) -> str:
    """Return the project's SLURM profile or else the package's. Other names are left alone."""
    if name.rstrip("/") not in ("slurm", PROJECT_SLURM_PROFILE.as_posix()):
        return name
    for folder in (Path(name), PROJECT_SLURM_PROFILE):
        if folder.is_dir():
            return str(folder)
    return str(PROFILES / "slurm")
